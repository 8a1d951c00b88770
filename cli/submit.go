package cli

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ringside/client"
	"ringside/spec"
)

// submission is the flags of a command that starts a run.
type submission struct {
	detach                     bool
	hostfile, rankTable, junit string
	overrides                  []spec.Override // in the order of the command line
}

// keyFlag is a flag that sets a key of the spec. The spec's own rules judge its value.
type keyFlag struct {
	set func(value string) error
}

func (keyFlag) String() string           { return "" }
func (keyFlag) Type() string             { return "string" }
func (f keyFlag) Set(value string) error { return f.set(value) }

// addKey adds a flag that sets key to its value, as converted if convert is not nil.
func (s *submission) addKey(flags *pflag.FlagSet, name, short, key, usage string, convert func(string) (string, error)) {
	origin := "--" + name
	if short != "" {
		origin = "-" + short
	}
	flags.VarP(keyFlag{func(value string) (err error) {
		if convert != nil {
			value, err = convert(value)
		}
		s.overrides = append(s.overrides, spec.Override{Key: key, Value: value, Verbatim: true, Origin: origin})
		return err
	}}, name, short, usage)
}

// addPair adds a repeatable flag that takes KEY=VALUE.
func (s *submission) addPair(flags *pflag.FlagSet, name, prefix, usage string) {
	flags.Var(keyFlag{func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return errors.New("write it as KEY=VALUE")
		}
		s.overrides = append(s.overrides, spec.Override{Key: prefix + key, Value: value, Verbatim: prefix != "", Origin: "--" + name})
		return nil
	}}, name, usage)
}

// submitting completes a command that starts a run.
func (a *app) submitting(command *cobra.Command, s *submission, run func(*cobra.Command, *client.Client, []string) error) *cobra.Command {
	flags := command.Flags()
	flags.SortFlags = false
	s.addKey(flags, "nodes", "", "nodes", "run on `N` nodes", nil)
	s.addKey(flags, "ranks-per-node", "", "ranks_per_node", "run `N` ranks on each node", nil)
	s.addKey(flags, "name", "", "name", "the run's `NAME`", nil)
	s.addPair(flags, "env", "env.", "set a variable, `K=V`, for the ranks; may be repeated")
	s.addPair(flags, "set", "", "set any `KEY=VALUE` of the spec, such as train.steps=100; may be repeated")
	flags.StringVar(&s.hostfile, "hostfile", "", "run on the hosts of this `FILE`, with their slots")
	flags.StringVar(&s.junit, "junit", "", "write a JUnit report to `FILE`")
	flags.BoolVar(&s.detach, "detach", false, "print the run's id and return")
	return a.clientCommand(a.withJSON(command), func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		if s.overrides, err = s.placed(cmd.Context(), c); err != nil {
			return err
		}
		return run(cmd, c, args)
	})
}

func (a *app) submitCommand() *cobra.Command {
	var s submission
	return a.submitting(&cobra.Command{
		Use:   "submit FILE",
		Short: "Submit a spec or a suite, and follow its runs",
		Long: "Submit a spec in YAML or JSON, or - for standard input, and follow its run.\n\n" +
			"Several YAML documents are a suite: they run in order, and all must succeed.\n" +
			"Files that it names by a relative path are uploaded. Ctrl-C cancels the run.",
		Example: "  ringside submit examples/train.yaml --set train.steps=500",
		Args:    takes("a spec file"),
	}, &s, func(cmd *cobra.Command, c *client.Client, args []string) error {
		docs, err := readSuite(args[0], s.overrides...)
		for i := 0; i < len(docs) && err == nil; i++ {
			err = c.UploadInputs(cmd.Context(), docs[i], filepath.Dir(args[0]))
		}
		if err != nil {
			return invalidIn(args[0], err)
		}
		return a.start(cmd.Context(), c, &s, specsOf(docs)...)
	})
}

// invalidIn turns the faults of a spec into wrong usage. Any other error passes through.
func invalidIn(file string, err error) error {
	invalid, ok := errors.AsType[spec.Invalid](err)
	if problem, sent := errors.AsType[*spec.Problem](err); sent && len(problem.Errors) > 0 {
		invalid, ok, file = problem.Errors, true, ""
	}
	if !ok {
		return err
	}
	if file == "" { // the lines would be those of a document that the user never saw
		for i := range invalid {
			invalid[i].Line = 0
		}
	}
	return exitError{exitUsage, invalid.In(cmp.Or(file, "ringside"))}
}

// parseFlags makes a spec of a kind from flags alone.
func parseFlags(kind spec.Kind, overrides ...spec.Override) (*spec.Document, error) {
	doc, err := spec.Parse([]byte("kind: "+kind), overrides...)
	return doc, invalidIn("", err)
}

func (a *app) runCommand() *cobra.Command {
	var s submission
	command := a.submitting(&cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a command, one process for each rank",
		Long: "Run a command, one process for each rank, with the variables that torchrun sets.\n\n" +
			"A single argument with a space in it is run by the shell. Ctrl-C cancels the run.",
		Example: "  ringside run --nodes 2 --ranks-per-node 8 -- python /shared/train.py\n  ringside run --nodes 2 -- 'echo rank $RANK is on $RINGSIDE_NODE'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("run needs a command, as in: ringside run -- hostname")
			}
			return nil
		},
	}, &s, func(cmd *cobra.Command, c *client.Client, args []string) error {
		program := spec.Override{Key: "command", Args: args, Origin: "ringside"}
		if isScript(args) {
			program = spec.Override{Key: "command", Value: args[0], Verbatim: true, Origin: "ringside"}
		}
		doc, err := parseFlags(spec.KindCommand, append([]spec.Override{program}, s.overrides...)...)
		if err == nil {
			err = c.UploadInputs(cmd.Context(), doc, ".")
		}
		if err != nil {
			return invalidIn("", err)
		}
		return a.start(cmd.Context(), c, &s, doc.Spec)
	})
	command.Flags().StringVar(&s.rankTable, "rank-table", "", "run on the devices of this HCCL rank table `FILE`, with the mindspore profile")
	s.addKey(command.Flags(), "launch", "", "launch", "`HOW` to start it: per_rank, per_node (torchrun) or leader (mpirun)", nil)
	s.addKey(command.Flags(), "workdir", "", "workdir", "upload `DIR`, less what git ignores, and start there; an absolute one is used in place", nil)
	command.Flags().SetInterspersed(false)
	return command
}
