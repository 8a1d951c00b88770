package store

import (
	"database/sql"

	"ringside/verdict/goodput"
	"ringside/wire"
)

// StepTracks finds, by attempt, the track that has timed the steps of one of a whole run's series.
// An attempt whose steps were not timed has no entry.
func (r Reader) StepTracks(runID int64, name string) (map[int]*goodput.Track, error) {
	tracks := map[int]*goodput.Track{}
	var row seriesRow
	var steps sql.RawBytes
	query := r.db.Raw(`SELECT s.attempt, s.probe, s.origin, t.data FROM series s
		JOIN attempts a ON a.run_id = s.run_id AND a.number = s.attempt
		JOIN step_times t ON t.attempt_id = a.id
		WHERE s.run_id = ? AND s.rank = ? AND s.name = ?`, runID, WholeRun, name)
	err := each(query, []any{&row.Attempt, &row.Probe, &row.Origin, &steps}, func() error {
		source := wire.StepSource{Probe: true}
		if !row.Probe {
			source = wire.StepSourceOf(name, decodeOrigin(row.Origin))
		}
		known := unpackSteps(steps)
		if track := known.Nearest(source); track != nil {
			tracks[row.Attempt] = track
		}
		return nil
	})
	return tracks, err
}
