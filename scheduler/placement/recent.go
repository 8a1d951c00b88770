package placement

import (
	"maps"
	"math"
	"time"
)

// RecentUse is how many slots each user has held on average, where a moment counts half as much for each half-life
// of its age. So 8 slots held for one half-life count as 4 held now. The zero value counts nothing.
type RecentUse struct {
	HalfLife time.Duration
	at       time.Time
	slots    map[string]float64
}

// At is a copy as of a later time.
func (u RecentUse) At(now time.Time) RecentUse {
	if u.HalfLife == 0 {
		return u
	}
	later := RecentUse{HalfLife: u.HalfLife, at: now, slots: maps.Clone(u.slots)}
	decay := later.weight(u.at)
	for user := range later.slots {
		later.slots[user] *= decay
	}
	return later
}

// Add counts slots that a user held between two times.
func (u *RecentUse) Add(user string, slots int, from, to time.Time) {
	if u.HalfLife == 0 {
		return
	}
	if u.slots == nil {
		u.slots = map[string]float64{}
	}
	u.slots[user] += float64(slots) * (u.weight(to) - u.weight(from))
}

// Of is a user's average.
func (u RecentUse) Of(user string) float64 { return u.slots[user] }

// weight is how much a moment counts.
func (u RecentUse) weight(moment time.Time) float64 {
	age := max(u.at.Sub(moment), 0)
	return math.Exp2(-float64(age) / float64(u.HalfLife))
}

// recentUse adds the attempts that are running to those that have ended.
func (c *cluster) recentUse() *RecentUse {
	if c.recent != nil {
		return c.recent
	}
	recent := c.Recent.At(c.Now)
	for i := range c.Running {
		run := &c.Running[i]
		recent.Add(run.User, run.Slots, run.Since, c.Now)
	}
	c.recent = &recent
	return c.recent
}
