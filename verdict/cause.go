// Package verdict judges runs and nodes. Its functions are pure: they take evidence, and do no I/O.
package verdict

import (
	"fmt"
	"slices"
	"time"

	"ringside/formats/runlog"
	"ringside/spec"
)

// Fault is a failure that was not a process's own, such as a lost node.
type Fault struct {
	Cause spec.Cause
	At    time.Time
}

// candidate is a failure that may be an attempt's cause.
type candidate struct {
	Fault
	// ending is where it came from, or nil for a fault. fromLog says that it is that ending's Logged.
	ending  *Ending
	fromLog bool
}

// FirstCause picks the failure that explains the others, or nil if nothing failed. When one rank dies the rest
// fail with resets and timeouts, so those count only when there is nothing else. Among the others the earliest wins.
func FirstCause(s *spec.Spec, fault *Fault, endings []Ending) *spec.Cause {
	first := earliest(s, fault, endings)
	if first == nil {
		return nil
	}
	first = behindEcho(s, first, endings)
	first = behindDeadPeer(s, first, endings)
	cause := first.Cause
	switch {
	case cause.Code == spec.CauseCollectiveTimeout && first.ending != nil:
		if odd := outOfStep(s, endings); odd != nil {
			Attribute(odd, s)
			return odd
		}
		cause.Evidence = first.describeEcho(s, "gave up waiting")
		NameNobody(&cause)
	case cause.Code == spec.CausePeerUnreachable && first.fromLog:
		cause.Evidence = first.describeEcho(s, "could not reach a peer")
		NameNobody(&cause)
	case cause.Code == spec.CauseNodeLost && first.fromLog: // A process that can tell of it is on another node.
		NameNobody(&cause)
	case s.HasLauncher() && first.loggedByAnother(endings):
		NameNobody(&cause)
	case cause.Node == "" && cause.Rank != nil:
		cause.Node = nodeOf(*cause.Rank, endings)
	}
	Attribute(&cause, s)
	if s.Launch == spec.LaunchLeader && s.Nodes > 1 && cause.Rank != nil {
		cause.Node = first.nodeUnderLeader(cause.Node)
	}
	return &cause
}

// nodeUnderLeader is where the failure was, given that the launcher may have put a rank on any node.
func (c *candidate) nodeUnderLeader(known string) string {
	switch e := c.ending; {
	case c.fromLog:
		return e.loggedNode()
	case e != nil && e.Exit != nil && e.Exit.Cause == nil && e.Exit.Signal == "" && runlog.SignalOfCode(e.Exit.Code) != 0:
		return "" // mpirun and srun pass a rank's signal on as their own exit code
	}
	return known
}

func earliest(s *spec.Spec, fault *Fault, endings []Ending) *candidate {
	var first *candidate
	if fault != nil {
		first = &candidate{Fault: *fault}
	}
	for i := range endings {
		next := endings[i].failure(s)
		if next != nil && (first == nil || next.precedes(first)) {
			first = next
		}
	}
	return first
}

// behindEcho looks among the other endings for what a reset or a timeout is due to. Any other failure stands.
func behindEcho(s *spec.Spec, first *candidate, endings []Ending) *candidate {
	if !isEcho(first.Cause.Code) {
		return first
	}
	// A rank may print its fault and then hang until it is stopped, while the others time out.
	for i, e := range endings {
		if e.stopped() && e.loggedOwnFault() {
			return endings[i].logged()
		}
	}
	if first.Cause.Code != spec.CausePeerUnreachable {
		return first
	}
	// The first rank to give up waiting cuts the others off, and they may end before it.
	for i, e := range endings {
		if e.Reported != nil && e.Reported.Code == spec.CauseCollectiveTimeout {
			return endings[i].failure(s)
		}
		if e.Logged != nil && e.Logged.Code == spec.CauseCollectiveTimeout {
			return endings[i].logged()
		}
	}
	return first
}

// behindDeadPeer looks among the other endings for what a failure of the fabric, or an error that gives no reason, is due to.
// A launcher may take half a minute to end after its rank has died, so the processes that lost that rank can end before it.
func behindDeadPeer(s *spec.Spec, first *candidate, endings []Ending) *candidate {
	if !first.fromLog {
		return first
	}
	logged := first.ending.Logged
	givesNoReason := logged.Vague && logged.Code == spec.CauseExit && !logged.Struck
	if !logged.MayBeDeadPeer() && !givesNoReason {
		return first
	}
	for i := range endings {
		e := &endings[i]
		other := e.failure(s)
		if other == nil && e.stopped() && e.loggedOwnFault() && e.Logged.Struck {
			other = e.logged()
		}
		if other != nil && other.diedAlone() {
			return other
		}
	}
	return first
}

// diedAlone reports whether the failure is one that no fault of the fabric or of a peer leads to.
func (c *candidate) diedAlone() bool {
	if c.Cause.Code != spec.CauseKilled {
		return c.Cause.Origin() == spec.OriginProgram || c.Cause.Origin() == spec.OriginNode
	}
	if c.fromLog {
		return c.ending.Logged.Struck
	}
	return c.ending.Exit != nil && c.ending.Exit.Code == killedCode
}

// describeEcho words a timeout or a lost peer. The rank that reports one is not at fault, and the rank that it waited for may have waited too.
func (c *candidate) describeEcho(s *spec.Spec, what string) string {
	who := c.ending.name(s)
	if s.HasLauncher() && c.Cause.WorldRank != nil {
		who = fmt.Sprintf("rank %d", *c.Cause.WorldRank)
	}
	where := ""
	if c.Cause.Line > 0 {
		where = fmt.Sprintf(", at line %d of its log", c.Cause.Line)
	}
	return fmt.Sprintf("%s %s%s: %s", who, what, where, c.Cause.Evidence)
}

// loggedByAnother reports whether another process's log shows the same error.
func (c *candidate) loggedByAnother(endings []Ending) bool {
	return c.fromLog && slices.ContainsFunc(endings, func(e Ending) bool {
		return e.Rank != c.ending.Rank && e.Logged != nil && !e.loggedOurSignal() && e.Logged.SameAs(c.ending.Logged)
	})
}

func (c *candidate) precedes(other *candidate) bool {
	if isEcho(c.Cause.Code) != isEcho(other.Cause.Code) {
		return isEcho(other.Cause.Code)
	}
	return c.At.Before(other.At)
}

func nodeOf(rank int, endings []Ending) string {
	for _, e := range endings {
		if e.Rank == rank {
			return e.Node
		}
	}
	return ""
}

// isEcho reports whether a cause is what a healthy rank sees of another's failure.
func isEcho(code string) bool {
	return code == spec.CausePeerUnreachable || code == spec.CauseCollectiveTimeout
}

// BlamesNode reports whether a cause is a reason to keep the next attempt off its node.
func BlamesNode(cause *spec.Cause) bool {
	return cause.Node != "" && cause.Code != spec.CausePeerUnreachable && !cause.IsOfImage()
}
