package attempt

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
)

const (
	maxStacks    = 64
	stacksAtOnce = 16
)

// saveStacks runs py-spy, if the worker's PATH has it, on the ranks and their descendants. It skips those that are not Python.
func (a *Allocation) saveStacks(ctx context.Context, artifacts *os.Root, family []proc.Process) {
	program, err := exec.LookPath(string(spy.OnPath))
	if err != nil {
		return
	}
	dumped := family[:min(len(family), maxStacks)]
	dumps := map[int]string{}
	for i, dump := range dumpStacks(ctx, program, dumped) {
		if dump == nil {
			continue
		}
		p := dumped[i]
		dumps[p.PID] = string(dump)
		name := fmt.Sprintf("%s/stacks-%s-rank-%s-pid-%d.txt", stallFolder, a.node.Name, filepath.Base(spy.RankVariable(p.ID)), p.PID)
		if err := artifacts.WriteFile(name, dump, 0o644); err != nil {
			a.node.Log.Warn("cannot keep a stalled rank's stacks", "error", err)
		}
	}
	want := a.current()
	found := trainingStacks(want, family, a.runningRanks(want), dumps)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clues.Stacks = found
}

// dumpStacks has the dump of each process, or nil.
func dumpStacks(ctx context.Context, program string, processes []proc.Process) [][]byte {
	dumps := make([][]byte, len(processes))
	var group errgroup.Group
	group.SetLimit(stacksAtOnce)
	for i, p := range processes {
		args := []string{"dump", "--full-filenames", "--pid", strconv.Itoa(p.PID)}
		if p.Stopped {
			args = append(args, "--nonblocking") // It needs no pausing, and a debugger may have it.
		}
		group.Go(func() error {
			if dump, err := exec.CommandContext(ctx, program, args...).Output(); err == nil {
				dumps[i] = dump
			}
			return nil
		})
	}
	_ = group.Wait() // none returns an error
	return dumps
}

// trainingStacks picks, from the dumps by pid, the stacks of the training processes. It returns none unless every running trainer has one.
func trainingStacks(want *wire.Allocation, family []proc.Process, ranks map[proc.ID]int, dumps map[int]string) (found []wire.Stack) {
	covered := map[int]bool{}
	for _, p := range want.Processes {
		covered[p.ID] = p.Role == wire.RoleReader
	}
	for _, trainer := range spy.Trainers(want, family, func(p proc.Process) string { return dumps[p.PID] }) {
		process, ofRank := ranks[trainer.Top]
		if !ofRank && want.Spec.Launch != spec.LaunchLeader {
			continue
		}
		covered[process] = true
		found = append(found, wire.Stack{
			Process:   process,
			WorldRank: trainer.WorldRank,
			Where:     fmt.Sprintf("%.200s", trainer.Stack.Own()),
			Waiting:   trainer.Stack.Waits(),
			MayWait:   trainer.MayWait,
			Digest:    fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, trainer.Stack))),
		})
	}
	for _, process := range ranks {
		if !covered[process] {
			return nil
		}
	}
	return found
}
