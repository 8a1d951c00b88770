package runlog

import (
	"bytes"
	"slices"
	"strconv"

	"ringside/formats/textfile"
)

// Watchdog is the collectives in which PyTorch's watchdog found ranks when they timed out.
type Watchdog struct {
	Waits []Wait `json:"waits,omitempty"`
	// Group is the process group that the lines name, if any does.
	Group string `json:"group,omitempty"`
	// Mixed says that the waits cannot be compared: they are too many, from point to point, or may be in different groups.
	Mixed bool `json:"mixed,omitempty"`
}

// Wait is a collective, and the ranks that timed out in it. Line is the first that showed it.
type Wait struct {
	Call  Call  `json:"call"`
	Ranks []int `json:"ranks"`
	Line  int   `json:"line"`
}

// Call is a collective as the watchdog prints it. What an old PyTorch leaves out is zero.
type Call struct {
	Sequence int64  `json:"sequence,omitempty"`
	Op       string `json:"op"`
	// Size is the input's elements or shape. It is empty where ranks may rightly differ in it.
	Size string `json:"size,omitempty"`
}

const (
	maxWaits       = 4
	maxWaitedRanks = 4096
)

const watchdogKeyword = "detected by watchdog"

var (
	watchdogCall = lazy(`Rank (\d{1,7})\] +Watchdog caught collective operation timeout: Work[A-Z]+\(` +
		`(?:SeqNum=(\d{1,18}), )?OpType=(\w{1,40})(?:, NumelIn=(\d{1,20})|, TensorShape=(\[[\d, ]{0,80}\]))?`)
	watchdogGroup = lazy(`\[PG (?:(?:ID )?\d+ PG GUID )?(\w{1,64})[^\]]*\] +(?:failure detected by watchdog|Exception \(either|Process group watchdog thread)`)
)

// line takes the log's next line.
func (w *Watchdog) line(line labelledLine) {
	if w.Mixed || !bytes.Contains(line.text, []byte("atchdog")) { // with a capital or without
		return
	}
	if m := watchdogGroup().FindSubmatch(line.text); m != nil {
		w.inGroup(string(m[1]))
	}
	m := watchdogCall().FindSubmatch(line.text)
	if m == nil {
		return
	}
	rank := number(string(m[1]))
	call := Call{Op: string(m[3]), Size: string(m[4]) + string(m[5])}
	call.Sequence, _ = strconv.ParseInt(string(m[2]), 10, 64) // zero if there is none
	switch call.Op {
	case "SEND", "RECV", "RECVANYSOURCE", "COALESCED":
		w.Mixed = true
	case "ALLTOALL", "ALLTOALL_BASE", "GATHER", "SCATTER":
		call.Size = ""
	}
	// The line's rank counts within the group, so one that differs from the world rank shows a subgroup.
	if line.prefix.Label == textfile.LabelPyTorch && differ(line.prefix.Rank, rank) {
		w.Mixed = true
	}
	w.add(call, *rank, line.number)
}

func (w *Watchdog) inGroup(group string) {
	if w.Group != "" && group != "" && group != w.Group {
		w.Mixed = true
	}
	if group != "" {
		w.Group = group
	}
}

// add keeps each rank's first collective. Those that it had queued behind that one time out too.
func (w *Watchdog) add(call Call, rank, line int) {
	for _, wait := range w.Waits {
		if slices.Contains(wait.Ranks, rank) {
			// No rank goes back to an earlier call, so such a one is from the rank with that number in another group.
			w.Mixed = w.Mixed || call != wait.Call && call.Sequence <= wait.Call.Sequence
			return
		}
	}
	i := slices.IndexFunc(w.Waits, func(wait Wait) bool { return wait.Call == call })
	switch {
	case i < 0 && len(w.Waits) == maxWaits:
		w.Mixed = true
	case i < 0:
		w.Waits = append(w.Waits, Wait{Call: call, Ranks: []int{rank}, Line: line})
	case len(w.Waits[i].Ranks) < maxWaitedRanks:
		w.Waits[i].Ranks = append(w.Waits[i].Ranks, rank)
	}
}

// Merge adds what another process's log shows.
func (w *Watchdog) Merge(other Watchdog) {
	w.Mixed = w.Mixed || other.Mixed
	w.inGroup(other.Group)
	for _, wait := range other.Waits {
		for _, rank := range wait.Ranks {
			w.add(wait.Call, rank, wait.Line)
		}
	}
}
