// Package verdict judges runs and nodes. Its functions are pure: they take evidence, and do no I/O.
package verdict

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// killedCode is the exit code after a SIGKILL, whether the process got it or a shell passes it on.
const killedCode = 128 + 9

// Ending is how one process of a failed attempt ended.
type Ending struct {
	Rank     int // the process's number
	Node     string
	Exit     *wire.Exit      // nil if it never started, or its node was lost
	Reported *spec.Cause     // what the process itself said went wrong
	Logged   *runlog.Failure // what its output shows
	// Exited is the only world rank that failed, if the process is a launcher and said so.
	Exited   *int
	Watchdog runlog.Watchdog
	// Nodes are all the attempt's, on any of which a leader's launcher may have put a rank.
	Nodes []string
}

// TakeLog fills in what the process's output shows.
func (e *Ending) TakeLog(failures *runlog.Failures) {
	e.Logged = failures.Cause()
	e.Exited = failures.Exits.Only()
	e.Watchdog = failures.Watchdog
}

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

// loggedNode is the attempt's node that has the name of the host in the log, or empty unless exactly one has.
func (e *Ending) loggedNode() string {
	var found []string
	for _, node := range e.Nodes {
		if runlog.SameHost(node, e.Logged.Node) {
			found = append(found, node)
		}
	}
	if len(found) != 1 {
		return ""
	}
	return found[0]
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

func (e *Ending) stopped() bool { return e.Exit != nil && e.Exit.Stopped }

// loggedOwnFault reports whether the log of a stopped process has a failure that neither a peer nor the stop led to.
func (e *Ending) loggedOwnFault() bool {
	if e.Logged == nil || e.loggedOurSignal() || isEcho(e.Logged.Code) {
		return false
	}
	return e.Logged.Code != spec.CauseExit || e.Logged.Struck
}

// loggedOurSignal reports whether the failure in the log may be only the SIGTERM or the SIGKILL with which Ringside stopped the process.
func (e *Ending) loggedOurSignal() bool {
	return e.stopped() && (e.Logged.Stop || e.Logged.Code == spec.CauseKilled && e.Exit.Code == killedCode)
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

// failure is nil for a process that succeeded, or only ended because it was told to.
func (e *Ending) failure(s *spec.Spec) *candidate {
	c := &candidate{ending: e}
	switch {
	case e.Reported != nil:
		c.Cause = *e.Reported
	case e.Exit == nil || e.Exit.Code == 0 || e.Exit.Stopped:
		return nil
	case e.Exit.Cause != nil:
		c.Cause = *e.Exit.Cause
		c.Cause.WorldRank = e.Exited
	case e.logExplainsExit():
		c = e.logged()
		if c.Cause.Code == spec.CauseExit {
			c.Cause.Evidence = DescribeExit(e.Exit) + ": " + c.Cause.Evidence
		}
	default:
		c.Cause = e.explainExit(s)
	}
	// Ranks whose weights differ all say so, and without a majority none is more to blame.
	if c.Cause.Rank == nil && c.Cause.Code != spec.CauseReplicaDivergence {
		c.Cause.Rank = new(e.Rank)
	}
	if e.Exit != nil {
		c.At = e.Exit.At
	}
	return c
}

// logged is the failure in the process's output. It gets the process's number and node, and keeps the world rank that the output states.
func (e *Ending) logged() *candidate {
	c := &candidate{ending: e, fromLog: true}
	c.Cause = e.Logged.Cause
	c.Cause.Rank = new(e.Rank)
	c.Cause.Node = e.Node
	return c
}

// name calls the process a rank only if it is one.
func (e *Ending) name(s *spec.Spec) string {
	if s.HasLauncher() {
		return fmt.Sprintf("process %d", e.Rank)
	}
	return fmt.Sprintf("rank %d", e.Rank)
}

// logExplainsExit reports whether the process ended for the failure in its log. A SIGKILL comes from outside,
// whatever it had printed. A shell or a launcher that passes one on may have said more.
func (e *Ending) logExplainsExit() bool {
	if e.Logged == nil || e.Exit.Signal == "SIGKILL" {
		return false
	}
	return e.Exit.Code != killedCode || !isEcho(e.Logged.Code)
}

// explainExit is the cause of an exit that the log says nothing about.
func (e *Ending) explainExit(s *spec.Spec) spec.Cause {
	code, advice := runlog.SignalOfCode(e.Exit.Code).Explain()
	switch code {
	case spec.CauseKilled:
		advice = "Ringside did not send that signal. " + advice
	case spec.CauseExit:
		advice = fmt.Sprintf("Read the end of %s's log.", e.name(s))
	}
	return spec.Cause{Code: code, WorldRank: e.Exited, Evidence: DescribeExit(e.Exit), Advice: advice}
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

// Summarise words a cause as one sentence, for a run's reason. "rank" in it is always a world rank.
func Summarise(cause *spec.Cause) string {
	evidence, _, _ := strings.Cut(cause.Evidence, "\n")
	who := culprit(cause)
	named := cause.Rank != nil || cause.WorldRank != nil
	describesExit := strings.HasPrefix(evidence, "exited ") || strings.HasPrefix(evidence, "was killed ")
	switch {
	case (cause.Code == spec.CauseExit || cause.Code == spec.CauseKilled) && named && describesExit:
		return who + " " + evidence
	case who != "":
		return cause.Code + " on " + who + ": " + evidence
	}
	return cause.Code + ": " + evidence
}

// culprit words whom a cause names, as in "rank 3 (node-2)". It is empty if the cause names nobody.
func culprit(cause *spec.Cause) string {
	var who string
	switch {
	case cause.WorldRank != nil:
		who = fmt.Sprintf("rank %d", *cause.WorldRank)
	case cause.Rank != nil:
		who = fmt.Sprintf("process %d", *cause.Rank)
	default:
		return cause.Node
	}
	if cause.Node == "" {
		return who
	}
	return who + " (" + cause.Node + ")"
}
