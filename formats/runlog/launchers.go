package runlog

import (
	"regexp"
	"sync"
)

// statement is what a line of a launcher's report says.
type statement int

const (
	exited    statement = iota // a rank has ended badly
	killed                     // the same, but it counts only if a signal ended the rank
	givesCode                  // the exit code of the rank on the line before
	cleansUp                   // the launcher now ends the ranks that are left
	closes                     // torchrun ends the rank with this pid
	listsRoot                  // torchrun's next entry is the first failure that it saw
	listsHost                  // these three lines are an entry of torchrun's report
	listsRank
	listsExitCode
	hydraProcess // these two lines are an entry of the report of Hydra, which is MPICH's and Intel MPI's mpiexec
	hydraEnd
)

// launcherLine is one line that a launcher prints about its ranks.
type launcherLine struct {
	says  statement
	words string // phrases between bars, in either case; the line has one of them
	// form may capture rank (a world rank), ranks (several), host, pid, code (an exit code), status (a wait status) and signal (its number or name).
	form string
	// unless, if set, is an expression that the line does not match.
	unless string
	// hostInPrefix says that the launcher runs on each node under pdsh, which puts the host before its lines.
	hostInPrefix bool

	matcher matcher
}

// launcherLines are tried in order, and the first that matches counts.
var launcherLines = []*launcherLine{
	// torchrun
	{says: closes, words: "closing signal", form: `Sending process (?P<pid>\d{1,9}) closing signal`},
	{says: listsRoot, words: "first observed failure", form: `Root Cause \(first observed failure\)`},
	{says: listsHost, words: "host      :", form: `^\s*host +: (?P<host>\S+)`},
	{says: listsRank, words: "(local_rank:", form: `^\s*rank *: (?P<rank>\d{1,7}) \(local_rank: `},
	{says: listsExitCode, words: "exitcode", form: `^\s*exitcode *: (?P<code>-?\d{1,4}) \(pid: (?P<pid>\d{1,9})`},

	// DeepSpeed prints the command of the node's last rank, whichever failed, so its --local_rank names nobody.
	{says: exited, words: "exits with return code", form: `\] exits with return code = (?P<code>-?\d{1,4})`, hostInPrefix: true},

	// Open MPI
	{
		says: exited, words: "noticed that process rank",
		form: `noticed that process rank (?P<rank>\d{1,7}) with PID \d+ on node (?P<host>\S+) exited on(?: signal (?P<signal>\d{1,2}))?`,
	},
	// Some versions break that line before the signal.
	{says: givesCode, words: "signal 4 (|signal 7 (|signal 8 (|signal 9 (|signal 11 (|signal 15 (", form: `^\s*signal (?P<signal>\d{1,2}) \(`},
	{says: exited, words: "exited due to process rank", form: `has exited due to process rank (?P<rank>\d{1,7}) with PID`},
	{says: exited, words: "MPI_ABORT was invoked", form: `MPI_ABORT was invoked on rank (?P<rank>\d{1,7}) in communicator MPI_COMM_WORLD`},
	{says: exited, words: "process name:", form: `^\s*Process name: \[[^ ]*,(?P<rank>\d{1,7})\]`},
	{says: givesCode, words: "exit code:", form: `^\s*Exit code: +(?P<code>-?\d{1,4})\s*$`},

	// MPICH and Intel MPI
	{says: hydraProcess, words: " running at ", form: `^\s*= +(?:RANK (?P<rank>\d{1,7}) )?PID \d+ RUNNING AT (?:\S+@)?(?P<host>\S+)`},
	{says: hydraEnd, words: "exit code:|killed by signal:", form: `^\s*= +(?:EXIT CODE: (?P<status>\d{1,5})|KILLED BY SIGNAL: (?P<signal>\d{1,2}))\b`},
	{says: exited, words: "called MPI_Abort", form: `application called MPI_Abort\(MPI_COMM_WORLD, -?\d+\) - process (?P<rank>\d{1,7})`},

	// Horovod over gloo. Over MPI it prints Open MPI's lines.
	{says: exited, words: "exit with status code", form: `^\s*Process (?P<rank>\d{1,7}) exit with status code (?P<code>-?\d{1,4})\.`},
	{says: cleansUp, words: "terminating remaining workers", form: `Terminating remaining workers after failure`},
	{says: exited, words: "process name:", form: `^\s*Process name: (?P<rank>\d{1,7})\s*$`},

	// Slurm
	{
		says: exited, words: "srun: error",
		form: `^\s*srun: error: (?P<host>\S+): task(?: (?P<rank>\d{1,7})|s (?P<ranks>[-\d,]+)): (?:Exited with exit code (?P<code>\d{1,3})|(?P<signal>[A-Z][A-Za-z ]*[a-z]))`,
	},
	{
		says: cleansUp, words: "terminating StepId|terminating job step|force terminated|forcing job termination|job step aborted|first task exited",
		form: `^\s*srun: `,
	},

	// torch.multiprocessing.spawn and Lightning count ranks within a node, so they name nobody.
	{says: killed, words: "terminated with signal", form: `process \d+ terminated with signal (?P<signal>SIG[A-Z]+)`},
	{says: killed, words: "terminated with code", form: `Child process with PID \d+ terminated with code (?P<code>-?\d{1,4})`},
	// accelerate, and torch.distributed.launch before torchrun
	{says: killed, words: "died with <Signals.", form: `CalledProcessError: .* died with <Signals\.\w+: (?P<signal>\d{1,2})>`},
	// A shell, which also tells of the monitors that its script kills at the end
	{
		says: killed, words: "killed", form: `^\s*(?:\S+: line \d+: +\d+ (?P<signal>Killed)\b|(?P<signal>Killed)\s*$)`,
		unless: `Killed +(?:nohup )?(?:\S*/)?(?:nvidia-smi|rocm-smi|npu-smi|dcgmi|tensorboard|tail|sleep|watch|top|vmstat|iostat|while)\b`,
	},
}

// compileLauncherLines compiles the table on first use, and returns all its phrases.
var compileLauncherLines = sync.OnceValue(func() (all []string) {
	for _, l := range launcherLines {
		l.matcher = newMatcher(l.words, l.form, l.unless)
		all = append(all, l.matcher.phrases...)
	}
	return all
})

// readLauncherLine gives the entry of the table that a line matches, or nil, and what its form captured.
func readLauncherLine(text []byte) (*launcherLine, map[string]string) {
	compileLauncherLines()
	for _, l := range launcherLines {
		if l.matcher.matches(text) {
			return l, captured(l.matcher.pattern, text)
		}
	}
	return nil, nil
}

// captured has the named groups that are not empty. The text must match the pattern.
func captured(pattern *regexp.Regexp, text []byte) map[string]string {
	match := pattern.FindSubmatch(text)
	fields := map[string]string{}
	for i, name := range pattern.SubexpNames() {
		if name != "" && len(match[i]) > 0 {
			fields[name] = string(match[i])
		}
	}
	return fields
}
