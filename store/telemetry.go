package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"ringside/spec"
)

// sample is a node's telemetry at one time. A key is a quantity's name, and after a colon its device.
type sample struct {
	Node      string
	At        Time
	ExpiresAt Time
	Readings  map[string]float64 `gorm:"serializer:json"`
}

// HasSampleSince reports whether a node has a sample from the given time on.
func (r Reader) HasSampleSince(node string, since Time) (found bool, err error) {
	err = r.db.Raw("SELECT EXISTS (SELECT 1 FROM samples WHERE node = ? AND at >= ?)", node, since).Row().Scan(&found)
	return found, err
}

// AddSample stores a node's telemetry as of now, to be kept for life. It does nothing if the node has been removed.
func (tx *Tx) AddSample(node string, readings map[string]float64, life time.Duration) error {
	return tx.db.Exec(`INSERT INTO samples (node, at, expires_at, readings)
		SELECT name, CAST(? AS BIGINT), CAST(? AS BIGINT), CAST(? AS TEXT) FROM nodes WHERE name = ? ON CONFLICT DO NOTHING`,
		tx.Now, tx.Now.Add(life), encode(&readings), node).Error
}

// Telemetry reads a node's series between two times: those with the given names, or all.
func (r Reader) Telemetry(node string, names []string, from, to Time) ([]spec.TelemetrySeries, error) {
	samples, err := all[sample](r.db.Where("node = ? AND at BETWEEN ? AND ?", node, from, to).Order("at"))
	if err != nil {
		return nil, err
	}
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
	return series, nil
}
