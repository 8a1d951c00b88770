package spec

import "time"

// UsageBy is what usage is added up by.
type UsageBy string

// The keys of usage.
const (
	UsageByUser UsageBy = "user"
	UsageByTag  UsageBy = "tag"
	UsageByNode UsageBy = "node"
)

// Usage is what the runs of one user, tag or node used in a period.
type Usage struct {
	Key             string  `json:"key" doc:"The user, tag or node. By tag, it is empty for the runs that have none."`
	Runs            int     `json:"runs" doc:"The runs that had an attempt in the period."`
	SlotSeconds     float64 `json:"slot_seconds"`
	LostSlotSeconds float64 `json:"lost_slot_seconds" doc:"The part of slot_seconds that was lost to faults."`
}

// LostShare is the part of the use that was lost to faults, from 0 to 1.
func (u Usage) LostShare() float64 {
	if u.SlotSeconds == 0 {
		return 0
	}
	return u.LostSlotSeconds / u.SlotSeconds
}

// UsageList has the largest use first.
type UsageList struct {
	Usage []Usage `json:"usage"`
}

// ParsePeriod reads the bounds of a period. Each is a date in UTC, a time in RFC 3339, or empty for no bound.
// The period includes start and not end. So for a date, end is the midnight after it.
func ParsePeriod(from, to string) (start, end time.Time, err error) {
	end = time.Date(10000, time.January, 2, 0, 0, 0, 0, time.UTC)
	if from != "" {
		start, _, err = parseBound("from", from)
		if err != nil {
			return start, end, err
		}
	}
	if to == "" {
		return start, end, nil
	}
	end, isDate, err := parseBound("to", to)
	if err != nil {
		return start, end, err
	}
	reversed := start.After(end)
	if isDate {
		end = end.AddDate(0, 0, 1)
		reversed = !start.Before(end)
	}
	if reversed {
		return start, end, InvalidField("from", "%s is after to, %s; swap them", from, to)
	}
	return start, end, nil
}

func parseBound(field, text string) (at time.Time, isDate bool, err error) {
	if at, err := time.Parse(time.DateOnly, text); err == nil {
		return at, true, nil
	}
	at, err = time.Parse(time.RFC3339, text)
	if err != nil {
		return at, false, InvalidField(field, "%.40q is neither a date, such as 2026-03-31, nor a time, such as 2026-03-31T09:00:00-07:00", text)
	}
	return at, false, nil
}
