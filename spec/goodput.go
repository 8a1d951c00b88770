package spec

import "time"

// Goodput is how much of a run's time went into training.
type Goodput struct {
	Ratio             float64     `json:"ratio" doc:"The productive share of the productive and the lost seconds together."`
	ProductiveSeconds float64     `json:"productive_seconds" doc:"In steps that no later attempt did again."`
	LostSeconds       LostSeconds `json:"lost_seconds"`
	RepeatsUnknown    bool        `json:"repeats_unknown,omitempty" doc:"The steps do not show where an attempt resumed, so the productive seconds may include repeated steps."`

	Checkpoint *CheckpointAdvice `json:"checkpoint,omitempty" doc:"Set once the run has failed during training, if the time of its saves is known."`
}

// LostSeconds is the time that was not productive, by what it went into.
type LostSeconds struct {
	Starting   float64 `json:"starting" doc:"From each attempt's placement to the start of its first step."`
	Hung       float64 `json:"hung" doc:"In hangs, and in waiting for a lost node."`
	Restarting float64 `json:"restarting" doc:"In stopping an attempt and, after a failure, in waiting for the next."`
	Repeated   float64 `json:"repeated" doc:"In steps that a later attempt did again."`
	Finishing  float64 `json:"finishing" doc:"From the run's last step to its end."`
}

// Total is the sum of all kinds.
func (l LostSeconds) Total() float64 {
	return l.Starting + l.Hung + l.Restarting + l.Repeated + l.Finishing
}

// CheckpointAdvice is the interval between checkpoints that loses the least time, by Daly's formula.
type CheckpointAdvice struct {
	IntervalSeconds        float64 `json:"interval_seconds"`
	SaveSeconds            float64 `json:"save_seconds" doc:"The median of the latest saves."`
	Failures               int     `json:"failures" doc:"The attempts that failed after their first step."`
	SecondsBetweenFailures float64 `json:"seconds_between_failures" doc:"The time in steps, divided by the failures."`
}

// Timeline is what each attempt of a run spent its time on.
type Timeline struct {
	Goodput  *Goodput          `json:"goodput,omitempty" doc:"Absent until the run has reported two steps."`
	Attempts []AttemptTimeline `json:"attempts" doc:"Empty if there is no goodput."`
}

// AttemptTimeline is one attempt's part of a [Timeline].
type AttemptTimeline struct {
	Number            int         `json:"number"`
	ProductiveSeconds float64     `json:"productive_seconds"`
	LostSeconds       LostSeconds `json:"lost_seconds"`
	Spans             []Span      `json:"spans" doc:"In order, and without gaps. After a failure, the last one lasts until the next attempt."`
}

// Span is a stretch of time that went into one thing.
type Span struct {
	Kind    SpanKind  `json:"kind" enum:"starting,productive,repeated,hung,restarting,finishing"`
	From    time.Time `json:"from"`
	Seconds float64   `json:"seconds"`
}

// SpanKind is what a span went into.
type SpanKind string

// The kinds of spans. All but [SpanProductive] are fields of [LostSeconds].
const (
	SpanStarting   SpanKind = "starting"
	SpanProductive SpanKind = "productive"
	SpanRepeated   SpanKind = "repeated"
	SpanHung       SpanKind = "hung"
	SpanRestarting SpanKind = "restarting"
	SpanFinishing  SpanKind = "finishing"
)
