package store

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"ringside/formats/textfile"
	"ringside/spec"
)

// reportEveryBytes is how much output a search reads between two reports of its progress.
const reportEveryBytes = 1 << 20

// LineSearch selects lines of a log.
type LineSearch struct {
	Text  string // part of the line, in any case
	From  int    // the least line number
	Limit int
	// Report, if set, is told how far the search has come, and last of all its result. An error stops the search.
	Report func(spec.LogSearch) error
}

// SearchLog finds the first lines of a log that match. It stops when ctx ends.
func (s *Store) SearchLog(ctx context.Context, f LogFilter, search LineSearch) (spec.LogLineList, error) {
	finder := newLineFinder(search)
	var firstSeq int64
	for chunk, err := range s.Log(ctx, f) {
		if err != nil {
			return spec.LogLineList{}, err
		}
		if err := ctx.Err(); err != nil {
			return spec.LogLineList{}, err
		}
		if firstSeq == 0 {
			firstSeq = chunk.Seq
		}
		finder.read(chunk)
		if finder.found.More {
			break
		}
		if finder.searched-finder.reportedAt >= reportEveryBytes {
			fraction := float64(chunk.Seq-firstSeq) / float64(f.Until-firstSeq+1)
			if err := finder.report(spec.LogSearch{Fraction: fraction}); err != nil {
				return spec.LogLineList{}, err
			}
		}
	}
	if !finder.found.More {
		finder.flush()
	}
	return finder.found, finder.report(spec.LogSearch{Fraction: 1, Done: true})
}

// lineFinder is the state of one search.
type lineFinder struct {
	LineSearch
	fold   func(string) string
	found  spec.LogLineList
	ranks  []*rankLines // in order of their first output
	byRank map[int]*rankLines

	searched, reportedAt int64 // in bytes
	changed              bool  // whether found has changed since the last report
}

// rankLines is how far one rank's output has been searched.
type rankLines struct {
	rank      int
	splitter  textfile.Splitter
	next      int64 // the offset that follows the last chunk
	lastMatch int   // the index of the rank's newest match, or -1
}

func newLineFinder(search LineSearch) *lineFinder {
	fold := foldCase
	if utf8.RuneCountInString(search.Text) == len(search.Text) {
		fold = strings.ToLower // It is faster, and enough to find ASCII.
	}
	search.Text = fold(search.Text)
	return &lineFinder{LineSearch: search, fold: fold, found: spec.LogLineList{Lines: []spec.LogLine{}}, byRank: map[int]*rankLines{}}
}

func (f *lineFinder) read(chunk LogChunk) {
	rank := f.byRank[chunk.Rank]
	if rank == nil {
		rank = &rankLines{rank: chunk.Rank, lastMatch: -1}
		f.ranks = append(f.ranks, rank)
		f.byRank[chunk.Rank] = rank
	}
	match := func(line textfile.Line) { f.match(rank, line) }
	if chunk.FirstByte > rank.next {
		f.found.Gap = true
		rank.splitter.Write([]byte{'\n'}, match)
	}
	rank.splitter.Write(chunk.Data, match)
	rank.next = chunk.FirstByte + int64(len(chunk.Data))
	f.searched += int64(len(chunk.Data))
}

// flush searches the lines that the ranks left open.
func (f *lineFinder) flush() {
	for _, rank := range f.ranks {
		rank.splitter.Flush(func(line textfile.Line) { f.match(rank, line) })
	}
}

func (f *lineFinder) match(rank *rankLines, line textfile.Line) {
	if line.Number < f.From || !strings.Contains(f.fold(string(line.Text)), f.Text) {
		return
	}
	f.changed = true
	match := spec.LogLine{Rank: rank.rank, Number: line.Number, Text: strings.ToValidUTF8(string(line.Text), "\uFFFD")}
	switch {
	case rank.lastMatch >= 0 && f.found.Lines[rank.lastMatch].Number == line.Number: // the line was redrawn
		f.found.Lines[rank.lastMatch] = match
	case len(f.found.Lines) == f.Limit:
		f.found.More = true
	default:
		rank.lastMatch = len(f.found.Lines)
		f.found.Lines = append(f.found.Lines, match)
	}
}

func (f *lineFinder) report(progress spec.LogSearch) error {
	if f.Report == nil {
		return nil
	}
	progress.SearchedBytes = f.searched
	if f.changed || progress.Done {
		found := f.found
		found.Lines = slices.Clone(found.Lines)
		progress.Found = &found
	}
	f.changed = false
	f.reportedAt = f.searched
	return f.Report(progress)
}
