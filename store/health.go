package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm/clause"

	"ringside/spec"
)

// Every sample is kept for recentSampleLife, and the first of each sparseSampleGap for sparseSampleLife.
const (
	recentSampleLife = 2 * time.Hour
	sparseSampleGap  = 5 * time.Minute
	sparseSampleLife = 7 * 24 * time.Hour
	nodeEventLife    = 90 * 24 * time.Hour
)

// sample is a node's telemetry at one time. A key is a quantity's name, and after a colon its device.
type sample struct {
	Node      string
	At        Time
	ExpiresAt Time
	Readings  map[string]float64 `gorm:"serializer:json"`
}

// AddSample stores a node's telemetry as of now.
func (tx *Tx) AddSample(node string, readings map[string]float64) error {
	recent, err := exists(tx.db.Table("samples").Where("node = ? AND at >= ?", node, TimeOf(tx.Now.Time().Truncate(sparseSampleGap))))
	if err != nil {
		return err
	}
	life := sparseSampleLife
	if recent {
		life = recentSampleLife
	}
	return tx.db.Clauses(clause.OnConflict{DoNothing: true}).Create(&sample{node, tx.Now, tx.Now.Add(life), readings}).Error
}

// Telemetry reads a node's series between two times: those with the given names, or all.
func (r Reader) Telemetry(node string, names []string, from, to Time) ([]spec.TelemetrySeries, error) {
	samples, err := all[sample](r.db.Where("node = ? AND at BETWEEN ? AND ?", node, from, to).Order("at"))
	points := map[string][]spec.Point{}
	for _, s := range samples {
		for key, value := range s.Readings {
			points[key] = append(points[key], spec.Point{Step: s.At.Time().UnixMilli(), Value: spec.Float(value)})
		}
	}
	series := []spec.TelemetrySeries{}
	for key := range points {
		name, device, _ := strings.Cut(key, ":")
		if unit := spec.TelemetryUnits[name]; unit != "" && (len(names) == 0 || slices.Contains(names, name)) {
			series = append(series, spec.TelemetrySeries{Name: name, Device: device, Unit: unit, Points: points[key]})
		}
	}
	slices.SortFunc(series, func(a, b spec.TelemetrySeries) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(len(a.Device), len(b.Device)), cmp.Compare(a.Device, b.Device))
	})
	return series, err
}

type nodeEvent struct {
	ID   int64
	Node string
	At   Time
	Body spec.NodeEvent `gorm:"serializer:json"`
}

// AddNodeEvent adds to a node's history.
func (tx *Tx) AddNodeEvent(node string, event spec.NodeEvent) error {
	event.At = tx.Now.Time()
	return tx.db.Create(&nodeEvent{Node: node, At: tx.Now, Body: event}).Error
}

// NodeHistory has a node's last events and attempts, up to limit of each.
func (r Reader) NodeHistory(node string, limit int) (spec.NodeHistory, error) {
	history := spec.NodeHistory{Events: []spec.NodeEvent{}, Runs: []spec.NodeAttempt{}}
	events, err := all[nodeEvent](r.db.Where("node = ?", node).Order("id DESC").Limit(limit))
	if err != nil {
		return history, err
	}
	for _, event := range events {
		history.Events = append(history.Events, event.Body)
	}
	attempts, err := all[Attempt](r.db.Omit("layout").Where("id IN (SELECT attempt_id FROM shares WHERE node = ?)", node).Order("placed_at DESC, run_id DESC").Limit(limit))
	if err != nil {
		return history, err
	}
	ids := make([]int64, len(attempts))
	for i, a := range attempts {
		ids[i] = a.RunID
	}
	runs, err := all[Run](r.db.Select("id", "name").Where("id IN ?", ids))
	names := map[int64]string{}
	for _, run := range runs {
		names[run.ID] = run.Name
	}
	for _, a := range attempts {
		placed := spec.NodeAttempt{Run: FormatID(a.RunID), Name: names[a.RunID], Attempt: a.describe()}
		if a.EndedAt != nil {
			placed.Outcome = a.Outcome
		}
		history.Runs = append(history.Runs, placed)
	}
	return history, err
}

func (tx *Tx) expireHealth() error {
	if err := tx.db.Where("expires_at < ?", tx.Now).Delete(&sample{}).Error; err != nil {
		return err
	}
	return tx.db.Where("at < ?", tx.Now.Add(-nodeEventLife)).Delete(&nodeEvent{}).Error
}

// CountPresentNodes counts the nodes that are not lost, and those of them that are drained.
func (r Reader) CountPresentNodes() (present, drained int, err error) {
	err = r.db.Raw("SELECT COUNT(*), COUNT(NULLIF(drain_reason, '')) FROM nodes WHERE lost_reason = ''").Row().Scan(&present, &drained)
	return present, drained, err
}

// WasPlacedOn reports whether an attempt has, or had, a share on a node.
func (r Reader) WasPlacedOn(attemptID, node string) (bool, error) {
	return exists(r.db.Table("shares").Where("attempt_id = ? AND node = ?", attemptID, oneLine(node)))
}
