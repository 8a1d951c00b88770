package spec

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"ringside/internal/torchrun"
)

// How a command is started.
const (
	LaunchPerRank = "per_rank" // one process for each rank
	LaunchPerNode = "per_node" // one for each node, which starts that node's ranks
	LaunchLeader  = "leader"   // one on the first node, which starts them all
)

// The profiles: what ranks are given besides PyTorch's variables.
const (
	ProfilePaddle    = "paddle"
	ProfileMindSpore = "mindspore"
	ProfileOpenMPI   = "openmpi"
	ProfileSlurm     = "slurm"
)

// What a rank can be bound to, near its device.
const (
	BindNUMA = "numa"
	BindNIC  = "nic"
)

// Requirement is a path that must exist on every node. One field is set.
type Requirement struct {
	Dir  string `json:"dir,omitempty" doc:"A folder. A relative path starts at the work folder."`
	File string `json:"file,omitempty" doc:"A file. A relative path starts at the work folder."`
}

// Processes is how many processes are started, and so how many ranks the logs and causes know.
func (s *Spec) Processes() int {
	switch s.Launch {
	case LaunchPerNode:
		return s.Nodes
	case LaunchLeader:
		return 1
	default:
		return s.Ranks() + s.Nodes*s.ReadersPerNode
	}
}

// HasLauncher reports whether the command starts the ranks itself, so that a process may have several world ranks.
func (s *Spec) HasLauncher() bool { return s.Launch == LaunchPerNode || s.Launch == LaunchLeader }

// HasProfile reports whether the run's ranks are given a profile.
func (s *Spec) HasProfile(profile string) bool { return slices.Contains(s.Profiles, profile) }

func (s *Spec) validateLaunch(p *problems) {
	launcher, launch := s.launcher()
	needsOwnLaunch := launch == LaunchPerNode || launch == LaunchLeader && s.Ranks() > 1
	if s.Launch == LaunchPerRank && needsOwnLaunch {
		p.add("command", "runs %s, which starts ranks itself, and launch: per_rank would start it once for each rank; "+
			"set launch: %s, or leave %[1]s out and name the script's own interpreter", launcher, launch)
	}
	if s.ReadersPerNode > 0 && s.Launch != LaunchPerRank {
		p.add("readers_per_node", "needs launch: per_rank, since under %s the command starts the ranks; remove it", s.Launch)
	}
	if len(s.Wrapper) > 0 && s.Wrapper[0] == "" {
		p.add("wrapper", "starts with an empty word; name a program, as in [conda, run, -n, torch]")
	}
	flags, isTorchrun := torchrun.Parse(s.simpleCommand())
	if isTorchrun && s.Launch == LaunchPerNode && flags.Hangs(s.Nodes) {
		p.add("command", "runs torchrun --standalone, whose nodes never find each other, on %d nodes; remove --standalone", s.Nodes)
	}
}

// launchers maps a launcher's program or module name to the launch that it needs.
var launchers = map[string]string{
	"torchrun": LaunchPerNode, "torch.distributed.run": LaunchPerNode, "torch.distributed.launch": LaunchPerNode,
	"accelerate": LaunchPerNode, "paddle.distributed.launch": LaunchPerNode,
	"mpirun": LaunchLeader, "mpiexec": LaunchLeader, "deepspeed": LaunchLeader,
}

var shellSeparators = regexp.MustCompile(`[;&|(\n]`)

// simpleCommand is the command's words, or nil for a script that may do more than run one program.
func (s *Spec) simpleCommand() []string {
	if len(s.Command.Args) > 0 {
		return s.Command.Args
	}
	script := strings.TrimSpace(s.Command.joinedScript())
	if shellSeparators.MatchString(script) {
		return nil
	}
	return strings.Fields(script)
}

// RunsLauncher reports whether the command runs a program that starts ranks itself, such as torchrun.
func (s *Spec) RunsLauncher() bool {
	name, _ := s.launcher()
	return name != ""
}

// launcher finds a program in the command that starts ranks itself.
func (s *Spec) launcher() (name, launch string) {
	commands := [][]string{s.Command.Args}
	for _, line := range shellSeparators.Split(s.Command.joinedScript(), -1) {
		commands = append(commands, strings.Fields(line))
	}
	for _, words := range commands {
		for len(words) > 0 && (strings.Contains(words[0], "=") || slices.Contains([]string{"exec", "env", "time", "nohup"}, words[0])) {
			words = words[1:]
		}
		if len(words) == 0 {
			continue
		}
		name = programOrModule(words)
		asksOnly := len(words) == 2 && slices.Contains([]string{"--version", "--help", "env"}, words[1])
		if launchers[name] != "" && !asksOnly {
			return name, launchers[name]
		}
	}
	return "", ""
}

// programOrModule names the program that some words run or, for python -m, its module.
func programOrModule(words []string) string {
	program := path.Base(words[0])
	args := words[1:]
	operand := slices.IndexFunc(args, func(word string) bool { return !strings.HasPrefix(word, "-") })
	if strings.HasPrefix(program, "python") && operand > 0 && args[operand-1] == "-m" {
		return args[operand]
	}
	return program
}

func (s *Spec) fillLaunchDefaults() {
	if s.Slurm != nil {
		s.Launch = cmp.Or(s.Launch, LaunchLeader)
	}
	s.Launch = cmp.Or(s.Launch, LaunchPerRank)
	s.OnNonfinite = cmp.Or(s.OnNonfinite, NonfiniteContinue)
	s.Name = cmp.Or(s.Name, s.Command.title())
}
