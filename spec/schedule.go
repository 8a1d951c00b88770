package spec

import "time"

// ScheduleRequest asks for a schedule.
type ScheduleRequest struct {
	Name     string `json:"name" doc:"Unique in the cluster."`
	Cron     string `json:"cron" doc:"Five fields, as in 0 2 * * *, or a descriptor such as @daily or @every 90m."`
	TimeZone string `json:"time_zone,omitempty" doc:"An IANA name, such as Europe/Paris. The default is UTC."`
	Spec     string `json:"spec" doc:"What each tick submits: the text of a spec or a suite, as POST /groups takes it."`
}

// TickOutcome is what came of a schedule's tick.
type TickOutcome string

// The outcomes of a tick.
const (
	TickSubmitted TickOutcome = "submitted"
	TickSkipped   TickOutcome = "skipped"
	TickFailed    TickOutcome = "failed"
)

// Tick is one time at which a schedule was due.
type Tick struct {
	At      time.Time   `json:"at"`
	Outcome TickOutcome `json:"outcome" enum:"submitted,skipped,failed"`
	Reason  string      `json:"reason,omitempty" doc:"Why it submitted nothing."`
}

// CronSchedule submits a group at each of its ticks.
type CronSchedule struct {
	Name      string    `json:"name"`
	User      string    `json:"user"`
	Cron      string    `json:"cron"`
	TimeZone  string    `json:"time_zone"`
	CreatedAt time.Time `json:"created_at"`
	NextTick  time.Time `json:"next_tick"`
	LastTick  *Tick     `json:"last_tick,omitempty"`
	LastGroup string    `json:"last_group,omitempty" doc:"The id of the last group that it submitted, unless that is deleted."`
	LastState State     `json:"last_state,omitempty" enum:"queued,running,succeeded,failed,cancelled" doc:"The state of that group."`
	Submitted int64     `json:"submitted" doc:"How many groups it has submitted."`
}

// ScheduleList is all schedules, by name.
type ScheduleList struct {
	Schedules []CronSchedule `json:"schedules"`
}
