package store

import (
	"database/sql"

	"ringside/spec"
	"ringside/store/series"
)

// A group may have 10,000 runs of 10,000 series each, so the search for their names is bounded.
const (
	maxSearchedSeries = 250_000
	maxGroupNames     = 10_000
)

// GroupSeriesNames lists the names of the whole-run series in a group, sorted.
func (r Reader) GroupSeriesNames(groupID int64) (names []string, err error) {
	runs := r.runs().Select("id").Where("group_id = ?", groupID)
	err = r.db.Raw("SELECT DISTINCT name FROM (SELECT name FROM series WHERE run_id IN (?) AND rank = ? LIMIT ?) searched ORDER BY name LIMIT ?",
		runs, WholeRun, maxSearchedSeries, maxGroupNames).Scan(&names).Error
	return names, err
}

// ResultFilter selects some of a group's runs, and some of their series.
type ResultFilter struct {
	GroupID int64
	After   int64 // only run ids above this
	Limit   int
	Names   []string
}

// lastOutlines selects the outline of the block with each series' last step. That is the newest block, unless points were posted, in any order.
const lastOutlines = `SELECT s.run_id, s.name, b.summary FROM series s JOIN series_blocks b ON b.id = CASE WHEN s.origin LIKE @posted
		THEN (SELECT id FROM series_blocks WHERE series_id = s.id ORDER BY max_step DESC, id DESC LIMIT 1)
		ELSE (SELECT MAX(id) FROM series_blocks WHERE series_id = s.id) END
	WHERE s.run_id IN (SELECT id FROM runs WHERE group_id = @group AND id > @after AND id <= @last) AND s.rank = @rank AND s.name IN @names
	ORDER BY s.attempt`

// GroupResults lists a group's runs in the order of its file, each with the last values of its series.
func (r Reader) GroupResults(f ResultFilter) ([]spec.RunResults, error) {
	runs, err := all[Run](r.runs().Select("id, name, state, parameters").Where("group_id = ? AND id > ?", f.GroupID, f.After).Order("id").Limit(f.Limit))
	if err != nil {
		return nil, err
	}
	results := make([]spec.RunResults, len(runs))
	if len(runs) == 0 {
		return results, nil
	}
	values, err := r.lastValues(f, runs[len(runs)-1].ID)
	if err != nil {
		return nil, err
	}
	for i := range runs {
		run := &runs[i]
		results[i] = spec.RunResults{ID: FormatID(run.ID), Name: run.Name, State: run.State, Parameters: run.Parameters, Values: values[run.ID]}
	}
	return results, nil
}

// lastValues reads the values by run id and name, up to the run lastID.
func (r Reader) lastValues(f ResultFilter, lastID int64) (map[int64]map[string]spec.Float, error) {
	if len(f.Names) == 0 {
		return nil, nil
	}
	query := r.db.Raw(lastOutlines, map[string]any{
		"posted": `%"` + spec.SourcePosted + `"%`, "group": f.GroupID, "after": f.After, "last": lastID, "rank": WholeRun, "names": oneLineEach(f.Names),
	})
	values := map[int64]map[string]spec.Float{}
	var (
		runID int64
		name  string
		data  sql.RawBytes
	)
	err := each(query, []any{&runID, &name, &data}, func() error {
		outline, err := series.Decode(data)
		if err != nil {
			return err
		}
		if values[runID] == nil {
			values[runID] = map[string]spec.Float{}
		}
		// An outline is in step order, and later attempts come later, so the last assignment stands.
		for _, batch := range outline {
			for _, point := range batch.Points {
				values[runID][name] = point.Value
			}
		}
		return nil
	})
	return values, err
}
