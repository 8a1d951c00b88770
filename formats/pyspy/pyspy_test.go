package pyspy

import (
	"slices"
	"testing"

	"ringside/spec"
)

const site = "/opt/env/lib/python3.12/site-packages"

func TestAStackIsReadForWhatItsProcessDoes(t *testing.T) {
	const other = "Thread 8 (idle): \"Thread-1\"\n    wait (/opt/env/lib/python3.12/threading.py:359)\n"
	const script = "    <module> (/home/my code (2)/train.py:9)\n"
	for frames, want := range map[string]struct {
		trains, waits bool
		own           string
	}{
		"    load (/code/data.py:88)\n":                                           {true, false, "load (data.py:88)"},
		"    all_reduce (" + site + "/torch/distributed/distributed_c10d.py:1)\n": {true, true, "<module> (train.py:9)"},
		"    sleep (/code/x.py:1)\n    wrapper (" + site + "/torch/distributed/elastic/multiprocessing/errors/__init__.py:2)\n": {true, false, "sleep (x.py:1)"},
		"    launch_agent (" + site + "/torch/distributed/launcher/api.py:1)\n":                                                 {false, true, "<module> (train.py:9)"},
		"    _write_item (" + site + "/torch/distributed/checkpoint/filesystem.py:1)\n":                                         {true, false, "<module> (train.py:9)"},
		"    _worker_loop (" + site + "/torch/utils/data/_utils/worker.py:1)\n":                                                 {false, false, "<module> (train.py:9)"},
	} {
		stack := MainThread("Process 7: python train.py\nPython v3.12.1\n\n" + other + "Thread 7 (idle): \"MainThread\"\n" + frames + script + other)
		if stack.Trains() != want.trains || stack.Waits() != want.waits || stack.Own().String() != want.own {
			t.Errorf("%v trains: %v, waits: %v, in %v; want %+v", stack, stack.Trains(), stack.Waits(), stack.Own(), want)
		}
	}
	if stack := MainThread(other + other); stack.Trains() {
		t.Errorf("%v is taken for the main thread", stack)
	}
}

func TestAThreadSpinsIfItIsBusyWithoutTheInterpreter(t *testing.T) {
	for thread, want := range map[string]bool{
		`(active): "MainThread"`: true, `(active)`: true, `(active+gil): "MainThread"`: false, `(idle): "MainThread"`: false, `(active): "Thread-1"`: false,
	} {
		if got := Spins("Python v3.12.1\n\nThread 7 " + thread + "\n    <module> (/a.py:1)\n"); got != want {
			t.Errorf("%s spins: %v, want %v", thread, got, want)
		}
	}
}

func TestFaultHandlersStackIsReadWithoutATornLine(t *testing.T) {
	got := FaultHandler("Stack (most recent call first):\n" +
		`  File "` + site + `/re.py", line ??? in match` + "\n" +
		`  File "/home/j\xf6rg/\u6570.py", line 88 in next_batch` + "\n" +
		`  File "/code/train.py", line 9 in <mod`).Frames()
	want := []spec.StackFrame{{File: site + "/re.py", Function: "match", Library: true}, {File: "/home/jörg/数.py", Line: 88, Function: "next_batch"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOtherFrameworksCollectivesAreWaits(t *testing.T) {
	for frame, want := range map[string]bool{
		"_all_reduce_in_dygraph (/env/site-packages/paddle/distributed/communication/stream/all_reduce.py:52)": true,
		"all_reduce (/env/site-packages/mindspore/communication/comm_func.py:230)":                             true,
		"synchronize (/env/site-packages/horovod/torch/mpi_ops.py:1290)":                                       true,
		"save_state_dict (/env/site-packages/paddle/distributed/checkpoint/save_state_dict.py:80)":             false,
		"train_step (/work/train.py:12)": false,
	} {
		stack := MainThread("Thread 1 (idle): \"MainThread\"\n    " + frame + "\n")
		if got := stack.Waits(); got != want {
			t.Errorf("%s waits: got %v, want %v", frame, got, want)
		}
	}
}
