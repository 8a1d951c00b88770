// Package torchrun reads torchrun's command line.
package torchrun

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// Flags is what a command line says about the job's nodes and its output.
type Flags struct {
	Standalone bool
	// Nodes is the value of --nnodes, or empty.
	Nodes string
	// Tee says that torchrun may copy its ranks' output from files.
	Tee bool
}

var (
	modules = []string{"torch.distributed.run", "torch.distributed.launch"}
	// switches are the options that take no value.
	switches = []string{"-m", "--module", "--standalone", "--no-python", "--run-path", "--use-env", "--virtual-local-rank"}
)

// Parse reports whether a command is torchrun, by itself or behind its interpreter, and reads its own flags.
func Parse(args []string) (flags Flags, is bool) {
	options, is := optionsOf(args)
	for len(options) > 0 && strings.HasPrefix(options[0], "-") {
		name, value, hasValue := strings.Cut(options[0], "=")
		name = strings.ReplaceAll(name, "_", "-")
		options = options[1:]
		if !hasValue && !slices.ContainsFunc(switches, func(option string) bool { return abbreviates(name, option) }) && len(options) > 0 {
			value = options[0]
			options = options[1:]
		}
		switch {
		case abbreviates(name, "--standalone"):
			flags.Standalone = true
		case abbreviates(name, "--nnodes"):
			flags.Nodes = value
		case abbreviates(name, "--tee"), strings.HasPrefix(name, "-t"):
			flags.Tee = true
		}
	}
	return flags, is
}

// abbreviates reports whether name is a prefix of option, which argparse accepts. An ambiguous prefix makes torchrun exit at once.
func abbreviates(name, option string) bool { return name != "--" && strings.HasPrefix(option, name) }

// optionsOf is what follows torchrun's name.
func optionsOf(args []string) (options []string, is bool) {
	for i, arg := range args {
		name := path.Base(arg)
		switch {
		case name == "torchrun", i > 0 && args[i-1] == "-m" && slices.Contains(modules, arg):
			return args[i+1:], true
		case i == 0 && !strings.HasPrefix(name, "python"), i > 0 && !strings.HasPrefix(arg, "-"):
			return nil, false
		}
	}
	return nil, false
}

// NodeRange returns the minimum and maximum number of nodes. byDefault is the value of PET_NNODES. Both are 0 if they cannot be parsed.
func (f Flags) NodeRange(byDefault int) (least, most int) {
	if f.Nodes == "" {
		return byDefault, byDefault
	}
	low, high, ranged := strings.Cut(f.Nodes, ":")
	if !ranged {
		high = low
	}
	least, _ = strconv.Atoi(low) // an unexpanded shell variable gives 0
	most, _ = strconv.Atoi(high)
	return least, most
}

// Hangs reports whether it waits for other nodes at an address that only its own can reach.
func (f Flags) Hangs(byDefault int) bool {
	least, _ := f.NodeRange(byDefault)
	return f.Standalone && least > 1
}
