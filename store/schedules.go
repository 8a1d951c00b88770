package store

import (
	"fmt"

	"ringside/spec"
)

// ScheduleTopic is woken when a schedule is added.
const ScheduleTopic Topic = "schedules"

// Schedule submits a group at each of its ticks.
type Schedule struct {
	ID          int64
	Name        string
	UserName    string
	ByAdmin     bool // it was added with an admin's token
	Cron        string
	TimeZone    string
	CreatedAt   Time `gorm:"autoCreateTime:false"`
	NextTick    Time
	LastTick    *Time
	LastOutcome spec.TickOutcome
	LastReason  string
	LastGroup   *int64 // nil before the first group, and once the last is deleted
	Submitted   int64
	// LastState is that of LastGroup. It is read with the schedule, and never written.
	LastState spec.State `gorm:"->"`
}

// Describe is the schedule as the API shows it.
func (s *Schedule) Describe() spec.CronSchedule {
	described := spec.CronSchedule{Name: s.Name, User: s.UserName, Cron: s.Cron, TimeZone: s.TimeZone,
		CreatedAt: s.CreatedAt.Time(), NextTick: s.NextTick.Time(), LastGroup: formatOptionalID(s.LastGroup), LastState: s.LastState, Submitted: s.Submitted}
	if s.LastTick != nil {
		described.LastTick = &spec.Tick{At: s.LastTick.Time(), Outcome: s.LastOutcome, Reason: s.LastReason}
	}
	return described
}

const scheduleColumns = "*, COALESCE((SELECT state FROM run_groups WHERE run_groups.id = schedules.last_group), '') AS last_state"

// Schedule finds a schedule by its name.
func (r Reader) Schedule(name string) (*Schedule, error) {
	return one[Schedule](r.db.Select(scheduleColumns).Where("name = ?", oneLine(name)), "schedule %.100q", name)
}

// Schedules lists them all, by name.
func (r Reader) Schedules() (spec.ScheduleList, error) {
	rows, err := all[Schedule](r.db.Select(scheduleColumns).Order("name"))
	list := spec.ScheduleList{Schedules: make([]spec.CronSchedule, len(rows))}
	for i := range rows {
		list.Schedules[i] = rows[i].Describe()
	}
	return list, err
}

// SoonestSchedules lists up to limit schedules, in the order of their next ticks.
func (r Reader) SoonestSchedules(limit int) ([]Schedule, error) {
	return all[Schedule](r.db.Select(scheduleColumns).Order("next_tick, id").Limit(limit))
}

// CountSchedules is how many a user has.
func (r Reader) CountSchedules(user string) (count int64, err error) {
	err = r.db.Model(&Schedule{}).Where("user_name = ?", user).Count(&count).Error
	return count, err
}

type scheduleSpec struct {
	ScheduleID int64
	Specs      string
}

// ScheduleSpecs reads what a schedule submits, as a JSON list.
func (r Reader) ScheduleSpecs(id int64) ([]byte, error) {
	row, err := one[scheduleSpec](r.db.Where("schedule_id = ?", id), "schedule %d", id)
	if err != nil {
		return nil, err
	}
	return []byte(row.Specs), nil
}

// AddSchedule stores a schedule with its encoded specs, and keeps the uploads that they name.
func (tx *Tx) AddSchedule(s *Schedule, encoded []byte, specs []*spec.Spec) error {
	s.CreatedAt = tx.Now
	if err := tx.db.Create(s).Error; err != nil {
		return err
	}
	if err := tx.db.Create(&scheduleSpec{ScheduleID: s.ID, Specs: string(encoded)}).Error; err != nil {
		return err
	}
	var inputs [][]any
	for _, submitted := range specs {
		inputs = append(inputs, inputRows(s.ID, submitted)...)
	}
	tx.about("/schedules/" + s.Name)
	tx.Detail(fmt.Sprintf("%s (%s)", s.Cron, s.TimeZone))
	tx.Wake(ScheduleTopic)
	_, err := tx.insertRows("schedule_inputs (schedule_id, ref)", inputs, "ON CONFLICT DO NOTHING")
	return err
}

// SaveSchedule stores what a tick has changed.
func (tx *Tx) SaveSchedule(s *Schedule) error {
	s.LastReason = oneLine(s.LastReason)
	return tx.db.Save(s).Error
}

// DeleteSchedule deletes a schedule. Its groups stay.
func (tx *Tx) DeleteSchedule(id int64) error {
	return tx.db.Exec("DELETE FROM schedules WHERE id = ?", id).Error
}
