package bench

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/formats/nccltests"
	"ringside/rank/collective"
	"ringside/rank/collective/collectivetest"
	"ringside/rank/collective/host"
	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/wire"
)

func near(a, b spec.Float) bool { return math.Abs(float64(a-b)) <= 1e-9*math.Abs(float64(b)) }

func TestAllReduceSweepReportsRowsTableAndCheck(t *testing.T) {
	o := runRanks(t, "nodes: 2, ranks_per_node: 2, bench: {min_bytes: 8, max_bytes: 2M, factor: 8, iters: 3}").mustPass(t)
	if len(o.rows) != 7 {
		t.Fatalf("%d rows", len(o.rows))
	}
	for i, row := range o.rows {
		if size := int64(8) << (3 * i); row.Size != size || row.Count != size/4 || *row.Type != "float" || *row.RedOp != "sum" {
			t.Errorf("row %d is %s", i, nccltests.Row(row))
		}
		if got := len(row.Measurements()); got != 2 {
			t.Errorf("row %d has %d measurements, want one out of place and one in place", i, got)
		}
		for _, m := range row.Measurements() {
			if *m.Wrong != 0 || len(m.RankTimesUS) != 4 || !near(m.AlgBW, spec.Float(row.Size)/1e3/m.TimeUS) || !near(m.BusBW, 1.5*m.AlgBW) {
				t.Errorf("row %d has %+v", i, m)
			}
		}
		if !strings.Contains(o.logs[0].String(), nccltests.Row(row)) {
			t.Errorf("row %d is not in the log:\n%s", i, &o.logs[0])
		}
	}
	sweep := o.sweeps[len(o.sweeps)-1]
	sweep.Rows = o.rows
	if *sweep.Transport != "cpu" || *sweep.Network != "shm+tcp" || sweep.Library != nil || !near(*sweep.AvgBusBW, *sweep.MeanBusBW()) {
		t.Errorf("the sweep is %+v", sweep)
	}
	if d := sweep.Devices; len(d) != 4 || d[3].Node != "node-1" || d[3].Rank != 3 || d[3].PID == 0 || d[3].Name == "" {
		t.Errorf("the devices are %+v", d)
	}
	if len(o.checks) != 1 || !o.checks[0].Passed {
		t.Errorf("the checks are %+v", o.checks)
	}
}

func TestEveryCollectiveTypeOpAndRootIsRight(t *testing.T) {
	const others = 5.0 / 6
	for name, want := range map[string]struct {
		passes      int
		size, count int64 // of 1000 bytes of int8
		factor      spec.Float
	}{
		"all_reduce": {50, 1000, 1000, 2 * others}, "reduce": {300, 1000, 1000, 1}, "broadcast": {60, 1000, 1000, 1},
		"all_gather": {10, 960, 160, others}, "reduce_scatter": {50, 960, 160, others}, "alltoall": {10, 960, 160, others},
		"gather": {60, 960, 160, others}, "scatter": {60, 960, 160, others},
		"sendrecv": {10, 1000, 1000, 1}, "ring": {10, 1000, 1000, 1}, "transfer": {10, 1000, 1000, 1},
	} {
		t.Run(name, func(t *testing.T) {
			comm := "{}"
			if want.passes <= 50 {
				comm = "{count: 2, hierarchical: true}"
			}
			o := runRanks(t, "nodes: 2, ranks_per_node: 3, comm: "+comm+", bench: {collective: "+name+
				", min_bytes: 4, max_bytes: 1000, factor: 250, iters: 1, warmup: 0, dtype: all, op: all, root: -1}").mustPass(t)
			if len(o.rows) != 2*want.passes {
				t.Fatalf("%d rows, want %d", len(o.rows), 2*want.passes)
			}
			row := o.rows[1]
			if row.Size != want.size || row.Count != want.count || !near(row.InPlace.BusBW, want.factor*row.InPlace.AlgBW) {
				t.Errorf("the row is %s", nccltests.Row(row))
			}
			unchecked := slices.Contains([]string{"alltoall", "sendrecv", "ring", "transfer"}, name)
			if row.OutOfPlace.Wrong == nil || (row.InPlace.Wrong == nil) != unchecked {
				t.Errorf("the wrong columns of %s", nccltests.Row(row))
			}
		})
	}
}

func TestOneCorruptElementIsCountedAndFailsTheRun(t *testing.T) {
	for _, name := range []string{"all_reduce", "all_gather", "reduce_scatter", "reduce", "broadcast", "alltoall", "gather", "scatter", "sendrecv"} {
		t.Run(name, func(t *testing.T) {
			flip := hooks{start: func(ctx context.Context, c collective.Communicator, calls []collective.Call) error {
				err := c.Start(ctx, calls...)
				if recv := calls[0].Recv.Bytes(); calls[0].Type == device.Float32 && len(recv) > 4096 {
					recv[len(recv)-4] ^= 1
				}
				return err
			}}
			o := runRanks(t, "ranks_per_node: 3, bench: {collective: "+name+", min_bytes: 2K, max_bytes: 2M, factor: 1024, iters: 1, root: 2}", flip.on(2))
			if len(o.rows) != 2 || *o.rows[0].OutOfPlace.Wrong != 0 || *o.rows[1].OutOfPlace.Wrong != 1 {
				t.Fatalf("the table is\n%s", &o.logs[0])
			}
			for _, rank := range []int{0, 2} {
				if cause, ok := errors.AsType[*spec.Cause](o.errs[rank]); !ok || cause.Code != spec.CauseWrongResult || *cause.Rank != 2 {
					t.Errorf("rank %d returned %v", rank, o.errs[rank])
				}
			}
			if c := o.checks[0]; c.Passed || !strings.Contains(c.Detail, "on rank 2") {
				t.Errorf("the check is %+v", c)
			}
			if !strings.Contains(o.logs[0].String(), "FAILED") || !strings.Contains(o.logs[2].String(), "has the bits") {
				t.Errorf("the logs are\n%s\n%s", &o.logs[0], &o.logs[2])
			}
		})
	}
}

func TestResultThatIsNeverWrittenIsAllWrong(t *testing.T) {
	discard := hooks{start: func(ctx context.Context, c collective.Communicator, calls []collective.Call) error {
		call := calls[0]
		if call.Type == device.Int8 {
			call.Recv = device.HostBuffer(make([]byte, call.Recv.Len()))
		}
		return c.Start(ctx, call)
	}}
	o := runRanks(t, "ranks_per_node: 2, bench: {max_bytes: 999, dtype: int8, op: avg}", discard.on(1))
	if wrong := *o.rows[0].OutOfPlace.Wrong; wrong != 999 {
		t.Fatalf("%d wrong elements", wrong)
	}
}

func TestRingAndTransferCheckEveryMessageOnEveryRoute(t *testing.T) {
	for name, want := range map[string][]int{"ring": {2}, "transfer": {3, 5}} {
		var peers []int
		flip := hooks{start: func(ctx context.Context, c collective.Communicator, calls []collective.Call) error {
			err := c.Start(ctx, calls...)
			if calls[0].Kind == collective.SendRecv {
				calls[0].Recv.Bytes()[0] ^= 1
				peers = append(peers, calls[0].To)
			}
			return err
		}}
		o := runRanks(t, "nodes: 3, ranks_per_node: 2, bench: {collective: "+name+", max_bytes: 512, iters: 32}", flip.on(1))
		slices.Sort(peers)
		peers = slices.Compact(peers)
		if *o.rows[0].OutOfPlace.Wrong != 32 || !slices.Equal(peers, want) {
			t.Errorf("%s: %d wrong, with rank 1 sending to %v", name, *o.rows[0].OutOfPlace.Wrong, peers)
		}
	}
}

func TestTimedLoopQueuesGroupsAtRotatingOffsetsAndWaitsOnce(t *testing.T) {
	var queued [][]collective.Call
	var timed [][][]collective.Call
	watch := hooks{
		start: func(ctx context.Context, c collective.Communicator, calls []collective.Call) error {
			queued = append(queued, slices.Clone(calls))
			return c.Start(ctx, calls...)
		},
		wait: func() {
			if len(queued) > 1 {
				timed = append(timed, queued)
			}
			queued = nil
		},
	}
	o := runRanks(t, "ranks_per_node: 2, bench: {min_bytes: 64, max_bytes: 256, factor: 4, iters: 5, agg_iters: 2, cycles: 3, check: false}", watch.on(0)).mustPass(t)
	if len(o.rows) != 6 || len(timed) != 12 || len(o.checks) != 0 || o.rows[0].InPlace.Wrong != nil {
		t.Fatalf("%d rows, %d timed loops and %d checks", len(o.rows), len(timed), len(o.checks))
	}
	for half, loop := range timed[:2] {
		places := map[device.Buffer]bool{}
		for _, call := range slices.Concat(loop...) {
			places[call.Recv] = true
			if inPlace := call.Send == call.Recv; inPlace != (half == 1) {
				t.Errorf("half %d: in place is %v", half, inPlace)
			}
		}
		if len(loop) != 5 || len(loop[0]) != 2 || len(places) != 4 {
			t.Errorf("half %d: %d groups of %d, at %d offsets", half, len(loop), len(loop[0]), len(places))
		}
	}
}

func TestRepeatsTimeEachSizeAgainAndTheTableSaysSo(t *testing.T) {
	queued, loops := 0, 0
	watch := hooks{
		start: func(ctx context.Context, c collective.Communicator, calls []collective.Call) error {
			queued++
			return c.Start(ctx, calls...)
		},
		wait: func() {
			if queued == 5 {
				loops++
			}
			queued = 0
		},
	}
	o := runRanks(t, "ranks_per_node: 2, bench: {min_bytes: 64, max_bytes: 64, iters: 5, repeats: 3}", watch.on(0)).mustPass(t)
	if len(o.rows) != 1 || loops != 6 {
		t.Errorf("got %d rows from %d timed loops, want 1 from 3 in place and 3 out of place", len(o.rows), loops)
	}
	if log := o.logs[0].String(); !strings.Contains(log, "median of 3 timings") {
		t.Errorf("the table does not say that it shows medians:\n%s", log)
	}
}

func TestOneStallDoesNotMoveTheTimeOfRepeats(t *testing.T) {
	timings := []time.Duration{10, 4000, 30}
	got, err := medianTime(len(timings), func() (time.Duration, error) {
		next := timings[0]
		timings = timings[1:]
		return next, nil
	})
	if got != 30 || err != nil {
		t.Errorf("the time is %v, with the error %v, want the median of 30ns", got, err)
	}
}

func TestTimedLoopAllocatesNothing(t *testing.T) {
	s := parseSpec(t, "nodes: 2, ranks_per_node: 2, comm: {count: 2, hierarchical: true}, bench: {agg_iters: 2}")
	const runs = 20
	const nodes = "aabb"
	var rv collectivetest.Rendezvous
	errs := collectivetest.Each(4, func(rank int) (err error) {
		dev := cpu.New()
		defer dev.Close()
		transport := host.New(&rv, nodes[rank:rank+1], "")
		r := &runner{Session: &session.Session{Job: &wire.Job{Spec: s, Rank: rank}, Device: dev, Transport: transport}, settings: s.Bench, rank: rank, ranks: 4}
		if err := r.allocate(32 << 10); err != nil {
			return err
		}
		r.world, err = r.World(t.Context())
		if err != nil {
			return err
		}
		defer r.world.Close()
		loop := func() {
			for kind := range collective.SendRecv + 1 {
				for _, size := range []int64{64, 32 << 10} {
					if e := r.issue(t.Context(), r.caseOf(variant{kind: kind, dtype: device.Float32}, size), true, 1, r.calls); e != nil {
						err = e
					}
				}
			}
		}
		loop() // makes the links
		if rank > 0 {
			for range 1 + runs {
				loop()
			}
		} else if allocations := testing.AllocsPerRun(runs, loop); allocations > 0 { // of the whole process, so of every rank
			t.Errorf("%v allocations in a loop", allocations)
		}
		// Closing allocates, so it waits for the count.
		r.exchange.world = r.world
		return errors.Join(err, r.exchange.barrier(t.Context()))
	})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAverageChoosesAmongTheRanksTimes(t *testing.T) {
	for average, want := range []spec.Float{4, 5, 1, 10} {
		if m := measurement(rowCase{ranks: 3}, []float64{4, 1, 10}, average); m.TimeUS != want {
			t.Errorf("average %d shows %v, want %v", average, m.TimeUS, want)
		}
	}
}

func TestSizeThatCannotFitIsACauseBeforeAnyRendezvous(t *testing.T) {
	o := runRanks(t, "ranks_per_node: 64, bench: {max_bytes: 1T, min_bytes: 1T}", func(s *session.Session) { s.Transport = nil })
	cause, ok := errors.AsType[*spec.Cause](o.errs[0])
	if !ok || cause.Code != spec.CauseHostOOM || !strings.Contains(cause.Evidence, "1T") || !strings.Contains(cause.Advice, "max_bytes") {
		t.Fatal(o.errs[0])
	}
}

func TestEventsOfTheLargestRunsStillFit(t *testing.T) {
	for ranks, halvesWithTimes := range map[int]int{16384: 2, 100000: 1} {
		var events bytes.Buffer
		r := &runner{Session: &session.Session{Events: &events, Log: io.Discard, Transport: host.New(nil, "", "")}}
		r.report.sweep.Devices = slices.Repeat([]spec.SweepDevice{{Node: "ip-10-0-0-1.internal", Name: "NVIDIA H100 80GB HBM3"}}, ranks)
		half := func() *spec.Measurement {
			return measurement(rowCase{ranks: ranks}, slices.Repeat([]float64{1234.56789}, ranks), 1)
		}
		if err := errors.Join(r.emitSweep(), r.reportRow(spec.SweepRow{OutOfPlace: half(), InPlace: half()})); err != nil {
			t.Fatal(err)
		}
		var o outcome
		o.read(t, events.Bytes())
		if times := len(o.rows[0].OutOfPlace.RankTimesUS) + len(o.rows[0].InPlace.RankTimesUS); times != halvesWithTimes*ranks || len(o.sweeps[0].Devices) < 4096 {
			t.Errorf("%d ranks: %d times and %d devices", ranks, times, len(o.sweeps[0].Devices))
		}
	}
}
