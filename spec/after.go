package spec

import (
	"strconv"
	"strings"
)

// Outcome is how something has to end for a run that waits for it to start.
type Outcome string

// The outcomes. What was cancelled counts as failed.
const (
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeEnded     Outcome = "ended"
	OutcomeFailed    Outcome = "failed"
)

// MetBy reports whether a run or a group that has ended in a state has the outcome.
func (o Outcome) MetBy(ended State) bool {
	return o == OutcomeEnded || (o == OutcomeSucceeded) == (ended == Succeeded)
}

// AfterSingleton is the entry of after that waits for the end of the user's earlier runs and groups of the same name.
const AfterSingleton = "singleton"

// Condition is an entry of after that names a run or a group by its id.
type Condition struct {
	Outcome Outcome
	IsGroup bool
	ID      int64
}

// parseCondition reads [ended:|failed:][group:]ID.
func parseCondition(entry string) (c Condition, ok bool) {
	c.Outcome = OutcomeSucceeded
	if word, rest, _ := strings.Cut(entry, ":"); Outcome(word) == OutcomeEnded || Outcome(word) == OutcomeFailed {
		c.Outcome = Outcome(word)
		entry = rest
	}
	entry, c.IsGroup = strings.CutPrefix(entry, "group:")
	id, err := strconv.ParseInt(entry, 10, 64)
	c.ID = id
	return c, err == nil && id > 0
}

// String is the entry of after.
func (c Condition) String() string {
	entry := strconv.FormatInt(c.ID, 10)
	if c.IsGroup {
		entry = "group:" + entry
	}
	if c.Outcome != OutcomeSucceeded {
		entry = string(c.Outcome) + ":" + entry
	}
	return entry
}

// Subject is "run 7" or "group 3".
func (c Condition) Subject() string {
	if c.IsGroup {
		return "group " + strconv.FormatInt(c.ID, 10)
	}
	return "run " + strconv.FormatInt(c.ID, 10)
}

// Words says what is waited for, as in "run 7 to end".
func (c Condition) Words() string {
	return c.Subject() + map[Outcome]string{OutcomeSucceeded: " to succeed", OutcomeEnded: " to end", OutcomeFailed: " to fail"}[c.Outcome]
}

// Wait is an entry of after that is neither a name nor a plain run's id.
type Wait struct {
	Field     string // such as after[2]
	Singleton bool
	Condition // unless Singleton is set
}
