package attempt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"ringside/formats/pyspy"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

const maxStacks = 64

// saveStacks runs py-spy, if the worker's PATH has it, on the ranks and their descendants. It skips those that are not Python.
func (a *Allocation) saveStacks(ctx context.Context, artifacts *os.Root) {
	spy, err := exec.LookPath("py-spy")
	if err != nil {
		return
	}
	family, _ := proc.Family(func(p proc.Process) bool { return p.HasVariable(a.markerEntry()) })
	dumps := map[int]string{}
	for _, p := range family[:min(len(family), maxStacks)] {
		dump, err := exec.CommandContext(ctx, spy, "dump", "--full-filenames", "--pid", strconv.Itoa(p.PID)).Output()
		if err != nil {
			continue
		}
		dumps[p.PID] = string(dump)
		name := fmt.Sprintf("%s/stacks-%s-rank-%s-pid-%d.txt", stallFolder, a.node.Name, filepath.Base(rankOf(p)), p.PID)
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

func rankOf(p proc.Process) string {
	return cmp.Or(p.Variable("RANK"), p.Variable("OMPI_COMM_WORLD_RANK"))
}

// trainingStacks picks, from the dumps by pid, the stacks of the training processes. It returns none unless every running trainer has one.
func trainingStacks(want *wire.Allocation, family []proc.Process, ranks map[proc.ID]int, dumps map[int]string) (found []wire.Stack) {
	byPID := map[int]proc.Process{}
	stacks := map[int]pyspy.Stack{}
	for _, p := range family {
		byPID[p.PID] = p
		stacks[p.PID] = pyspy.MainThread(dumps[p.PID])
	}
	covered := map[int]bool{}
	for _, p := range want.Processes {
		covered[p.ID] = p.Role == wire.RoleReader
	}
	for _, p := range family {
		stack := stacks[p.PID]
		if !stack.Trains() || p.Variable("IS_READER") == "1" {
			continue
		}
		// A helper, such as a data loader, is a child of a training process with the same rank.
		helper := false
		top := p
		for parent, has := byPID[p.Parent]; has; parent, has = byPID[parent.Parent] {
			top = parent
			helper = helper || stacks[parent.PID].Trains() && sameRank(p, parent)
		}
		process, ofRank := ranks[top.ID]
		if helper || !ofRank && want.Spec.Launch != spec.LaunchLeader {
			continue
		}
		covered[process] = true
		found = append(found, wire.Stack{
			Process:   process,
			WorldRank: worldRank(want, p),
			Where:     fmt.Sprintf("%.200s", stack.Own()),
			Waiting:   stack.Waits(),
			MayWait:   want.Device == spec.DeviceCUDA && pyspy.Spins(dumps[p.PID]),
			Digest:    fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, stack))),
		})
	}
	for _, process := range ranks {
		if !covered[process] {
			return nil
		}
	}
	return found
}

func sameRank(a, b proc.Process) bool {
	return rankOf(a) == rankOf(b) && a.Variable("LOCAL_RANK") == b.Variable("LOCAL_RANK")
}

// worldRank is empty under per_node with any launcher but torchrun, because RANK then still numbers the node.
func worldRank(want *wire.Allocation, p proc.Process) string {
	if want.Spec.Launch == spec.LaunchPerNode && p.Variable("TORCHELASTIC_RUN_ID") == "" {
		return ""
	}
	return fmt.Sprintf("%.10s", rankOf(p))
}
