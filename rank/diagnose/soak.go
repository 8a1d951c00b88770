package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"ringside/rank/collective"
	"ringside/verdict/diagnosis"
)

// soak keeps a device busy with checked work, in cycles of at most a second. It polls a GPU's driver once per cycle.
func (t *tester) soak(ctx context.Context, task task, report *diagnosis.Report) (err error) {
	report.Computation, err = t.compute(ctx)
	if err != nil {
		return err
	}
	length := time.Duration(t.Job.Spec.Diagnose.Soak)
	s := &soak{tester: t, report: report, length: length, cycle: min(length/20, time.Second)}
	report.Soak = &diagnosis.Soak{}
	if t.gpu() == nil {
		return s.loadCPU(ctx)
	}
	if err := s.prepareGPU(ctx); err != nil {
		return err
	}
	report.Node = withinNode(faultOf(s.join(ctx, task)))
	if report.Node.Failed() {
		return nil
	}
	defer s.ranks.Close()
	return s.loadGPU(ctx)
}

type soak struct {
	*tester
	report        *diagnosis.Report
	length, cycle time.Duration
	began         time.Time
	lateCycles    int // in the last quarter

	copier *copier
	// ranks joins the node's GPUs, to load the links between them. reduced is the checksum of their all-reduce.
	ranks   collective.Communicator
	reduced uint64
}

// note records a cycle's speed.
func (s *soak) note(tflops float64) {
	elapsed, result := time.Since(s.began), s.report.Soak
	result.Seconds = elapsed.Seconds()
	if elapsed >= s.length*3/4 {
		s.lateCycles++
		result.TFLOPS += (tflops - result.TFLOPS) / float64(s.lateCycles)
	}
}

func (s *soak) loadCPU(ctx context.Context) error {
	for s.began = time.Now(); time.Since(s.began) < s.length && ctx.Err() == nil; {
		c, err := s.arithmetic.run(ctx)
		if err != nil {
			return err
		}
		if c.Digest != s.report.Computation.Digest {
			return s.during(wrongResult("the same training run gave different weights when it was repeated"))
		}
		s.note(c.GFLOPS / 1e3)
	}
	return nil
}

// during adds the time into the soak to an error.
func (s *soak) during(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.0f s into the soak: %w", time.Since(s.began).Seconds(), err)
}

func (s *soak) prepareGPU(ctx context.Context) (err error) {
	s.copier, err = newCopier(ctx, s.gpu(), s.Job.LocalRank, s.messageBytes())
	if err != nil {
		return err
	}
	return s.ensureTraffic()
}

// join connects the node's ranks and checks one all-reduce element by element, so that later ones only need the same checksum.
func (s *soak) join(ctx context.Context, task task) (err error) {
	s.ranks, err = s.traffic.join(ctx, s.nodeGroup(task), s.members[s.node])
	if err != nil {
		return err
	}
	s.reduced, err = s.traffic.reduceAndSum(ctx, s.ranks)
	if err != nil {
		return err
	}
	return s.traffic.check(ctx, s.members[s.node])
}

func (s *soak) loadGPU(ctx context.Context) error {
	memory, err := newMemoryTest(s.gpu(), int(s.Job.Spec.Diagnose.Memory)) // last, since it takes all that is left
	if err != nil {
		return err
	}
	driver := s.openDriver()
	defer driver.close()
	s.began = time.Now()
	stopWatching := s.watch(driver)
	for over, cycle := false, 0; !over; cycle++ {
		if cycle == 1 && s.Job.LocalRank == 0 { // by now, all the node's GPUs have finished one cycle
			fmt.Fprintln(s.Log, "the load is on", s.Job.Node)
		}
		err = s.during(s.loadOnce(ctx, memory))
		var failure error
		over, failure = s.exchange(ctx, err != nil || time.Since(s.began) >= s.length)
		s.report.Node = withinNode(faultOf(s.during(failure)))
	}
	stopWatching()
	err = cmp.Or(driver.check(&diagnosis.GPUReport{}), err)
	if err != nil || s.report.Node.Failed() {
		return err // the process then exits, which frees the memory
	}
	return memory.release()
}

// watch polls the driver on its own goroutine, so that the load does not pause.
func (s *soak) watch(driver driver) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	observe := func() { s.report.Soak.Observe(time.Since(s.began), driver.read()) }
	observe()
	watching.Go(func() {
		for ticks := time.Tick(s.cycle); ; {
			select {
			case <-ticks:
				observe()
			case <-done:
				observe()
				return
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
	}
}

func (s *soak) loadOnce(ctx context.Context, memory *memoryTest) error {
	var sum, batches float64
	for began := time.Now(); batches == 0 || time.Since(began) < s.cycle; batches++ {
		tflops, err := s.tensor.batch(ctx)
		if err != nil {
			return err
		}
		sum += tflops
	}
	if err := memory.pass(ctx); err != nil {
		return err
	}
	_, back, err := s.copier.throughHost(ctx)
	if err != nil {
		return err
	}
	if back.Damaged {
		return wrongResult("a copy to the host and back was damaged")
	}
	s.note(sum / batches)
	return nil
}

// exchange loads the links between the node's GPUs, and has them agree to stop once any one is done.
func (s *soak) exchange(ctx context.Context, done bool) (over bool, err error) {
	sum, err := s.traffic.reduceAndSum(ctx, s.ranks)
	if err != nil {
		return true, err
	}
	var stop timing
	if done || sum != s.reduced {
		stop[0] = 1
	}
	if err := s.traffic.agree(ctx, s.ranks, &stop); err != nil {
		return true, err
	}
	if sum != s.reduced {
		return true, wrongResult("the same all-reduce gave rank %d another result when it was repeated", s.Job.Rank)
	}
	return stop[0] > 0, nil
}
