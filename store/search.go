package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"gorm.io/gorm"

	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/store/series"
)

// RunSearch narrows and orders a [RunFilter]. Zero fields select all, newest first.
type RunSearch struct {
	Words  string // each is part of the name, user or reason, in any case, or is the id
	Kind   spec.Kind
	Sort   string // oldest, name or longest
	Offset int
	Now    Time // where the runs that have not ended are measured to
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

func (s RunSearch) apply(query *gorm.DB) *gorm.DB {
	for word := range strings.FieldsSeq(oneLine(s.Words)) {
		id, _ := ParseRunID(word) // no run has the id 0
		query = query.Where(`(LOWER(name || ' ' || user_name || ' ' || reason) LIKE LOWER(?) ESCAPE '\' OR id = ?)`, "%"+likeEscaper.Replace(word)+"%", id)
	}
	if s.Kind != "" {
		query = query.Where("kind = ?", s.Kind)
	}
	switch s.Sort {
	case "oldest":
		query = query.Order("id")
	case "name":
		query = query.Order("LOWER(name)")
	case "longest":
		query = query.Order("COALESCE(COALESCE(ended_at, " + FormatID(int64(s.Now)) + ") - started_at, -1) DESC")
	}
	return query.Offset(s.Offset)
}

// Progress reads a run's loss, thinned to points, and its newest sweep row.
func (r Reader) Progress(run *Run, points int) (spec.Progress, error) {
	progress := spec.Progress{Run: FormatID(run.ID), Loss: []spec.Point{}}
	until, err := r.Cursor(run.ID)
	if err != nil {
		return progress, err
	}
	attempts, err := r.Metrics(MetricFilter{RunID: run.ID, Names: []string{spec.SeriesLoss}, Rank: new(WholeRun), ToStep: 1 << 53, Until: until, MaxPoints: points})
	if err != nil {
		return progress, err
	}
	for _, attempt := range attempts {
		if len(attempt.Points) > 0 {
			redone := func(p spec.Point) bool { return p.Step >= attempt.Points[0].Step }
			progress.Loss = append(slices.DeleteFunc(progress.Loss, redone), attempt.Points...)
		}
	}
	progress.Loss = series.Thin(progress.Loss, points)
	progress.Size, err = r.newestRowSize(run)
	return progress, err
}

// LineSearch selects lines of a log.
type LineSearch struct {
	Text  string // part of the line, in any case
	From  int    // the least line number
	Limit int
}

// SearchLog finds the first lines of a log that match.
func (s *Store) SearchLog(ctx context.Context, f LogFilter, search LineSearch) (spec.LogLineList, error) {
	found := lineFinder{LineSearch: search, list: spec.LogLineList{Lines: []spec.LogLine{}}}
	found.Text = strings.ToLower(search.Text)
	var sources []*lineSource // in order of their first output
	byRank := map[int]*lineSource{}
	for chunk, err := range s.Log(ctx, f) {
		if err != nil {
			return found.list, err
		}
		source := byRank[chunk.Rank]
		if source == nil {
			source = &lineSource{take: found.of(chunk.Rank)}
			sources, byRank[chunk.Rank] = append(sources, source), source
		}
		if chunk.FirstByte > source.end {
			found.list.Gap = true
			source.lines.Write([]byte{'\n'}, source.take)
		}
		source.end = chunk.FirstByte + int64(len(chunk.Data))
		if source.lines.Write(chunk.Data, source.take); found.list.More {
			return found.list, nil
		}
	}
	for _, source := range sources {
		source.lines.Flush(source.take)
	}
	return found.list, nil
}

type lineSource struct {
	lines textfile.Splitter
	end   int64
	take  func(textfile.Line)
}

type lineFinder struct {
	LineSearch
	list spec.LogLineList
}

// of gives the function that takes one rank's lines.
func (f *lineFinder) of(rank int) func(textfile.Line) {
	last := -1 // the rank's newest match in the list
	return func(line textfile.Line) {
		if line.Number < f.From || !strings.Contains(strings.ToLower(string(line.Text)), f.Text) {
			return
		}
		match := spec.LogLine{Rank: rank, Number: line.Number, Text: strings.ToValidUTF8(string(line.Text), "\uFFFD")}
		switch {
		case last >= 0 && f.list.Lines[last].Number == line.Number:
			f.list.Lines[last] = match
		case len(f.list.Lines) == f.Limit:
			f.list.More = true
		default:
			last, f.list.Lines = len(f.list.Lines), append(f.list.Lines, match)
		}
	}
}

func (r Reader) newestRowSize(run *Run) (*int64, error) {
	rows, err := all[sweepRow](r.db.Where("run_id = ?", run.ID).Order("seq DESC").Limit(1))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var row spec.SweepRow
	err = json.Unmarshal([]byte(rows[0].Data), &row)
	return &row.Size, err
}
