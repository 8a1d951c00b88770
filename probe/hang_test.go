package probe_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/verdict/hang"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// As in testdata/hangs.py.
const hangRanks, hangCulprit = 4, 2

// hangScript is a running testdata/hangs.py. It stands in for the worker, and reads the probes' files.
type hangScript struct {
	t      *testing.T
	folder string
	pid    int
}

func hangCommand(t *testing.T, variable, folder string, args ...string) *exec.Cmd {
	command := exec.Command(pythonIn(t, variable), args...)
	command.Env = scriptEnvironment(probeVariables(folder)...)
	command.Stderr = t.Output()
	return command
}

func startHangs(t *testing.T, variable, recorderSize string, jobs ...string) hangScript {
	folder := t.TempDir()
	command := hangCommand(t, variable, folder, append([]string{filepath.Join("testdata", "hangs.py"), folder}, jobs...)...)
	command.Env = append(command.Env, "TORCH_FR_BUFFER_SIZE="+recorderSize)
	command.SysProcAttr = testenv.DieWithUs(syscall.SIGKILL)
	command.SysProcAttr.Setpgid = true
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait() // It was killed.
	})
	return hangScript{t, folder, command.Process.Pid}
}

func (h hangScript) waitForFile(name string) {
	h.t.Helper()
	testenv.Eventually(h.t, "there is "+name, func() bool {
		_, err := os.Stat(filepath.Join(h.folder, name))
		return err == nil
	})
}

func (h hangScript) pids(job string) (pids []int) {
	for rank := range hangRanks {
		text, _ := os.ReadFile(filepath.Join(h.folder, fmt.Sprintf("pid-%s-%d", job, rank)))
		if pid, err := strconv.Atoi(string(text)); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (h hangScript) snapshot(final bool, pids ...int) ranks.Snapshot {
	h.t.Helper()
	var node ranks.Node
	for _, pid := range pids {
		path := filepath.Join(h.folder, strconv.Itoa(pid))
		var state wire.ProbeState
		text, _ := os.ReadFile(path + ".json")
		if json.Unmarshal(text, &state) != nil || !state.Trains {
			continue
		}
		if reason := state.Off["collectives"]; reason != "" {
			h.t.Fatalf("the probe turned itself off: %s", reason)
		}
		if final {
			state.Liveness = wire.Gone
			last, _ := os.ReadFile(path + wire.LastCallSuffix)
			state.AddLastCall(last)
		}
		node.Summary.Stacks = append(node.Summary.Stacks, state.Frames)
		state.Stack = len(node.Summary.Stacks)
		node.Summary.Ranks = append(node.Summary.Ranks, state.RankReport)
	}
	snapshot := ranks.Join([]ranks.Node{node})
	snapshot.Final = final
	return snapshot
}

// waitForEvidence returns the first verdict whose evidence matches.
func (h hangScript) waitForEvidence(pattern string, pids ...int) *hang.Verdict {
	h.t.Helper()
	var verdict *hang.Verdict
	defer func() { h.t.Logf("waiting for %q, the last verdict was %+v", pattern, verdict) }()
	matches := regexp.MustCompile(pattern).MatchString
	testenv.Eventually(h.t, "the evidence matches", func() bool {
		verdict = hang.Judge(h.snapshot(false, pids...), 500*time.Millisecond)
		return verdict != nil && matches(verdict.Cause.Evidence)
	})
	return verdict
}

func wantHangCulprit(t *testing.T, name string, got *hang.Verdict, code string) {
	t.Helper()
	if got == nil || got.Cause.Code != code || got.Cause.WorldRank == nil || *got.Cause.WorldRank != hangCulprit {
		t.Errorf("%s: got %+v, want a %s of rank %d", name, got, code, hangCulprit)
	}
}

// hangCase is a case of testdata/hangs.py, and a pattern for what the other ranks wait in.
type hangCase struct{ name, waits string }

func TestTheRankThatHangsIsNamedFromTheProbesReports(t *testing.T) {
	t.Parallel()
	const chain = `(1 (rank waits )?in recv from rank [023](, )?){3}`
	for name, setup := range map[string]struct {
		python, recorderSize string
		cases                []hangCase
	}{
		"newest": {"RINGSIDE_TEST_PYTHON", "2000", []hangCase{
			{"plain", "3 ranks wait in all_reduce 4"},
			{"chain", chain},
			{"ddp", `3 ranks wait in all_reduce \d+`},
			{"fsdp", `3 ranks wait in all_\w+ \d+`},
			{"mesh", `\d ranks? waits? in all_.*`},
			{"pipeline", `1 rank waits in (send to|recv from) rank .*`},
		}},
		"without a flight recorder": {"RINGSIDE_TEST_PYTHON", "0", []hangCase{
			{"plain", "3 ranks wait in all_reduce 4"},
			{"chain", chain},
			{"ddp", `3 ranks wait in \w*backward`},
		}},
		"oldest": {"RINGSIDE_TEST_OLD_PYTHON", "2000", []hangCase{{"plain", "3 ranks wait in all_reduce"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cases := setup.cases
			var names []string
			for _, c := range cases {
				names = append(names, c.name)
			}
			job := strings.Join(names, ",")
			h := startHangs(t, setup.python, setup.recorderSize, job)
			for _, c := range cases {
				h.waitForFile("in-" + c.name)
				verdict := h.waitForEvidence(`^(`+c.waits+`); rank 2 has been at hangs.py:\d+ in hang for`, h.pids(job)...)
				wantHangCulprit(t, c.name, verdict, spec.CauseHang)
				if err := os.WriteFile(filepath.Join(h.folder, c.name), nil, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			h.waitForFile("ended-" + job)
			if verdict := hang.Judge(h.snapshot(true, h.pids(job)...), 0); verdict != nil {
				t.Errorf("got %+v after the ranks had finished", verdict)
			}
			if name != "oldest" { // There, init_process_group holds the GIL.
				h.waitForEvidence("^1 rank waits in init_process_group; rank 0 has not reported", h.pid)
			}
		})
	}
}

func TestOtherThreadsWaitsAreNotTheRanks(t *testing.T) {
	t.Parallel()
	h := startHangs(t, "RINGSIDE_TEST_PYTHON", "2000", "listeners")
	h.waitForFile("in-listeners")
	var snapshot ranks.Snapshot
	testenv.Eventually(t, "all ranks stand still", func() bool {
		snapshot = h.snapshot(false, h.pids("listeners")...)
		return len(snapshot.Ranks) == hangRanks && !slices.ContainsFunc(snapshot.Ranks, func(r ranks.Rank) bool { return r.StillSeconds < 1 })
	})
	if verdict := hang.Judge(snapshot, 500*time.Millisecond); verdict != nil {
		t.Errorf("got %+v, want no verdict", verdict)
	}
}

func TestTransfersInAModelOfNCCLAreWaitsOnlyOnceAwaited(t *testing.T) {
	t.Parallel()
	got, err := hangCommand(t, "RINGSIDE_TEST_OLD_PYTHON", t.TempDir(), filepath.Join("testdata", "nccl_transfers.py")).Output()
	const want = "no transfer: unconfirmed\nno recorder: nothing\nposted: nothing\nawaited: waiting\nby a listener: nothing\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestTheLastReportsTellHowAJobFailed(t *testing.T) {
	t.Parallel()
	// The empty code is that of an ordinary crash.
	codes := map[string]string{
		"smaller": spec.CauseCollectiveMismatch, "larger": spec.CauseCollectiveMismatch,
		"early_end": spec.CauseHang, "crash": "", "caught_crash": "",
	}
	jobs := []string{"smaller", "larger", "early_end", "crash", "caught_crash", "every_call", "timeout", "other_call", "unnoticed"}
	h := startHangs(t, "RINGSIDE_TEST_PYTHON", "2000", jobs...)
	for _, job := range jobs[:len(codes)] {
		h.waitForFile("ended-" + job)
		verdict := hang.Judge(h.snapshot(true, h.pids(job)...), 0)
		if codes[job] != "" {
			wantHangCulprit(t, job, verdict, codes[job])
		} else if verdict != nil {
			t.Errorf("%s: got %+v, want no verdict", job, verdict)
		}
	}

	h.waitForFile("ended-every_call")
	ended := h.snapshot(true, h.pids("every_call")...).Ranks
	if len(ended) != hangRanks {
		t.Errorf("every_call: %d ranks reported, want %d", len(ended), hangRanks)
	}
	for _, rank := range ended {
		if rank.Ending != wire.EndedNormally {
			t.Errorf("every_call: rank %d ended %q, want it to end normally", rank.WorldRank, rank.Ending)
		}
	}

	h.waitForFile("in-timeout")
	pids := h.pids("timeout")
	testenv.Eventually(t, "the others have timed out", func() bool {
		running := slices.DeleteFunc(h.snapshot(true, pids...).Ranks, func(r ranks.Rank) bool { return r.Ending != "" })
		return len(running) == 1
	})
	if err := syscall.Kill(pids[hangCulprit], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	wantHangCulprit(t, "timeout", hang.Judge(h.snapshot(true, pids...), 0), spec.CauseHang)

	h.waitForFile("in-other_call")
	verdict := h.waitForEvidence(`rank 2 called barrier at hangs.py:\d+ in other_call, but 3 ranks called all_reduce on 40 float32`, h.pids("other_call")...)
	wantHangCulprit(t, "other_call", verdict, spec.CauseCollectiveMismatch)
	for _, pid := range h.pids("other_call") {
		_ = syscall.Kill(pid, syscall.SIGKILL) // The end of the first may have ended it.
	}

	h.waitForFile("in-unnoticed")
	verdict = h.waitForEvidence(`rank 2 called all_reduce on 3 float32.*, but 3 ranks called all_reduce on 1 float32`, h.pids("unnoticed")...)
	wantHangCulprit(t, "unnoticed", verdict, spec.CauseCollectiveMismatch)
}

func TestUnfinishedCallsAreFoundInAModelOfNCCLsFlightRecorder(t *testing.T) {
	t.Parallel()
	got, err := hangCommand(t, "RINGSIDE_TEST_OLD_PYTHON", t.TempDir(), filepath.Join("testdata", "nccl_entries.py")).Output()
	const want = "send|0|30|\nrecv|0|10|\nreduce_scatter|2|None|2,048 bfloat16\nall_to_all|3|None|\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
