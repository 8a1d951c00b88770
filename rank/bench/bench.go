// Package bench measures collectives by the method of nccl-tests, on any device
// and back end, and checks what they compute.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
)

// runner is one rank's part in a sweep.
type runner struct {
	*session.Session
	settings *spec.Bench
	world    collective.Communicator
	rank     int
	ranks    int

	send, recv device.Buffer // each holds the largest size
	calls      []collective.Call
	exchange   exchange
	checker    checker
	report     report
}

// Run performs the job's sweep. Rank 0 reports each row as it is measured. Wrong
// elements do not end the sweep, but make it fail once it is complete.
//
// On the CPU device it binds the process to a subset of the cores, as mpirun would.
func Run(ctx context.Context, s *session.Session) error {
	if s.Device.Info().Kind == spec.DeviceCPU {
		bindProcess(s.Job)
	}
	return run(ctx, s)
}

func run(ctx context.Context, s *session.Session) error {
	r := &runner{Session: s, settings: s.Job.Spec.Bench, rank: s.Job.Rank, ranks: s.Job.Spec.Ranks()}
	variants, err := variantsOf(r.settings, r.ranks)
	if err != nil {
		return err
	}
	sizes := r.settings.Sizes()
	if err := r.allocate(int(sizes[len(sizes)-1])); err != nil {
		return err
	}
	r.world, err = s.World(ctx)
	if err != nil {
		return err
	}
	r.exchange.world = r.world
	err = r.sweep(ctx, variants, sizes)
	closeErr := r.world.Close()
	return cmp.Or(err, closeErr)
}

func (r *runner) sweep(ctx context.Context, variants []variant, sizes []int64) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	for _, v := range variants {
		if err := r.warmUp(ctx, r.caseOf(v, sizes[len(sizes)-1]), r.caseOf(v, sizes[0])); err != nil {
			return err
		}
		for range r.settings.Cycles {
			for _, size := range sizes {
				if err := r.row(ctx, r.caseOf(v, size)); err != nil {
					return err
				}
			}
		}
	}
	return r.end(ctx)
}

// allocate runs before the rendezvous, so that a size that cannot fit fails at once.
func (r *runner) allocate(largest int) error {
	err := r.allocateBuffers(largest)
	if cause, ok := errors.AsType[*spec.Cause](err); ok && (cause.Code == spec.CauseHostOOM || cause.Code == spec.CauseCUDAOOM) {
		return &spec.Cause{
			Code:     cause.Code,
			Evidence: fmt.Sprintf("the sweep needs two buffers of %v on each rank: %s", spec.Size(largest), cause.Evidence),
			Advice:   "Lower bench.max_bytes (-e).",
		}
	}
	if err != nil {
		return fmt.Errorf("allocate the sweep's buffers: %w", err)
	}
	// Touch every page. An unwritten page may map to the kernel's shared zero
	// page, which is always in cache and would inflate the bandwidth.
	r.Device.Zero(r.send)
	r.Device.Zero(r.recv)
	r.calls = make([]collective.Call, r.settings.AggIters)
	r.checker.memory = r.Device
	r.exchange, err = newExchange(r.Device, r.ranks)
	return err
}

func (r *runner) allocateBuffers(size int) error {
	if err := r.checkHostMemory(size); err != nil {
		return err
	}
	var err error
	r.send, err = r.Device.Alloc(size)
	if err != nil {
		return err
	}
	r.recv, err = r.Device.Alloc(size)
	return err
}
