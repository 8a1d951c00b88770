package nccltests

import (
	"cmp"
	"slices"

	"ringside/spec"
)

// Built without MPI, nccl-tests takes itself for the whole job in each process that a launcher starts.
// Each such copy lists a rank 0 of its own, and prints a table of its own.

// process identifies a process in a list of devices.
type process struct {
	node string
	pid  int
}

// addLeaders adds the processes that a table lists as rank 0.
func (t *table) addLeaders(leaders map[process]bool) {
	for _, device := range t.sweep.Devices {
		if device.Rank == 0 {
			leaders[process{device.Node, device.PID}] = true
		}
	}
}

func countLeaders(tables ...*table) int {
	leaders := map[process]bool{}
	for _, t := range tables {
		t.addLeaders(leaders)
	}
	return len(leaders)
}

// stretch is tables of one source whose programs may have run at the same time.
type stretch struct {
	tables            []*table
	started, finished int // programs
}

func (s *stretch) add(t *table) {
	s.tables = append(s.tables, t)
	if t.firstStage == s.tables[0].firstStage {
		s.started++
	}
	if t.stage == stageFooter {
		s.finished++
	}
}

// admits reports whether a table may belong to a program of the stretch, or to one that ran beside them.
func (s *stretch) admits(t *table) bool {
	before := s.tables[len(s.tables)-1]
	goesOn := s.started > s.finished && t.firstStage > s.tables[0].firstStage
	if goesOn || t.isPiece(before) {
		return true
	}
	own, other := t.sweep.Collective, before.sweep.Collective
	return before.stage < stageFooter && (own == nil || other == nil || *own == *other)
}

// joinMixedCopies makes one table of the pieces that copies leave when they print at once, and no label tells them apart.
func joinMixedCopies(tables []*table) []*table {
	var stretches []*stretch
	latest := map[string]*stretch{} // by source
	for _, t := range tables {
		s := latest[t.source]
		if s == nil || !s.admits(t) {
			s = &stretch{}
			latest[t.source] = s
			stretches = append(stretches, s)
		}
		s.add(t)
	}
	var joined []*table
	for _, s := range stretches {
		if copies := countLeaders(s.tables...); copies > 1 && s.ranAtOnce() {
			joined = append(joined, join(s.tables, copies))
		} else {
			joined = append(joined, s.tables...)
		}
	}
	slices.SortStableFunc(joined, func(a, b *table) int { return cmp.Compare(a.firstLine, b.firstLine) })
	return joined
}

// isPiece reports whether a table starts in a way that no program's output does: with rows, with
// a footer, or with a header right behind another.
func (t *table) isPiece(before *table) bool {
	awaitsRows := before.stage == stageBanner || before.stage == stageHeader
	return t.firstStage >= stageRows || t.firstStage >= stageBanner && awaitsRows
}

// ranAtOnce tells programs that ran side by side from one that was started after another had crashed.
func (s *stretch) ranAtOnce() bool {
	for i, t := range s.tables {
		if countLeaders(t) > 1 {
			return true
		}
		if i > 0 && (t.isPiece(s.tables[i-1]) || t.repeatsARow()) {
			return true
		}
	}
	return s.finished > 1
}

// repeatsARow reports whether a table of several sizes has the same work in two rows that follow each other.
func (t *table) repeatsARow() bool {
	rows := t.sweep.Rows
	if len(rows) == 0 || rows[0].Size == rows[len(rows)-1].Size {
		return false
	}
	for i, row := range rows[1:] {
		before := rows[i]
		if row.Size > 0 && row.Size == before.Size && same(row.Type, before.Type) && same(row.RedOp, before.RedOp) && same(row.Root, before.Root) {
			return true
		}
	}
	return false
}

func same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

func join(pieces []*table, copies int) *table {
	whole := pieces[0]
	sweep := &whole.sweep
	for _, piece := range pieces[1:] {
		sweep.Collective = cmp.Or(sweep.Collective, piece.sweep.Collective)
		sweep.Devices = append(sweep.Devices, piece.sweep.Devices...)
		sweep.Rows = append(sweep.Rows, piece.sweep.Rows...)
		whole.pieces = append(whole.pieces, piece.facts)
	}
	sweep.AvgBusBW = sweep.MeanBusBW()
	sweep.Copies = copies
	return whole
}

// countLabelledCopies finds tables of the same work that different processes of a launcher printed.
func countLabelledCopies(tables []*table) {
	type work struct {
		collective string
		devices    int
	}
	alike := map[work][]*table{}
	for _, t := range tables {
		if t.source != "" && t.sweep.Copies == 0 && countLeaders(t) == 1 {
			key := work{valueOr(t.sweep.Collective, ""), len(t.sweep.Devices)}
			alike[key] = append(alike[key], t)
		}
	}
	for _, group := range alike {
		sources := map[string]bool{}
		for _, t := range group {
			sources[t.source] = true
		}
		copies := min(len(sources), countLeaders(group...))
		if copies < 2 || !ofOneLaunch(group) {
			continue
		}
		for _, t := range group {
			t.sweep.Copies = copies
		}
	}
}

// ofOneLaunch reports whether the lines of two tables overlap, or a rank printed one that would be silent under MPI.
func ofOneLaunch(tables []*table) bool {
	for i, t := range tables {
		if t.labelRank > 0 || i > 0 && t.firstLine < tables[i-1].lastLine {
			return true
		}
	}
	return false
}

// Processes counts the processes that a sweep lists.
func Processes(sweep spec.Sweep) int {
	processes := map[process]bool{}
	for _, device := range sweep.Devices {
		processes[process{device.Node, device.PID}] = true
	}
	return len(processes)
}
