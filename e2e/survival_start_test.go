package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// killAfterFile kills a process a delay after a file appears. It spins, because a timer is coarser than the delay.
func killAfterFile(p *testcluster.Process, pattern string, delay time.Duration) {
	defer p.Kill()
	for began := time.Now(); time.Since(began) < testenv.Patience; {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			break
		}
	}
	for began := time.Now(); time.Since(began) < delay; {
		continue
	}
}

func TestAWorkerKilledAsItStartsASupervisorLeavesNoProcessAndTheRunRunsOnce(t *testing.T) {
	rounds := 40
	if testenv.Full() {
		rounds = 400
	}
	rng := rand.New(rand.NewPCG(6, 3))
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	for round := 1; round <= rounds; round++ {
		worker := c.Workers["node-1"]
		socket := filepath.Join(c.WorkerDir("node-1"), "shares", fmt.Sprint(round, "-*"), "supervisor.sock")
		delay := time.Duration(rng.IntN(100)) * time.Microsecond
		go killAfterFile(worker, socket, delay)
		run := c.Submit("{kind: command, command: 'echo started | tee -a %s/tally'}", c.Home)
		worker.Wait()
		testenv.Eventually(t, "only the server is left", func() bool { return len(c.Processes()) == 1 })

		c.StartWorker("node-1")
		run = c.Finish(run, spec.Succeeded)
		if starts := strings.Count(readFile(t, c.Home, "tally"), "\n"); starts != round {
			t.Fatalf("%d runs started their ranks %d times", round, starts)
		}
		if log := c.Log(run, client.LogQuery{}); log != "[0] started\n" {
			t.Fatalf("the log of run %s is %q, want its one line", run.ID, log)
		}
	}
}
