// Package spy reads the stacks of Python processes from outside, with py-spy, and tells the ranks from their launchers and helpers.
package spy

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"ringside/formats/pyspy"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

// Program is py-spy, by its path or its name on the worker's PATH.
type Program string

// OnPath is the py-spy that a worker uses, if it is installed.
const OnPath Program = "py-spy"

const dumpTimeout = 5 * time.Second

// Dump returns a process's stacks without pausing it, and the CPU time that this took.
// The dump is empty if py-spy is not installed, or fails, as it may on a stack that changes meanwhile.
func (p Program) Dump(ctx context.Context, id proc.ID) (dump string, cost time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, dumpTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, string(p), "dump", "--nonblocking", "--full-filenames", "--pid", strconv.Itoa(id.PID))
	output, err := cmd.Output()
	if cmd.ProcessState != nil {
		cost = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	if _, alive := id.Now(); err != nil || !alive {
		return "", cost
	}
	return string(output), cost
}

// Trainer is a process that is neither a launcher, a helper nor a reader.
type Trainer struct {
	proc.Process
	// Top is its oldest ancestor in the family, or itself.
	Top   proc.ID
	Stack pyspy.Stack
	// WorldRank is its rank by its own variables, or empty.
	WorldRank string
	// MayWait says that it may be waiting for its GPU, and so for other ranks, in a line of its own.
	MayWait bool
}

// Trainers picks the training processes of a family. It calls dump at most once for each process.
func Trainers(want *wire.Allocation, family []proc.Process, dump func(proc.Process) string) (found []Trainer) {
	byPID := map[int]proc.Process{}
	for _, p := range family {
		byPID[p.PID] = p
	}
	dumps := map[int]string{}
	stackOf := func(p proc.Process) pyspy.Stack {
		if _, done := dumps[p.PID]; !done {
			dumps[p.PID] = dump(p)
		}
		return pyspy.MainThread(dumps[p.PID])
	}
	for _, p := range family {
		// A helper, such as a data loader, is a child of a training process with the same rank.
		helper := false
		top := p
		for parent, has := byPID[p.Parent]; has; parent, has = byPID[parent.Parent] {
			top = parent
			helper = helper || sameRank(p.ID, parent.ID) && stackOf(parent).Trains()
		}
		if helper || p.Variable("IS_READER") == "1" {
			continue
		}
		if stack := stackOf(p); stack.Trains() {
			mayWait := want.Device == spec.DeviceCUDA && pyspy.Spins(dumps[p.PID])
			found = append(found, Trainer{Process: p, Top: top.ID, Stack: stack, WorldRank: worldRank(want, p.ID), MayWait: mayWait})
		}
	}
	return found
}

// RankVariable is the rank that a process was started with, or empty.
func RankVariable(id proc.ID) string {
	return cmp.Or(id.Variable("RANK"), id.Variable("OMPI_COMM_WORLD_RANK"), id.Variable(wire.TaskRankVariable))
}

func sameRank(a, b proc.ID) bool {
	return RankVariable(a) == RankVariable(b) && a.Variable("LOCAL_RANK") == b.Variable("LOCAL_RANK")
}

// worldRank is empty under per_node with any launcher but torchrun, because RANK then still numbers the node.
func worldRank(want *wire.Allocation, id proc.ID) string {
	if want.Spec.Launch == spec.LaunchPerNode && id.Variable("TORCHELASTIC_RUN_ID") == "" {
		return ""
	}
	return fmt.Sprintf("%.10s", RankVariable(id))
}
