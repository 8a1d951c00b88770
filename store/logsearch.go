package store

import (
	"context"
	"strings"

	"ringside/formats/textfile"
	"ringside/spec"
)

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
