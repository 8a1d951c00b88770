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
