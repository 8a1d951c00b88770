package train

import (
	"fmt"
	"sync"
	"time"

	"ringside/rank/session"
	"ringside/spec"
	"ringside/wire"
)

const (
	emitEvery     = 50 * time.Millisecond
	progressEvery = 2 * time.Second
	// maxRecords bounds the queue, and keeps an event under [wire.MaxEventBytes].
	// Training waits if more steps than this finish within one emitEvery.
	maxRecords = 2048
)

// record is what one step reports.
type record struct {
	step                          int
	loss, gradNorm, lr, nonfinite float64
	lossScale, referenceLoss      float64
	skipped, stateBytes           int
	took, waited                  time.Duration
	ended                         time.Time
}

// reporter turns records into events and progress lines. It has its own
// goroutine, so a slow or hung step does not delay earlier points.
type reporter struct {
	session     *session.Session
	steps, rows int // in the run, and in a global batch

	records chan record
	stop    func()
	done    chan struct{}
	err     error // the first failure to emit; read it after done

	printed time.Time
}

func startReporter(e *engine) *reporter {
	stopped := make(chan struct{})
	r := &reporter{
		session: e.Session, steps: e.spec.Steps, rows: e.globalBatch(),
		records: make(chan record, maxRecords), stop: sync.OnceFunc(func() { close(stopped) }), done: make(chan struct{}),
	}
	go func() {
		defer close(r.done)
		ticker := time.NewTicker(emitEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				r.flush()
			case <-stopped:
				r.flush()
				return
			}
		}
	}()
	return r
}

func (r *reporter) add(rec record) {
	rec.ended = time.Now()
	r.records <- rec
}

// close returns once every record has been emitted. It may be called again, but add may not.
func (r *reporter) close() error {
	r.stop()
	<-r.done
	return r.err
}

func (r *reporter) flush() {
	batch := make([]record, len(r.records))
	if len(batch) == 0 {
		return
	}
	for i := range batch {
		batch[i] = <-r.records
	}
	if err := r.session.Emit(wire.Event{Series: r.series(batch), Ends: r.ends(batch)}); r.err == nil {
		r.err = err
	}
	if r.session.Job.Rank != 0 {
		return
	}
	for _, rec := range batch {
		if rec.step == r.steps || time.Since(r.printed) >= progressEvery {
			r.printed = time.Now()
			fmt.Fprintf(r.session.Log, "step %d/%d  loss %.4f  grad_norm %.4g  %.0f samples/s\n",
				rec.step, r.steps, rec.loss, rec.gradNorm, r.samplesPerSecond(rec))
		}
	}
}

func (r *reporter) samplesPerSecond(rec record) float64 {
	return float64(r.rows) / max(rec.took, time.Nanosecond).Seconds()
}

// ends is nil on all ranks but the first.
func (r *reporter) ends(batch []record) []wire.StepEnd {
	if r.session.Job.Rank != 0 {
		return nil
	}
	ends := make([]wire.StepEnd, len(batch))
	for i, rec := range batch {
		ends[i] = wire.StepEnd{Step: int64(rec.step), At: wire.MomentOf(rec.ended)}
	}
	return ends
}

func (r *reporter) series(batch []record) []spec.Series {
	var all []spec.Series
	add := func(name string, rank *int, value func(record) float64) {
		points := make([]spec.Point, len(batch))
		for i, rec := range batch {
			points[i] = spec.Point{Step: int64(rec.step), Value: spec.Float(value(rec))}
		}
		all = append(all, spec.Series{Name: name, Rank: rank, Points: points})
	}
	job := r.session.Job
	if job.Rank == 0 {
		add(spec.SeriesLoss, nil, func(rec record) float64 { return rec.loss })
		add(spec.SeriesGradNorm, nil, func(rec record) float64 { return rec.gradNorm })
		add(spec.SeriesLR, nil, func(rec record) float64 { return rec.lr })
		add(spec.SeriesNonfiniteGrads, nil, func(rec record) float64 { return rec.nonfinite })
		add(spec.SeriesLossScale, nil, func(rec record) float64 { return rec.lossScale })
		add(spec.SeriesSkippedSteps, nil, func(rec record) float64 { return float64(rec.skipped) })
		add(spec.SeriesSamplesPerSecond, nil, r.samplesPerSecond)
	}
	if job.Rank == 0 && job.Spec.Kind == spec.KindParity {
		add(spec.SeriesReferenceLoss, nil, func(rec record) float64 { return rec.referenceLoss })
	}
	add(spec.SeriesStepTime, &job.Rank, func(rec record) float64 { return rec.took.Seconds() })
	add(spec.SeriesCommWait, &job.Rank, func(rec record) float64 { return rec.waited.Seconds() })
	add(spec.SeriesStateBytes, &job.Rank, func(rec record) float64 { return float64(rec.stateBytes) })
	return all
}
