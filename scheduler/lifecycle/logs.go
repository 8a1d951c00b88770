package lifecycle

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"ringside/formats/nccltests"
	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// Logs may lie in an object store that is slow or down.
const (
	// linePatience is how long a verdict looks for the number of a line.
	linePatience = 5 * time.Second
	// quotePatience is how long a verdict waits for a line that it only quotes. Then it goes without.
	quotePatience = time.Minute
	// tablePatience is how long it waits for a run's results. Then the attempt fails.
	tablePatience = time.Hour
)

// waited is the time since the attempt's last node was done.
func (j *judgement) waited() time.Duration {
	return j.manager.Clock.Now().Sub(j.attempt.DoneAt.Time())
}

// quoteLastLine adds the last line of the rank that a cause names.
func (j *judgement) quoteLastLine(ctx context.Context, cause *spec.Cause) error {
	const enough = 4 << 10
	ctx, cancel := context.WithTimeout(ctx, quotePatience)
	defer cancel()
	tail, err := j.logTail(ctx, *cause.Rank, enough)
	if err != nil && j.waited() < quotePatience {
		return fmt.Errorf("%w: %w", errLogAway, err)
	}
	line := textfile.LastLine(tail)
	switch {
	case err != nil:
		cause.Evidence += "; its log could not be read"
	case line == "":
	case j.run.Spec.HasLauncher() && cause.WorldRank != nil && j.process(*cause.Rank).Task().WorldRank() == nil: // the line may be another rank's
		cause.Evidence += "; its launcher's last line: " + line
	default:
		cause.Evidence += "; its last line: " + line
	}
	return nil
}

// findReportedLine gives a built-in rank's cause the line in which that rank printed it.
// The cause stands without one, so a log that cannot be read is no error.
func (j *judgement) findReportedLine(ctx context.Context, cause *spec.Cause) {
	if cause.Rank == nil || cause.Line != 0 {
		return
	}
	reported := j.process(*cause.Rank).Reported
	if reported == nil || reported.Code != cause.Code {
		return
	}
	text, _, _ := strings.Cut(strings.TrimSpace(reported.Evidence), "\n")
	if text == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, linePatience)
	defer cancel()
	filter := store.LogFilter{RunID: j.run.ID, Attempt: j.attempt.Number, Rank: cause.Rank, Until: math.MaxInt64}
	found, err := j.manager.Store.SearchLog(ctx, filter, store.LineSearch{Text: text, Limit: 1})
	if err == nil && len(found.Lines) > 0 {
		cause.Line = found.Lines[0].Number
	}
}

// readPrintedSweeps reads the tables of a command that ran nccl-tests to its end, unless they are stored already.
func (j *judgement) readPrintedSweeps(ctx context.Context) ([]spec.Sweep, error) {
	// One process prints a benchmark's table. Where more do, a few of them show what went wrong.
	const mostLogs = 16
	var printers []int
	for rank, reading := range j.readings {
		if reading != nil && reading.Table {
			printers = append(printers, rank)
		}
	}
	stopped := j.attempt.Outcome != "" && !j.stoppedTooLate()
	if len(printers) == 0 || stopped {
		return nil, nil
	}
	stored, err := store.Get(ctx, j.manager.Store, func(r store.Reader) ([]spec.Sweep, error) { return r.CurrentSweeps(j.run) })
	if err != nil || len(stored) > 0 {
		return nil, err
	}
	var byProcess [][]spec.Sweep
	entries := 0
	for _, rank := range printers[:min(len(printers), mostLogs)] {
		sweeps, err := j.readTables(ctx, rank)
		if err != nil {
			return nil, err
		}
		byProcess = append(byProcess, sweeps)
		for _, sweep := range sweeps {
			entries += 1 + len(sweep.Rows) + len(sweep.Devices)
		}
		if entries >= nccltests.MaxSweeps && len(byProcess) > 1 {
			break
		}
	}
	return verdict.PrintedSweeps(byProcess, len(printers)-len(byProcess), verdict.LayoutOf(&j.run.Spec)), nil
}

func (j *judgement) readTables(ctx context.Context, rank int) ([]spec.Sweep, error) {
	const enough = 8 << 20
	tail, err := j.logTail(ctx, rank, enough)
	if err != nil && j.waited() < tablePatience {
		return nil, fmt.Errorf("%w: %w", errLogAway, err)
	}
	if err != nil {
		// Only the text is kept, since a wrapped network error would count as one that may pass.
		return nil, fmt.Errorf("rank %d's log could not be read for %v: %s", rank, tablePatience, err.Error())
	}
	sweeps, _, _ := nccltests.Read(bytes.NewReader(tail)) // output that is not text has no tables
	return sweeps, nil
}

func (j *judgement) logTail(ctx context.Context, rank, size int) ([]byte, error) {
	filter := store.LogFilter{RunID: j.run.ID, Attempt: j.attempt.Number, Rank: &rank, Until: math.MaxInt64}
	chunks, _, err := j.manager.Store.LogTail(ctx, filter, size)
	if err != nil {
		return nil, err
	}
	var tail []byte
	for _, chunk := range chunks {
		tail = append(tail, chunk.Data...)
	}
	return tail, nil
}
