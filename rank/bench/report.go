package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"ringside/formats/nccltests"
	"ringside/rank/collective"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/wire"
)

const checkName = "no wrong elements"

// report is what a sweep has found so far. Rank 0 knows about every rank, and the
// others about themselves.
type report struct {
	sweep spec.Sweep
	wrong map[int]int64 // wrong elements, by rank
	cause *spec.Cause   // describes the first wrong element
}

func (r *report) noteWrong(c rowCase, inPlace bool, rank int, elements int64) {
	if elements == 0 {
		return
	}
	if r.cause == nil {
		r.wrong = map[int]int64{}
		r.cause = &spec.Cause{
			Code:     spec.CauseWrongResult,
			Rank:     &rank,
			Evidence: fmt.Sprintf("rank %d held %s after %s", rank, wrongElements(elements), c.describe(inPlace)),
			Advice: "Data was damaged in memory or on its way. Read that rank's log for the bits, and run again on fewer " +
				"nodes to find the one at fault: a reduction spreads one rank's damage to the others.",
		}
	}
	r.wrong[rank] += elements
}

func wrongElements(n int64) string { return spec.Count(int(n), "wrong element") }

func (c rowCase) describe(inPlace bool) string {
	text := fmt.Sprintf("%v of %d bytes of %v", c.kind, c.bytes(), c.dtype)
	if c.kind.Reduces() {
		text += fmt.Sprintf(" with %v", c.op)
	}
	if inPlace {
		return text + ", in place"
	}
	return text + ", out of place"
}

// begin finds out where every rank runs, and reports the sweep's heading.
func (r *runner) begin(ctx context.Context) error {
	info := r.Device.Info()
	record := make([]byte, maxRecordBytes)
	copy(record, strings.Join([]string{strconv.Itoa(os.Getpid()), strconv.Itoa(info.Index), info.BusID, info.Name, r.Job.Node}, "\x00"))
	records, err := r.exchange.gather(ctx, record)
	if err != nil || r.rank != 0 {
		return err
	}
	r.report.sweep = spec.Sweep{Collective: new(string(r.settings.Collective)), Ranks: &r.ranks}
	for rank, record := range records {
		var fields [5]string
		copy(fields[:], strings.Split(string(record), "\x00"))
		d := spec.SweepDevice{Rank: rank, BusID: fields[2], Name: fields[3], Node: fields[4]}
		// Ignore parse errors. If the fabric corrupted the record, the sweep's check will report it.
		d.PID, _ = strconv.Atoi(fields[0])
		d.Device, _ = strconv.Atoi(fields[1])
		r.report.sweep.Devices = append(r.report.sweep.Devices, d)
	}
	if err := r.emitSweep(); err != nil {
		return err
	}
	r.print(nccltests.Header(r.report.sweep, r.settings))
	return nil
}

// emitSweep reports the sweep's heading, with as many devices as fit in an event.
func (r *runner) emitSweep() error {
	sweep, fabric := &r.report.sweep, r.Transport.Fabric()
	sweep.Transport = known(fabric.Transport)
	sweep.Library = known(fabric.Library)
	sweep.Network = known(fabric.Network)
	sweep.GPUDirect = fabric.GPUDirect
	sweep.AvgBusBW = sweep.MeanBusBW()
	heading := *sweep
	heading.Rows = nil
	for {
		err := r.Emit(wire.Event{Sweep: &heading})
		if !errors.Is(err, session.ErrEventTooLarge) || len(heading.Devices) == 0 {
			return err
		}
		heading.Devices = heading.Devices[:len(heading.Devices)*3/4]
	}
}

func known(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (r *runner) reportRow(row spec.SweepRow) error {
	if r.rank != 0 {
		return nil
	}
	r.print(nccltests.Row(row))
	// If the event is too large, drop the per-rank times: out of place first, then in place.
	err := r.Emit(wire.Event{Row: &row})
	for _, m := range row.Measurements() {
		m.RankTimesUS = nil // the footer doesn't need them either
		if errors.Is(err, session.ErrEventTooLarge) {
			err = r.Emit(wire.Event{Row: &row})
		}
	}
	r.report.sweep.Rows = append(r.report.sweep.Rows, row)
	return err
}

// end reports the verdict, and returns the cause if this rank knows of a wrong element.
func (r *runner) end(ctx context.Context) error {
	if r.rank == 0 {
		r.print(nccltests.Footer(r.report.sweep))
		if err := r.emitSweep(); err != nil {
			return err
		}
		if *r.settings.Check {
			if err := r.Emit(wire.Event{Check: r.report.check()}); err != nil {
				return err
			}
		}
	}
	// A failing rank ends the attempt, so no rank may fail before rank 0 has reported.
	err := r.exchange.barrier(ctx)
	if r.report.cause != nil {
		return r.report.cause
	}
	return err
}

func (r *report) check() *spec.Check {
	if r.cause != nil {
		var total int64
		for _, elements := range r.wrong {
			total += elements
		}
		ranks := collective.NameRanks(slices.Sorted(maps.Keys(r.wrong)))
		return &spec.Check{Name: checkName, Detail: fmt.Sprintf("%s on %s; first, %s", wrongElements(total), ranks, r.cause.Evidence)}
	}
	if !slices.ContainsFunc(r.sweep.Rows, func(row spec.SweepRow) bool { return row.Size > 0 }) {
		return &spec.Check{Name: checkName, Passed: true, Detail: "every size rounds down to 0 bytes, so no data moved"}
	}
	return &spec.Check{Name: checkName, Passed: true, Detail: "every checked element was right"}
}

// print writes to the log. The events carry the results, so a failure loses nothing.
func (r *runner) print(text string) { _, _ = io.WriteString(r.Log, text) }
