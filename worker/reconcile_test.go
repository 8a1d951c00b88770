package worker

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/worker/proc"
)

func TestRestartedWorkerAdoptsItsAllocations(t *testing.T) {
	n := startNode(t)
	running := scripts("running", "echo $$; "+untilGo+"; echo after")
	ending := elsewhere(scripts("ending", "echo $$; "+untilGo+"; echo unseen; exit 5"))
	n.assign(running, ending)
	survivor := n.pids("running", 1)[0]
	supervisor := supervisorOf(t, n.pids("ending", 1)[0])
	n.stop()
	n.touch("ending", "go")
	testenv.Eventually(t, "one allocation has ended with no worker", func() bool { return !alive(supervisor) })

	running.Started = true
	ending.Started = true
	n.assign(running, ending)
	n.start()
	wantExits(t, n.awaitDone("ending"), "5")
	if status := n.await("running", "is reported", isListed); status.Processes[0].PID != survivor.PID {
		t.Errorf("pid %d became %+v", survivor.PID, status)
	}
	n.touch("running", "go")
	wantExits(t, n.awaitDone("running"), "0")
	if log := n.log("running", 0); log != fmt.Sprintf("%d\nafter\n", survivor.PID) || !strings.HasSuffix(n.log("ending", 0), "\nunseen\n") {
		t.Errorf("the logs are %q and %q", log, n.log("ending", 0))
	}
}

func TestAllocationRunsOnceWheneverTheWorkerRestarts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tally := filepath.Join(t.TempDir(), "tally")
	n := startNode(t)
	want := ""
	for i := range 25 {
		id := fmt.Sprint("a", i)
		n.assign(scripts(id, "echo "+id+" | tee -a '"+tally+"'"))
		n.await(id, "is known", isListed)
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond) // picks the moment; nothing depends on it
		n.stop()
		n.start()
		wantExits(t, n.awaitDone(id), "0")
		want += id + "\n"
		if n.log(id, 0) != id+"\n" {
			t.Errorf("the log of %s is %q", id, n.log(id, 0))
		}
	}
	if got, _ := os.ReadFile(tally); string(got) != want {
		t.Errorf("these ran: %q", got)
	}
}

func TestAllocationFromBeforeARebootIsLostAndKillsNoForeignProcess(t *testing.T) {
	n := startNode(t)
	n.assign(scripts("bystander", "echo $$; exec sleep 600"))
	foreign := n.pids("bystander", 1)[0]

	rebooted := newNode(t)
	journal := fmt.Sprintf(`{"header": {"version": 1, "boot": "earlier"}}
{"process": {"id": 0, "identity": {"pid": %d, "start": %d}}}
{"process": {"id": 0, "ex`, foreign.PID, foreign.Start)
	_ = os.MkdirAll(rebooted.dir("a"), 0o700)
	if err := os.WriteFile(rebooted.dir("a", "journal"), []byte(journal), 0o600); err != nil {
		t.Fatal(err)
	}
	rebooted.assign(scripts("a", "true"))
	rebooted.start()
	wantCause(t, rebooted.awaitDone("a").Cause, spec.CauseNodeLost, "restarted")
	proc.ID{PID: foreign.PID, Start: foreign.Start + 1}.Signal(syscall.SIGKILL)
	wantExits(t, n.run(stopped(scripts("bystander", ""))), "143 SIGTERM stopped")
}

func TestAllocationThatMustNotStartDoesNot(t *testing.T) {
	n := startNode(t)
	status := n.run(stopped(scripts("stopped", "true")))
	wantExits(t, status)
	if status.Cause != nil {
		t.Errorf("a stop gave the cause %v", status.Cause)
	}
	forgotten := scripts("forgotten", "true")
	forgotten.Started = true
	status = n.run(forgotten)
	wantExits(t, status)
	wantCause(t, status.Cause, spec.CauseNodeLost, "no record")
}

func TestStaleAllocationIsEndedBeforeItsSlotIsUsed(t *testing.T) {
	n := startNode(t)
	stale := scripts("stale", "trap '"+untilGo+"; exit' TERM; mkdir -p ro/ro; chmod 500 ro; echo $$; while :; do sleep 0.01; done")
	stale.Spec.Grace = new(spec.Duration(time.Hour))
	n.assign(stale)
	holder := n.pids("stale", 1)[0]
	n.stop()

	same := scripts("same", fmt.Sprintf("! kill -0 %d", holder.PID))
	other := elsewhere(scripts("other", "true"))
	n.assign(same, other)
	n.start()
	n.awaitDone("other")
	wantExits(t, statusIn(get(n.fakeServer, &n.report), "same"))
	n.touch("stale", "go")
	wantExits(t, n.awaitDone("same"), "0")
	// A report may leave out an allocation that still exists, so none shows that it is gone.
	testenv.Eventually(t, "the stale allocation's folder is gone", func() bool {
		_, err := os.Stat(n.dir("stale"))
		return os.IsNotExist(err)
	})
}

func TestProcessListCanGrow(t *testing.T) {
	n := startNode(t)
	n.assign(scripts("a"))
	n.await("a", "is known", isListed)
	n.assign(scripts("a", "echo once; "+untilGo))
	n.awaitLines("a", 0, 1)
	n.stop()
	n.start()
	wantExits(t, n.run(scripts("a", "echo once; "+untilGo, "touch go")), "0", "0")
	if log := n.log("a", 0); log != "once\n" {
		t.Errorf("the first process printed %q", log)
	}
}
