package verdict

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"ringside/wire"
)

// timesOut is the watchdog's line. groupRank is the rank's number within the process group.
func timesOut(rank, groupRank int, call string) string {
	return fmt.Sprintf("[rank%d]:[E101 ProcessGroupNCCL.cpp:632] [Rank %d] Watchdog caught collective operation timeout: WorkNCCL(%s, Timeout(ms)=600000) ran for 600019 milliseconds\n",
		rank, groupRank, call)
}

func call(sequence int, op string, size int) string {
	return fmt.Sprintf("SeqNum=%d, OpType=%s, NumelIn=%d, NumelOut=%d", sequence, op, size, size)
}

// allTimeOut has a line for each rank, from 0, in its call.
func allTimeOut(calls ...string) []string {
	var logs []string
	for rank, call := range calls {
		logs = append(logs, timesOut(rank, rank, call))
	}
	return logs
}

func TestWatchdogLinesShowTheRankThatIsOutOfStep(t *testing.T) {
	const nobody = "collective-timeout -"
	usual, other := call(7, "ALLREDUCE", 64), call(7, "BROADCAST", 64)
	inGroup := func(rank, group int, call string) string {
		return timesOut(rank, rank, call) + fmt.Sprintf("[rank%d]:[E101 a.cpp:1] [PG ID 1 PG GUID %d Rank %[1]d]  failure detected by watchdog at work sequence id: 7\n", rank, group)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		logs []string
		want string
	}{
		"another collective":     {allTimeOut(usual, other, usual), "collective-mismatch 1"},
		"another size":           {allTimeOut(usual, usual, call(7, "ALLREDUCE", 32)), "collective-mismatch 2"},
		"ahead":                  {allTimeOut(call(9, "ALLREDUCE", 64), usual, usual), "collective-mismatch 0"},
		"only behind":            {allTimeOut(usual, call(6, "ALLREDUCE", 64), usual), "collective-timeout 1"},
		"an old PyTorch":         {allTimeOut("OpType=ALLGATHER", "OpType=BROADCAST", "OpType=BROADCAST"), "collective-mismatch 0"},
		"no majority":            {allTimeOut(usual, other), "collective-mismatch -"},
		"all alike":              {allTimeOut(usual, usual, usual), nobody},
		"two at other turns":     {allTimeOut(usual, call(9, "BROADCAST", 1)), nobody},
		"an uneven all-to-all":   {allTimeOut(call(7, "ALLTOALL_BASE", 1), call(7, "ALLTOALL_BASE", 2), call(7, "ALLTOALL_BASE", 2)), nobody},
		"a pipeline's send":      {allTimeOut(usual, usual, call(3, "SEND", 64)), nobody},
		"a subgroup's ranks":     {append(allTimeOut(usual, usual), timesOut(2, 0, other)), nobody},
		"a subgroup's last rank": {append(allTimeOut(usual, usual), timesOut(2, 3, other)), nobody},
		"two named groups":       {[]string{inGroup(0, 5, other), inGroup(1, 3, usual), inGroup(2, 3, usual)}, nobody},
		"one named group":        {[]string{inGroup(0, 3, other), inGroup(1, 3, usual), inGroup(2, 3, usual)}, "collective-mismatch 0"},
		"a line printed twice":   {[]string{timesOut(0, 0, usual) + timesOut(0, 0, usual), timesOut(1, 1, other)}, "collective-mismatch -"},
		"a call queued behind":   {[]string{timesOut(0, 0, usual) + timesOut(0, 0, call(8, "BROADCAST", 1)), timesOut(1, 1, usual), timesOut(2, 2, usual)}, nobody},
	} {
		var endings []Ending
		for rank, log := range c.logs {
			endings = append(endings, ended(rank, random.Int64N(9), wire.Exit{Code: 134, Signal: "SIGABRT", Stopped: rank > 0}, log))
		}
		node := "-"
		if _, rank, _ := strings.Cut(c.want, " "); rank != "-" {
			node = "node-" + rank
		}
		if got, want := blamed(FirstCause(perRank, nil, endings)), c.want+" "+node; got != want {
			t.Errorf("%s, with a process for each rank: got %s, want %s", name, got, want)
		}
		random.Shuffle(len(c.logs), reflect.Swapper(c.logs))
		if got, want := blamed(readText(t, strings.Join(c.logs, "")).Cause), c.want+" -"; got != want {
			t.Errorf("%s, in one log: got %s, want %s", name, got, want)
		}
	}
}
