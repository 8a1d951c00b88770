package tfevents

import (
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Event is what one record says. Many have no scalars.
type Event struct {
	// WallTime is in seconds since 1970, by the writer's clock.
	WallTime float64
	Step     int64
	Scalars  []Scalar
}

// Scalar is one value, under the tag that the script gave it.
type Scalar struct {
	Tag   string
	Value float64
}

// Before reports whether the event was written before a time.
func (e Event) Before(t time.Time) bool { return e.WallTime < float64(t.UnixMicro())/1e6 }

const (
	maxStep = 1<<52 - 1
	// maxTagBytes is more than the name of a series may have, so a tag that is cut is still refused.
	maxTagBytes = 256
)

// The numbers of the fields in TensorBoard's event.proto and summary.proto.
const (
	eventWallTime = 1
	eventStep     = 2
	eventSummary  = 5

	summaryValue = 1

	valueTag      = 1
	valueSimple   = 2
	valueTensor   = 8
	valueMetadata = 9

	metadataPluginData = 1
	pluginDataName     = 1
)

const scalarsPlugin = "scalars"

// lightningPlaceholder is what Lightning writes so that its hyperparameters are listed.
var lightningPlaceholder = Scalar{Tag: "hp_metric", Value: -1}

func decodeEvent(w *window, message span) (event Event, wellFormed bool) {
	d := &decoder{window: w}
	for f := range d.fields(message) {
		switch f.number {
		case eventWallTime:
			event.WallTime = math.Float64frombits(f.bits)
		case eventStep:
			event.Step = int64(f.bits)
		case eventSummary:
			event.Scalars = append(event.Scalars, d.summary(f.content)...)
		}
	}
	return event, !d.malformed
}

func (d *decoder) summary(message span) (scalars []Scalar) {
	for f := range d.fields(message) {
		if f.number != summaryValue {
			continue
		}
		if scalar, is := d.value(f.content); is && scalar != lightningPlaceholder {
			scalars = append(scalars, scalar)
		}
	}
	return scalars
}

// value reads a scalar: a simple_value, or a tensor with one number. A tensor need not name
// its plugin, since TensorFlow 1 does so only for a tag's first value.
func (d *decoder) value(message span) (scalar Scalar, isScalar bool) {
	plugin := ""
	for f := range d.fields(message) {
		switch {
		case f.number == valueTag:
			scalar.Tag = string(d.head(f, maxTagBytes))
		case f.number == valueSimple && f.kind == protowire.Fixed32Type:
			scalar.Value = widen(math.Float32frombits(uint32(f.bits)))
			isScalar = true
		case f.number == valueTensor:
			scalar.Value, isScalar = d.tensor(f.content)
		case f.number == valueMetadata:
			plugin = d.pluginName(f.content)
		}
	}
	return scalar, isScalar && (plugin == "" || plugin == scalarsPlugin)
}

func (d *decoder) pluginName(metadata span) string {
	for data := range d.fields(metadata) {
		if data.number != metadataPluginData {
			continue
		}
		for f := range d.fields(data.content) {
			if f.number == pluginDataName {
				return string(d.head(f, maxTagBytes))
			}
		}
	}
	return ""
}
