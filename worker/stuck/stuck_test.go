package stuck

import (
	"testing"
	"time"

	"ringside/formats/pyspy"
	"ringside/wire"
	"ringside/worker/proc"
)

var (
	loading    = pyspy.Stack{{File: "train.py", Line: "8", Function: "next_batch"}}
	saving     = pyspy.Stack{{File: "train.py", Line: "3", Function: "save"}, loading[0]}
	collective = pyspy.Stack{{File: "/lib/torch/distributed/distributed_c10d.py", Line: "90", Function: "all_reduce"}}

	hang  = Stop{Standstill: true, PeerFailed: true}
	stall = Stop{Standstill: true}
	crash = Stop{PeerFailed: true}
)

const (
	step  = 50 * time.Millisecond
	never = time.Minute
)

func TestWhenARankCountsAsStuck(t *testing.T) {
	computes := func(l *Look) { l.CPU = l.At }
	threadComputes := func(l *Look) { l.Background = []proc.Thread{{CPU: l.At}} }
	threadStarts := func(l *Look) { l.Background = []proc.Thread{{ID: proc.ID{PID: int(min(l.At, 1))}}} }
	gpuHang := Stop{Standstill: true, PeerFailed: true, OnGPU: true}
	for name, test := range map[string]struct {
		stop          Stop
		before, after pyspy.Stack
		change        func(*Look)
		want          time.Duration
	}{
		"its handler has returned to the hang": {hang, loading, loading, nil, shortPatience},
		"its first stack was read in part":     {hang, saving[:1], saving, nil, shortPatience},
		"it is in its handler":                 {hang, loading, saving, nil, never},
		"its handler waits for the others":     {hang, loading, collective, nil, step + shortPatience},
		"it holds the GIL":                     {hang, nil, nil, func(l *Look) { l.Report.Liveness = wire.Spinning }, shortPatience},
		"its stack is unknown":                 {hang, nil, nil, nil, never},
		"a thread of it saves":                 {hang, collective, collective, func(l *Look) { l.Written = uint64(l.At) }, never},
		"a thread of it saved for a second":    {hang, collective, collective, func(l *Look) { l.Written = uint64(min(l.At, time.Second)) }, time.Second + longPatience},
		"a thread of it waits for the disk":    {hang, collective, collective, func(l *Look) { l.WaitsForDisk = true }, never},
		"a thread of it computes":              {hang, loading, loading, threadComputes, never},
		"a thread of it spins for its GPU":     {gpuHang, loading, loading, threadComputes, shortPatience},
		"a thread of it idles":                 {hang, loading, loading, func(l *Look) { l.Background = []proc.Thread{{CPU: l.At / 100}} }, shortPatience},
		"its handler started a thread":         {gpuHang, loading, loading, threadStarts, never},
		"it stalled, and has not moved":        {stall, loading, loading, nil, longPatience},
		"it stalled, and saves with the rest":  {stall, loading, collective, nil, never},
		"it waits for a dead peer":             {crash, collective, collective, nil, step + shortPatience},
		"it goes on with its step":             {crash, loading, loading, nil, never},
		"it computes in a call that may wait":  {crash, collective, collective, computes, never},
		"it has no peers":                      {crash, collective, collective, func(l *Look) { l.Report.WorldSize = 1 }, never},
		"it spins for its GPU, behind a collective": {Stop{PeerFailed: true, OnGPU: true}, loading, saving, func(l *Look) {
			computes(l)
			l.Report.Waiting = true
		}, step + longPatience},
	} {
		look := func(at time.Duration, stack pyspy.Stack) Look {
			l := Look{At: at, Stack: stack, Report: wire.RankReport{WorldSize: 2}}
			if test.change != nil {
				test.change(&l)
			}
			return l
		}
		rank := NewRank(test.stop, look(0, nil))
		var got time.Duration
		for stack := test.before; got < never && !rank.IsStuck(look(got, stack)); stack = test.after {
			got += step
		}
		if got != test.want {
			t.Errorf("%s: stuck after %v, want %v", name, got, test.want)
		}
	}
}

func TestWhenProcessesWithoutAProbeCountAsStuck(t *testing.T) {
	for name, test := range map[string]struct {
		stop Stop
		at   func(time.Duration) Activity
		want time.Duration
	}{
		"they compute for a second": {stall, func(at time.Duration) Activity { return Activity{CPU: min(at, time.Second)} }, time.Second + longPatience},
		"a handler waits for its command": {stall, func(at time.Duration) Activity {
			if at == 0 {
				return Activity{Command: "train"}
			}
			return Activity{Command: "ssh store save"}
		}, never},
		"they ignore SIGTERM, and poll": {stall, func(at time.Duration) Activity {
			return Activity{IgnoresSIGTERM: true, ID: proc.ID{PID: int(at)}, CPU: at, Read: uint64(at / step * 4096)}
		}, longPatience},
		"they ignore SIGTERM, and write": {stall, func(at time.Duration) Activity {
			return Activity{IgnoresSIGTERM: true, Written: uint64(at / step * 1024)}
		}, never},
		"they ignore SIGTERM, and upload":     {stall, func(at time.Duration) Activity { return Activity{IgnoresSIGTERM: true, Read: uint64(at)} }, never},
		"they ignore SIGTERM after a crash":   {crash, func(at time.Duration) Activity { return Activity{IgnoresSIGTERM: true, CPU: at} }, never},
		"their handler has come to ignore it": {stall, func(at time.Duration) Activity { return Activity{IgnoresSIGTERM: at > 0, CPU: at} }, never},
	} {
		processes := NewProcesses(test.stop, []Activity{test.at(0)})
		var got time.Duration
		for got < never && !processes.AreStuck(got, []Activity{test.at(got)}) {
			got += step
		}
		if got != test.want {
			t.Errorf("%s: stuck after %v, want %v", name, got, test.want)
		}
	}
}
