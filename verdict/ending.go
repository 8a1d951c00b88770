package verdict

import (
	"fmt"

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

// BeTask says that the process is one of srun's tasks, and so perhaps a world rank itself. Call it after TakeLog.
func (e *Ending) BeTask(task *wire.Task) {
	if e.Exited == nil {
		e.Exited = task.WorldRank()
	}
	if e.Logged != nil {
		task.Name(&e.Logged.Cause)
	}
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

// name calls the process a rank only if it is one.
func (e *Ending) name(s *spec.Spec) string {
	if s.HasLauncher() {
		return fmt.Sprintf("process %d", e.Rank)
	}
	return fmt.Sprintf("rank %d", e.Rank)
}
