package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"ringside/rank/collective"
	"ringside/spec"
	"ringside/verdict"
)

// warmUp establishes connections and registers buffers before anything is timed.
func (r *runner) warmUp(ctx context.Context, cases ...rowCase) error {
	for _, c := range cases {
		if err := r.issue(ctx, c, false, *r.settings.Warmup, r.calls[:1]); err != nil {
			return err
		}
	}
	return nil
}

// issue queues iters groups of operations, and then waits once. It allocates nothing.
func (r *runner) issue(ctx context.Context, c rowCase, inPlace bool, iters int, group []collective.Call) error {
	for iter := range iters {
		for i := range group {
			group[i] = r.call(c, inPlace, iter*len(group)+i)
		}
		if err := r.world.Start(ctx, group...); err != nil {
			return err
		}
	}
	return r.world.Wait(ctx)
}

// row measures one size out of place and in place, and reports it.
func (r *runner) row(ctx context.Context, c rowCase) error {
	outOfPlace, err := r.measure(ctx, c, false)
	if err != nil {
		return err
	}
	inPlace, err := r.measure(ctx, c, true)
	if err != nil {
		return err
	}
	row := spec.SweepRow{
		Size: int64(c.bytes()), Count: int64(c.count), Type: new(c.dtype.String()), RedOp: new("none"), Root: new(-1),
		OutOfPlace: outOfPlace, InPlace: inPlace,
	}
	if c.kind.Reduces() {
		row.RedOp = new(c.op.String())
	}
	if c.kind.Rooted() {
		row.Root = new(c.root)
	}
	return r.reportRow(row)
}

func (r *runner) measure(ctx context.Context, c rowCase, inPlace bool) (*spec.Measurement, error) {
	elapsed, err := medianTime(r.settings.Repeats, func() (time.Duration, error) { return r.clock(ctx, c, inPlace) })
	if err != nil {
		return nil, err
	}
	checked := *r.settings.Check && c.checkable(inPlace)
	var wrong int64
	if checked {
		wrong, err = r.check(ctx, c, inPlace)
		if err != nil {
			return nil, err
		}
		r.report.noteWrong(c, inPlace, r.rank, wrong)
	}

	record := binary.LittleEndian.AppendUint64(nil, uint64(elapsed))
	records, err := r.exchange.gather(ctx, binary.LittleEndian.AppendUint64(record, uint64(wrong)))
	if err != nil {
		return nil, err
	}
	operations := float64(r.settings.Iters) * float64(r.settings.AggIters)
	times, total := make([]float64, r.ranks), int64(0)
	for rank, record := range records {
		times[rank] = float64(binary.LittleEndian.Uint64(record)) / 1e3 / operations
		theirs := int64(binary.LittleEndian.Uint64(record[8:]))
		total += theirs
		if r.rank == 0 && rank != 0 {
			r.report.noteWrong(c, inPlace, rank, theirs)
		}
	}
	m := measurement(c, times, *r.settings.Average)
	if checked {
		m.Wrong = &total
	}
	return m, nil
}

// medianTime is the median of bench.repeats timings. A small size is timed in less than one of
// the kernel's time slices, so a rank that loses its core once spoils a mean but not a median.
func medianTime(repeats int, clock func() (time.Duration, error)) (time.Duration, error) {
	times := make([]float64, max(repeats, 1))
	for i := range times {
		elapsed, err := clock()
		if err != nil {
			return 0, err
		}
		times[i] = float64(elapsed)
	}
	return time.Duration(verdict.Median(times)), nil
}

// clock returns this rank's time for all iterations of a row, in place or out of place.
func (r *runner) clock(ctx context.Context, c rowCase, inPlace bool) (time.Duration, error) {
	if err := r.issue(ctx, c, inPlace, r.routes(), r.calls[:1]); err != nil {
		return 0, err
	}
	if err := r.exchange.barrier(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	err := r.issue(ctx, c, inPlace, r.settings.Iters, r.calls)
	return time.Since(start), err
}

// routes is how many operations it takes to use every connection of the timed loop:
// one for each copy of the communicator and each node that a transfer visits.
func (r *runner) routes() int {
	routes := r.Job.Spec.Comm.Count
	if r.settings.Collective == spec.Transfer {
		routes *= max(1, min(r.Job.Spec.Nodes-1, r.settings.Iters*r.settings.AggIters))
	}
	return routes
}

// check runs the operation on known inputs, and counts this rank's wrong elements.
func (r *runner) check(ctx context.Context, c rowCase, inPlace bool) (wrong int64, err error) {
	turns := r.routes() // any route may be the faulty one
	if r.settings.Collective == spec.Ring || r.settings.Collective == spec.Transfer {
		turns = max(turns, r.settings.Iters) // these check every message
	}
	for turn := range turns {
		call := r.call(c, inPlace, turn)
		r.checker.prepare(&call, r.rank, r.ranks)
		if err := collective.Perform(ctx, r.world, call); err != nil {
			return 0, err
		}
		found, err := r.checker.verify(ctx)
		if err != nil {
			return 0, err
		}
		if found.count > 0 && wrong == 0 {
			fmt.Fprintf(r.Log, "# Wrong result on rank %d in %s: %s\n", r.rank, c.describe(inPlace), found.first)
		}
		wrong += found.count
	}
	return wrong, nil
}

// measurement combines the ranks' microseconds per operation, as bench.average says.
func measurement(c rowCase, times []float64, average int) *spec.Measurement {
	m := &spec.Measurement{RankTimesUS: make([]spec.Float, len(times))}
	var sum float64
	for rank, t := range times {
		sum += t
		m.RankTimesUS[rank] = spec.Float(math.Round(t*1e3) / 1e3) // whole nanoseconds keep the event short
	}
	shown := [...]float64{times[0], sum / float64(len(times)), slices.Min(times), slices.Max(times)}[average]
	m.TimeUS = spec.Float(shown)
	if shown > 0 {
		m.AlgBW = spec.Float(float64(c.bytes()) / 1e3 / shown)
		m.BusBW = m.AlgBW * spec.Float(c.busFactor())
	}
	return m
}
