package spec

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// The series of built-in training. The last three exist once for each rank.
const (
	SeriesLoss             = "loss"
	SeriesGradNorm         = "grad_norm"
	SeriesLR               = "lr"
	SeriesNonfiniteGrads   = "nonfinite_grads"
	SeriesLossScale        = "loss_scale"
	SeriesSkippedSteps     = "skipped_steps"
	SeriesSamplesPerSecond = "samples_per_second"
	SeriesEvalAccuracy     = "eval_accuracy"
	SeriesEvalLoss         = "eval_loss"
	SeriesReferenceLoss    = "reference_loss" // of parity's second engine
	SeriesStepTime         = "step_time"
	SeriesCommWait         = "comm_wait"
	SeriesStateBytes       = "state_bytes"
)

// The series that the probe adds for each rank, beside step_time and comm_wait.
const (
	SeriesDataWait     = "data_wait"
	SeriesCommBytes    = "comm_bytes"
	SeriesBusBandwidth = "busbw"
)

// ProbeRankSeries lists all the series that the probe has for each rank.
var ProbeRankSeries = []string{SeriesStepTime, SeriesCommWait, SeriesDataWait, SeriesCommBytes, SeriesBusBandwidth}

// ProbePrefix goes before the name of a series of the probe, if the script has its own of that name.
const ProbePrefix = "probe/"

// Series is one quantity over the steps of one attempt.
type Series struct {
	Name    string `json:"name"`
	Rank    *int   `json:"rank" required:"false" doc:"Null for a series of the whole run."`
	Attempt int    `json:"attempt,omitempty" doc:"The attempt that reported these points. Posted points join the current one."`
	Probe   bool   `json:"probe,omitempty" doc:"Whether the probe measured it. Once the script reports a series of the same name, this one is named probe/NAME."`

	Source      Source `json:"source,omitempty" doc:"How a script reported a series of the whole run, such as recorded, tensorboard or printed. Absent for posted series."`
	FromRank    *int   `json:"from_rank,omitempty" doc:"The world rank whose values a series of the whole run has: the lowest that reports it by the best source."`
	FromProcess *int   `json:"from_process,omitempty" doc:"In place of from_rank, the process whose output has the values, if they state no rank."`
	Replaces    bool   `json:"replaces,omitempty" doc:"In a frame: a better source or a lower rank has taken the series over, so drop its earlier points."`

	Points []Point `json:"points"`

	Smoothed []Float   `json:"smoothed,omitempty" readOnly:"true" doc:"With smoothing: for each point, the moving average of all the stored points up to it."`
	Seconds  []float64 `json:"seconds,omitempty" readOnly:"true" doc:"With timed: for each point, the time from the run's start until its step was reported. Absent if that is not known."`
}

// SameQuantity reports whether two series differ at most in their attempt.
func (s Series) SameQuantity(other Series) bool {
	if s.Rank == nil || other.Rank == nil {
		return s.Name == other.Name && s.Rank == other.Rank
	}
	return s.Name == other.Name && *s.Rank == *other.Rank
}

// Metrics is a set of series: the body of the metrics route and of a metrics frame.
type Metrics struct {
	Series []Series `json:"series"`
	Cursor string   `json:"cursor,omitempty" doc:"Where the run's stream takes over from this answer."`
}

// Point is a value at a step. In JSON it is the pair [step, value].
type Point struct {
	Step  int64
	Value Float
}

// maxStep is the largest integer that JavaScript represents exactly.
const maxStep = 1<<53 - 1

// MarshalJSON implements [encoding/json.Marshaler].
func (p Point) MarshalJSON() ([]byte, error) {
	b := append(make([]byte, 0, 40), '[')
	b = strconv.AppendInt(b, p.Step, 10)
	b = append(b, ',')
	b = p.Value.appendJSON(b)
	return append(b, ']'), nil
}

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (p *Point) UnmarshalJSON(data []byte) error {
	inner, isList := bytes.CutPrefix(data, []byte("["))
	stepText, value, isPair := bytes.Cut(bytes.TrimSuffix(inner, []byte("]")), []byte(","))
	if !isList || !isPair || bytes.IndexByte(value, ',') >= 0 {
		return fmt.Errorf("%.40s is not a point; write [step, value]", data)
	}
	step, err := strconv.ParseFloat(string(bytes.TrimSpace(stepText)), 64)
	if err != nil || step != math.Trunc(step) || step < 0 || step > maxStep {
		return fmt.Errorf("the step of %.40s is not a whole number from 0 to 2^53-1", data)
	}
	p.Step = int64(step)
	return p.Value.UnmarshalJSON(bytes.TrimSpace(value))
}

// MaxSeriesNameBytes bounds a series' name.
const MaxSeriesNameBytes = 200

// ValidSeriesName reports whether name is printable text with no comma, which separates names in a query.
func ValidSeriesName(name string) bool {
	return name != "" && len(name) <= MaxSeriesNameBytes && !strings.ContainsFunc(name, func(r rune) bool { return r == ',' || unicode.IsControl(r) })
}
