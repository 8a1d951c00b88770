package store

import (
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// AppendMetrics adds points to an attempt's series, as one frame.
func (tx *Tx) AppendMetrics(runID int64, attempt int, list []spec.Series) error {
	w := seriesWrite{tx: tx, runID: runID, attempt: attempt}
	for _, s := range list {
		w.add(s.Name, s.Rank, wire.Origin{}, s.Points)
	}
	return w.commit()
}

// ExtendCurves adds what ranks' output has for series of the whole run, as one frame. A series keeps the points
// of its best origin, and only those beyond its last step. dropped is the first name past [runlog.MaxSeries], if there is one.
func (tx *Tx) ExtendCurves(runID int64, attempt int, curves []runlog.Curve, alwaysKept []string) (dropped string, err error) {
	w := seriesWrite{tx: tx, runID: runID, attempt: attempt, onlyBeyondLast: true, alwaysKept: alwaysKept}
	for _, curve := range curves {
		w.add(curve.Name, nil, curve.Origin, curve.Points)
	}
	err = w.commit()
	return w.dropped, err
}

// PostMetrics is [Tx.ExtendCurves] for posted points, whose steps may come in any order.
// They go to the run's current attempt, or to its first if it is still queued.
func (tx *Tx) PostMetrics(run *Run, list []spec.Series) (dropped string, err error) {
	w := seriesWrite{tx: tx, runID: run.ID, attempt: max(run.Attempt, 1), alwaysKept: runlog.AlwaysKept(&run.Spec), ended: run.State.Ended()}
	posted := wire.Origin{Source: spec.SourcePosted}
	for _, s := range list {
		w.add(s.Name, s.Rank, posted, s.Points)
		if origin, isLoss := runlog.AsLoss(s.Name, posted); isLoss {
			w.add(spec.SeriesLoss, s.Rank, origin, s.Points)
		}
	}
	err = w.commit()
	return w.dropped, err
}

// seriesWrite is one frame of points on their way to an attempt's series.
// It reads and writes them in bulk, since a frame may have thousands.
type seriesWrite struct {
	tx      *Tx
	runID   int64
	attempt int
	probe   bool

	// onlyBeyondLast leaves out the points up to a series' last step.
	onlyBeyondLast bool
	// alwaysKept has the names that the limit does not apply to. If it is nil, there is no limit.
	alwaysKept []string
	// ended says that the run has ended, so no curve is replaced.
	ended bool

	additions []*addition
	byKey     map[seriesKey]*addition
	dropped   string
}

type seriesKey struct {
	rank int
	name string
}

// addition is the points for one series.
type addition struct {
	seriesKey
	origin wire.Origin
	points []spec.Point
	stored seriesEnd // its id is 0 if the series is new
}

// add takes points. A series may be given many times.
func (w *seriesWrite) add(name string, rank *int, origin wire.Origin, points []spec.Point) {
	if len(points) == 0 {
		return
	}
	key := seriesKey{WholeRun, oneLine(name)}
	if rank != nil {
		key.rank = *rank
	}
	a := w.byKey[key]
	if a == nil {
		if w.byKey == nil {
			w.byKey = map[seriesKey]*addition{}
		}
		a = &addition{seriesKey: key, origin: origin}
		w.byKey[key] = a
		w.additions = append(w.additions, a)
	}
	switch order := runlog.CompareOrigins(origin, a.origin); {
	case order < 0:
		a.origin = origin
		a.points = slices.Clone(points)
	case order == 0:
		a.points = append(a.points, points...)
	}
}

func (w *seriesWrite) commit() error {
	if err := w.readEnds(w.additions); err != nil {
		return err
	}
	if err := w.createSeries(); err != nil {
		return err
	}
	var replaced []*addition
	for _, a := range w.additions {
		replaces, err := w.settleOrigin(a)
		if err != nil {
			return err
		}
		if replaces {
			replaced = append(replaced, a)
		}
	}
	w.additions = slices.DeleteFunc(w.additions, func(a *addition) bool { return len(a.points) == 0 })
	if len(w.additions) == 0 {
		return nil
	}
	seq, err := w.tx.claim(w.runID, 1)
	if err != nil {
		return err
	}
	for _, a := range replaced {
		if err := w.empty(a, seq); err != nil {
			return err
		}
	}
	return w.writeBlocks(seq)
}

// createSeries adds the rows of new series, and leaves out those past the limit.
func (w *seriesWrite) createSeries() error {
	isNew := func(a *addition) bool { return a.stored.id == 0 }
	if !slices.ContainsFunc(w.additions, isNew) {
		return nil
	}
	room, probeNames, err := w.readNames()
	if err != nil {
		return err
	}
	var created []*addition
	for _, a := range w.additions {
		if !isNew(a) {
			continue
		}
		if w.alwaysKept != nil && a.rank == WholeRun && !slices.Contains(w.alwaysKept, a.name) {
			if room <= 0 {
				w.drop(a)
				continue
			}
			room--
		}
		created = append(created, a)
	}
	if err := w.insertSeries(created, probeNames); err != nil {
		return err
	}
	w.additions = slices.DeleteFunc(w.additions, func(a *addition) bool { return len(a.points) == 0 })
	return w.readEnds(created)
}

func (w *seriesWrite) insertSeries(created []*addition, probeNames []string) error {
	const into = "series (run_id, attempt, rank, name, probe, origin)"
	var rows [][]any
	for _, a := range created {
		if !w.probe && slices.Contains(probeNames, stripProbePrefixes(a.name)) {
			// The probe's series moves to a name that no stored series has, so the rows so far are stored first.
			if _, err := w.tx.insertRows(into, rows, ""); err != nil {
				return err
			}
			rows = nil
			if err := w.tx.displaceProbeSeries(w.runID, a.name); err != nil {
				return err
			}
		}
		rows = append(rows, []any{w.runID, w.attempt, a.rank, a.name, w.probe, encodeOrigin(a.origin)})
	}
	_, err := w.tx.insertRows(into, rows, "")
	return err
}

func (w *seriesWrite) drop(a *addition) {
	a.points = nil
	if w.dropped == "" {
		w.dropped = a.name
	}
}

// readNames says how many more names the attempt has room for, and which the probe has in the run, without their prefixes.
func (w *seriesWrite) readNames() (room int, probeNames []string, err error) {
	room = runlog.MaxSeries
	var row seriesRow
	query := w.tx.db.Raw("SELECT name, probe FROM series WHERE run_id = ? AND rank = ? AND (probe OR attempt = ?)", w.runID, WholeRun, w.attempt)
	err = each(query, []any{&row.Name, &row.Probe}, func() error {
		if row.Probe {
			probeNames = append(probeNames, stripProbePrefixes(row.Name))
		} else if !slices.Contains(w.alwaysKept, row.Name) {
			room--
		}
		return nil
	})
	return room, probeNames, err
}

// settleOrigin decides whose points a series has from now on, and cuts the addition down to those to store.
// It reports whether they replace the stored ones.
func (w *seriesWrite) settleOrigin(a *addition) (replaces bool, err error) {
	stored := decodeOrigin(a.stored.origin)
	known := stored.Source != "" && a.origin.Source != ""
	order := runlog.CompareOrigins(a.origin, stored)
	switch {
	case order == 0, postJoins(stored, a.origin):
	case postJoins(a.origin, stored):
		err = w.setOrigin(a, a.origin)
	case known && order > 0, a.origin.Alias != "" && (!known || w.ended):
		a.points = nil
	case known && w.ended:
		err = w.setOrigin(a, wire.Origin{})
	case known:
		// Ranks often report the same values. Then followers need not be told of anything.
		replaces = !a.stored.isStartOf(a.points)
		if !replaces {
			a.points = a.points[a.stored.points:]
		}
		return replaces, w.setOrigin(a, a.origin)
	}
	for w.onlyBeyondLast && a.stored.points > 0 && len(a.points) > 0 && a.points[0].Step <= a.stored.maxStep {
		a.points = a.points[1:]
	}
	return false, err
}

// postJoins reports whether posted points share their curve with another origin's. They do where the user chose both, so that neither is lost.
func postJoins(posted, other wire.Origin) bool {
	chosen := other.Source == spec.SourceRecorded || other.Source == spec.SourcePattern
	return posted == wire.Origin{Source: spec.SourcePosted} && chosen && other.Alias == ""
}

func (w *seriesWrite) setOrigin(a *addition, origin wire.Origin) error {
	return w.tx.db.Exec("UPDATE series SET origin = ? WHERE id = ?", encodeOrigin(origin), a.stored.id).Error
}

// empty deletes a series' points, which the frame seq replaces.
func (w *seriesWrite) empty(a *addition, seq int64) error {
	a.stored = seriesEnd{id: a.stored.id}
	if err := w.tx.db.Exec("DELETE FROM series_blocks WHERE series_id = ?", a.stored.id).Error; err != nil {
		return err
	}
	return w.tx.db.Exec("UPDATE series SET replaced_seq = ? WHERE id = ?", seq, a.stored.id).Error
}
