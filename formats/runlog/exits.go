package runlog

import (
	"bytes"
	"regexp"
)

// Exits is what launchers said of the ranks that failed by themselves, and not because the launcher stopped them.
type Exits struct {
	// First is the first such world rank. Several says that there are more.
	First   *int `json:"first,omitempty"`
	Several bool `json:"several,omitempty"`
	// Torchrun says that torchrun reported. The tasks of srun or mpirun are then torchruns, and not world ranks.
	Torchrun bool `json:"torchrun,omitempty"`
	// Listed is the world rank in torchrun's report whose exit code is still to come.
	Listed *int `json:"listed,omitempty"`
}

// exitKeywords are on the lines that [Exits] reads.
var exitKeywords = []string{"(local_rank:", "exitcode ", "process name:", "exited on signal", "srun: error"}

var (
	torchrunRank     = regexp.MustCompile(`^\s*rank +: (\d{1,7}) \(local_rank: `)
	torchrunExitCode = regexp.MustCompile(`^\s*exitcode +: (-?\d+) \(pid: `)
	mpirunRank       = regexp.MustCompile(`noticed that process rank (\d{1,7}) with PID|^\s*Process name: \[[^ ]*,(\d{1,7})\]`)
	srunTasks        = regexp.MustCompile(`^srun: error: \S+: task(?:s [-\d,]+| (\d{1,7})): (\w+)`)
)

// Only is the world rank that failed, or nil unless there is exactly one.
func (e *Exits) Only() *int {
	if e.Several {
		return nil
	}
	return e.First
}

// line takes the log's next line, without its prefix.
func (e *Exits) line(text []byte) {
	if m := torchrunRank.FindSubmatch(text); m != nil {
		if !e.Torchrun {
			*e = Exits{Torchrun: true}
		}
		e.Listed = findRank(string(text), torchrunRank)
		return
	}
	if e.Torchrun {
		e.torchrunLine(text)
		return
	}
	if bytes.Contains(text, []byte("rocess ")) {
		e.add(findRank(string(text), mpirunRank))
	}
	if m := srunTasks.FindSubmatch(text); m != nil && string(m[2]) != "Terminated" {
		if len(m[1]) == 0 {
			e.Several = true
			return
		}
		rank, _ := leadingRank(m[1])
		e.add(&rank)
	}
}

func (e *Exits) torchrunLine(text []byte) {
	const stoppedByTorchrun = "-15" // SIGTERM
	m := torchrunExitCode.FindSubmatch(text)
	if m == nil {
		return
	}
	if string(m[1]) != stoppedByTorchrun {
		e.add(e.Listed)
	}
	e.Listed = nil
}

func (e *Exits) add(worldRank *int) {
	if e.First == nil {
		e.First = worldRank
	}
	if differ(e.First, worldRank) {
		e.Several = true
	}
}
