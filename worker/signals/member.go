package signals

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"ringside/worker/proc"
)

// member is what /proc says of one of an allocation's processes.
type member struct {
	id       proc.ID
	parent   *member // nil at the top
	children []*member
	name     string // the kernel's
	args     []string
	// rank has the values of the variables by which launchers number their processes.
	rank string
	// hasLocalRank says that a launcher gave it a number on its node.
	hasLocalRank bool
	// catches says that it has a handler for the signal, and handles that its script or its program asked for the signal.
	catches, handles bool
	// forked says that it still runs its parent's program, and so may have inherited its handler.
	forked  bool
	stopped bool
}

var (
	shells             = []string{"sh", "bash", "dash", "zsh", "ksh", "ash"}
	localRankVariables = []string{"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PADDLE_LOCAL_RANK"}
	// scriptDescriptors are where bash and dash keep their script open.
	scriptDescriptors = []int{255, 10}
)

const maxScriptBytes = 1 << 20

// inspect reads a family in which parents come first.
func inspect(family []proc.Process, signal syscall.Signal) []*member {
	members := make([]*member, len(family))
	byPID := map[int]*member{}
	for i, p := range family {
		m := &member{id: p.ID, parent: byPID[p.Parent], name: p.Name, args: p.Arguments(), forked: p.Forked, stopped: p.Stopped}
		m.rank = p.Variable("RANK")
		for _, name := range localRankVariables {
			value := p.Variable(name)
			m.rank += "/" + value
			m.hasLocalRank = m.hasLocalRank || value != ""
		}
		m.catches = p.Catches(signal) && !p.ServesContainer()
		if m.isShell() {
			m.handles = m.catches && m.hasTrap(signal)
		} else {
			m.handles = m.catches || p.Awaits(signal) && !p.ServesContainer()
		}
		if m.parent != nil {
			m.parent.children = append(m.parent.children, m)
		}
		members[i] = m
		byPID[p.PID] = m
	}
	return members
}

func (m *member) isShell() bool {
	return len(m.args) > 0 && slices.Contains(shells, path.Base(m.args[0]))
}

// hasTrap reports whether a shell that catches a signal does so for its script. Shells catch SIGINT
// for themselves, and with a trap on EXIT, bash catches every fatal signal and then dies of it.
// Only the script's text tells those from a trap.
func (m *member) hasTrap(signal syscall.Signal) bool {
	catchesAll := m.id.Catches(syscall.SIGVTALRM)
	if signal != syscall.SIGINT && !catchesAll {
		return true
	}
	script := strings.Join(m.args, " ")
	for _, descriptor := range scriptDescriptors {
		script += "\n" + m.id.ReadOpenFile(descriptor, maxScriptBytes)
	}
	name := strings.TrimPrefix(unix.SignalName(signal), "SIG")
	// The action is one word, which may be in quotes. The list of signals follows.
	trap := fmt.Sprintf(`\btrap[ \t]+(--[ \t]+)?('[^']*'|"(\\.|[^"\\])*"|[^\s'";])+([ \t]+\w+)*[ \t]+(?i:(SIG)?%s|%d)\b`, name, signal)
	return regexp.MustCompile(trap).MatchString(script)
}

// command is the member's program and its arguments, without an interpreter and without folders.
func (m *member) command() []string {
	words := make([]string, len(m.args))
	for i, arg := range m.args {
		words[i] = path.Base(arg)
	}
	if len(words) == 0 || !m.isShell() && !strings.HasPrefix(words[0], "python") {
		return words
	}
	script := slices.IndexFunc(m.args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return words[script+1:]
}

// program is the first word of [member.command], or empty if the process has ended.
func (m *member) program() string {
	command := m.command()
	if len(command) == 0 {
		return ""
	}
	return command[0]
}

// isSpawned reports whether Python's multiprocessing started it, in which case it has imported its parent's script again.
func (m *member) isSpawned() bool {
	return slices.ContainsFunc(m.args, func(arg string) bool { return strings.Contains(arg, "from multiprocessing.") })
}
