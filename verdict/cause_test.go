package verdict

import (
	"strings"
	"testing"
	"time"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

var perRank = &spec.Spec{Kind: spec.KindCommand, Launch: spec.LaunchPerRank, Nodes: 2}

// logged is the failure that a log shows.
func logged(log string) *runlog.Failure {
	var reading runlog.Reading
	reading.Write([]byte(log+"\n"), &runlog.Watch{}, nil)
	return reading.Failures.Cause()
}

func TestTheFirstFailureIsTheCauseNotTheLoudest(t *testing.T) {
	exit := func(second int64, code int) *wire.Exit { return &wire.Exit{Code: code, At: time.Unix(second, 0)} }
	echo := Ending{Rank: 0, Node: "a", Exit: exit(1, 1), Reported: &spec.Cause{Code: spec.CausePeerUnreachable, Rank: new(1), Evidence: "reset"}}
	stopped := Ending{Rank: 2, Node: "c", Exit: &wire.Exit{Code: 143, Stopped: true}}
	lost := &Fault{Cause: spec.Cause{Code: spec.CauseNodeLost, Node: "z", Evidence: "silence"}, At: time.Unix(5, 0)}
	for want, evidence := range map[string]struct {
		fault   *Fault
		endings []Ending
	}{
		"rank 1 (b) exited with code 3":         {nil, []Ending{echo, {Rank: 1, Node: "b", Exit: exit(2, 3)}, stopped, {Rank: 3, Exit: exit(3, 4)}}},
		"peer-unreachable on rank 1 (b): reset": {nil, []Ending{echo, {Rank: 1, Node: "b"}, stopped}},
		"node-lost on z: silence":               {lost, []Ending{echo, stopped}},
		"rank 1 (b) was killed by SIGSEGV":      {lost, []Ending{{Rank: 1, Node: "b", Exit: &wire.Exit{Code: 139, Signal: "SIGSEGV", At: time.Unix(4, 0)}}}},
	} {
		if got := Summarise(FirstCause(perRank, evidence.fault, evidence.endings)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if cause := FirstCause(perRank, nil, []Ending{stopped, {Exit: exit(1, 0)}}); cause != nil {
		t.Errorf("ranks that succeeded or were stopped gave %v", cause)
	}
}

func TestARankThatATimedOutPeerCutOffIsNotNamed(t *testing.T) {
	cause := FirstCause(perRank, nil, []Ending{
		{Rank: 0, Node: "a", Exit: &wire.Exit{Code: 1, At: time.Unix(1, 0)}, Logged: logged("RuntimeError: Connection reset by peer")},
		{Rank: 1, Node: "b", Exit: &wire.Exit{Signal: "SIGTERM", Code: 143, Stopped: true, At: time.Unix(2, 0)}, Logged: logged("Watchdog caught collective operation timeout")},
	})
	if cause.Code != spec.CauseCollectiveTimeout || cause.Rank != nil || !strings.HasPrefix(cause.Evidence, "rank 1 gave up waiting") {
		t.Errorf("the cause is %+v, want rank 1's timeout and no rank", cause)
	}
}
