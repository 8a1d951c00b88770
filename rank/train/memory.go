package train

import (
	"errors"
	"fmt"

	"github.com/shirou/gopsutil/v4/mem"

	"ringside/rank/train/arena"
	"ringside/spec"
)

// allocate measures what the engine needs, and takes it in one piece.
func (e *engine) allocate() error {
	var need arena.Arena
	e.reserve(&need)
	if err := e.checkNode(need.Peak); err != nil {
		return e.tooLarge(err, need.Peak)
	}
	memory, err := e.Device.Alloc(need.Peak)
	if err != nil {
		return e.tooLarge(err, need.Peak)
	}
	e.reserve(arena.Over(memory))
	return nil
}

// checkNode checks what a rank's device cannot see: CPU ranks share their node's memory.
// Each allocation would succeed, and then the OOM killer would kill one rank.
func (e *engine) checkNode(bytes int) error {
	ranks := e.Job.Spec.RanksPerNode
	if e.Device.Info().Kind != spec.DeviceCPU || ranks == 1 {
		return nil
	}
	if host, err := mem.VirtualMemory(); err == nil && uint64(bytes) > host.Total/uint64(ranks) {
		return &spec.Cause{Code: spec.CauseHostOOM, Evidence: fmt.Sprintf("%d ranks share the node's %s", ranks, formatBytes(int(host.Total)))}
	}
	return nil
}

// tooLarge adds to an out-of-memory cause what the memory was for, and how to need less.
func (e *engine) tooLarge(err error, bytes int) error {
	cause, ok := errors.AsType[*spec.Cause](err)
	if !ok || (cause.Code != spec.CauseHostOOM && cause.Code != spec.CauseCUDAOOM) {
		return err
	}
	t, state := e.spec, min(e.state.Bytes, bytes)
	cause.Evidence = fmt.Sprintf("the model is too large for the device: %s with %d parameters needs %s of memory on each rank, "+
		"%s for weights, gradients and optimizer state at zero %d and %s to work on %s; %s",
		t.Model, e.parameters(), formatBytes(bytes), formatBytes(state), t.Zero, formatBytes(bytes-state), spec.Count(t.BatchSize, "row"), cause.Evidence)
	cause.Advice = "Shard it with train.zero: 3 and more ranks, or make train.config smaller."
	if t.TensorRanks() > 1 {
		cause.Advice = "Raise train.tensor_parallel, replace it with train.zero: 3 and more ranks, or make train.config smaller."
	}
	if state < bytes/2 {
		cause.Advice = "Lower train.batch_size and raise train.grad_accumulation, or set train.activation_checkpointing or a 16-bit train.precision."
	}
	return cause
}

func (e *engine) parameters() (count int) {
	for _, p := range e.model.Params {
		count += p.Whole().Len()
	}
	return count
}

func formatBytes(bytes int) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
}
