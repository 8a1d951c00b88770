// Package verdict judges runs. Its functions are pure: evidence in, finding out.
package verdict

import (
	"fmt"
	"strings"
	"time"

	"ringside/spec"
	"ringside/wire"
)

// Ending is how one rank of a failed attempt ended.
type Ending struct {
	Rank     int
	Node     string
	Exit     *wire.Exit  // nil if it never started, or its node was lost
	Reported *spec.Cause // what the rank itself said went wrong
	Logged   *spec.Cause // what its output shows
}

// Fault is a failure that was not a rank's own, such as a lost node.
type Fault struct {
	Cause spec.Cause
	At    time.Time
	// witness is the rank whose own ending this is.
	witness int
}

// FirstCause picks the failure that explains the others, or nil if nothing
// failed. When one rank dies the rest fail with resets and timeouts, so those
// count only when there is nothing else; among the others the earliest wins.
func FirstCause(finding *Fault, endings []Ending) *spec.Cause {
	first := finding
	for _, ending := range endings {
		candidate := ending.failure()
		if candidate != nil && (first == nil || candidate.precedes(first)) {
			first = candidate
		}
	}
	if first == nil {
		return nil
	}
	cause := first.Cause
	witness := first.witness
	// The first rank to give up waiting cuts the others off, and they may end before it.
	for _, ending := range endings {
		if timeout := ending.timeout(); timeout != nil && cause.Code == spec.CausePeerUnreachable {
			cause = *timeout
			witness = ending.Rank
		}
	}
	// A rank may print its fault and then hang until it is stopped, while the others time out.
	for _, ending := range endings {
		if logged := ending.logged(); logged != nil && isEcho(cause.Code) && !isEcho(logged.Code) && logged.Code != spec.CauseExit &&
			ending.Exit != nil && ending.Exit.Stopped {
			cause = *logged
		}
	}
	if cause.Code == spec.CauseCollectiveTimeout && cause.Rank != nil {
		return witnessed(cause, witness)
	}
	for _, ending := range endings {
		if cause.Node == "" && cause.Rank != nil && *cause.Rank == ending.Rank {
			cause.Node = ending.Node
		}
	}
	return &cause
}

// witnessed is a timeout that names nobody: the rank that reports it only waited, and so may the one that it waited for.
func witnessed(cause spec.Cause, witness int) *spec.Cause {
	where := ""
	if cause.Line > 0 {
		where = fmt.Sprintf(", at line %d of its log", cause.Line)
	}
	cause.Evidence = fmt.Sprintf("rank %d gave up waiting%s: %s", witness, where, cause.Evidence)
	cause.Rank = nil
	cause.Node = ""
	cause.Line = 0
	return &cause
}

func (f *Fault) precedes(other *Fault) bool {
	if a, b := isEcho(f.Cause.Code), isEcho(other.Cause.Code); a != b {
		return b
	}
	return f.At.Before(other.At)
}

// isEcho reports whether a cause is what a healthy rank sees of another's failure.
func isEcho(code string) bool {
	return code == spec.CausePeerUnreachable || code == spec.CauseCollectiveTimeout
}

// failure is nil for a rank that succeeded, or only ended because it was told to.
func (e Ending) failure() *Fault {
	f := Fault{witness: e.Rank}
	switch {
	case e.Reported != nil:
		f.Cause = *e.Reported
	case e.Exit == nil || e.Exit.Code == 0 || e.Exit.Stopped:
		return nil
	case e.Exit.Cause != nil:
		f.Cause = *e.Exit.Cause
	case e.Logged != nil && e.Exit.Signal != "SIGKILL":
		if f.Cause = *e.logged(); f.Cause.Code == spec.CauseExit {
			f.Cause.Evidence = DescribeExit(e.Exit) + ": " + f.Cause.Evidence
		}
	default:
		f.Cause = spec.Cause{Code: spec.CauseExit, Evidence: DescribeExit(e.Exit), Advice: exitAdvice(e)}
	}
	// Ranks whose weights differ all say so, and without a majority none is more to blame.
	if f.Cause.Rank == nil && f.Cause.Code != spec.CauseReplicaDivergence {
		f.Cause.Rank = &e.Rank
	}
	if e.Exit != nil {
		f.At = e.Exit.At
	}
	return &f
}

// timeout is the collective timeout that a rank reported or logged, if any.
func (e Ending) timeout() *spec.Cause {
	if e.Reported != nil && e.Reported.Code == spec.CauseCollectiveTimeout {
		return &e.failure().Cause
	}
	if logged := e.logged(); logged != nil && logged.Code == spec.CauseCollectiveTimeout {
		return logged
	}
	return nil
}

// logged blames the process that we started, whatever its output calls the ranks within it.
func (e Ending) logged() *spec.Cause {
	if e.Logged == nil {
		return nil
	}
	cause := *e.Logged
	cause.Rank, cause.Node = &e.Rank, e.Node
	return &cause
}

// BlamesNode reports whether a cause is a reason to keep the next attempt off its node.
func BlamesNode(cause *spec.Cause) bool {
	return cause.Node != "" && cause.Code != spec.CausePeerUnreachable
}

// DescribeExit words how a process ended, as in "exited with code 3".
func DescribeExit(exit *wire.Exit) string {
	if exit.Signal != "" {
		return "was killed by " + exit.Signal
	}
	return fmt.Sprintf("exited with code %d", exit.Code)
}

func exitAdvice(e Ending) string {
	if e.Exit.Signal == "SIGKILL" {
		return fmt.Sprintf("Ringside did not send that signal. Look for the out-of-memory killer in dmesg on %s.", e.Node)
	}
	return fmt.Sprintf("Read the end of rank %d's log.", e.Rank)
}

// Summarise words a cause as the one sentence that a run's reason is.
func Summarise(cause *spec.Cause) string {
	where := ""
	switch {
	case cause.Rank != nil && cause.Node != "":
		where = fmt.Sprintf(" on rank %d (%s)", *cause.Rank, cause.Node)
	case cause.Rank != nil:
		where = fmt.Sprintf(" on rank %d", *cause.Rank)
	case cause.Node != "":
		where = " on " + cause.Node
	}
	evidence, _, _ := strings.Cut(cause.Evidence, "\n")
	if cause.Code == spec.CauseExit && cause.Rank != nil && (strings.HasPrefix(evidence, "exited ") || strings.HasPrefix(evidence, "was killed ")) {
		return strings.TrimPrefix(where, " on ") + " " + evidence
	}
	return cause.Code + where + ": " + evidence
}
