package sbatch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"ringside/spec"
)

// Dependencies is the value of --dependency. All of it has to be met.
type Dependencies struct {
	Jobs      []Dependency
	Singleton bool
}

// Dependency is one job to wait for.
type Dependency struct {
	Outcome spec.Outcome
	Job     int64
	Task    string // its index, as in 41_3; empty for a whole job or array
}

var outcomes = map[string]spec.Outcome{"afterok": spec.OutcomeSucceeded, "afterany": spec.OutcomeEnded, "afternotok": spec.OutcomeFailed}

// ParseDependencies reads a list such as afterok:41:42_3,singleton. A bare id is afterany.
func ParseDependencies(text string) (Dependencies, error) {
	var all Dependencies
	if text == "" || text == "0" {
		return all, nil
	}
	if strings.Contains(text, "?") {
		return all, errors.New("has a ?, which is not supported; a job can wait only for all of its dependencies")
	}
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.ToLower(entry)
		if entry == "singleton" {
			all.Singleton = true
			continue
		}
		if entry != "" && entry[0] >= '0' && entry[0] <= '9' {
			entry = "afterany:" + entry
		}
		kind, ids, _ := strings.Cut(entry, ":")
		outcome, supported := outcomes[kind]
		if !supported {
			return all, fmt.Errorf("has the type %.40q, which is not supported; use afterok, afterany, afternotok or singleton", kind)
		}
		for id := range strings.SplitSeq(ids, ":") {
			dependency, ok := parseJobID(id)
			if !ok {
				return all, fmt.Errorf("has %.40q in place of a job's id; use a number that sbatch printed, or ID_INDEX for one task of an array", id)
			}
			dependency.Outcome = outcome
			all.Jobs = append(all.Jobs, dependency)
		}
	}
	return all, nil
}

// parseJobID reads 41, 41_3 or 41_*.
func parseJobID(text string) (d Dependency, ok bool) {
	id, task, hasTask := strings.Cut(strings.TrimSuffix(text, "_*"), "_")
	job, err := strconv.ParseInt(id, 10, 64)
	if err != nil || job <= 0 {
		return d, false
	}
	if !hasTask {
		return Dependency{Job: job}, true
	}
	index, err := strconv.ParseUint(task, 10, 30)
	return Dependency{Job: job, Task: strconv.FormatUint(index, 10)}, err == nil
}

// String is the job's id as it is written.
func (d Dependency) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d_%s", d.Job, d.Task), "_")
}
