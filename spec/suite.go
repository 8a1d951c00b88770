package spec

import (
	"fmt"
	"slices"
	"strings"
)

// MaxDependencies bounds the entries of after, in all the specs of one file.
const MaxDependencies = 10_000

// Suite is the specs of one file, with the names in their after resolved.
type Suite struct {
	Stages []Stage
	// InOrder says that no spec has after or matrix. Each run then waits for the one before to end.
	InOrder bool
	Runs    int
}

// Stage is one spec of a suite, which stands for one run or for those of its matrix.
type Stage struct {
	*Document
	After []Dependency
	Waits []Wait
}

// Dependency is one entry of after.
type Dependency struct {
	Field string // such as after[2]
	Run   int64  // the id of a run outside the file, or 0
	Stage int    // the index of a stage, if Run is 0
}

// IsGroup reports whether the documents are a suite or a matrix, and not one run.
func IsGroup(docs []*Document) bool { return len(docs) > 1 || docs[0].Spec.Matrix != nil }

// NewSuite checks that the documents fit in one group, and that their after has no unknown name and no cycle. Any error is an [Invalid].
func NewSuite(docs []*Document) (*Suite, error) {
	suite, err := DraftSuite(docs)
	if err != nil {
		return nil, err
	}
	return suite, nil
}

// DraftSuite is [NewSuite] for a caller that goes on to look for more faults. Beside an error, it returns as much as it resolved.
func DraftSuite(docs []*Document) (*Suite, error) {
	suite := &Suite{InOrder: true}
	named := map[string][]int{}
	for i, doc := range docs {
		suite.Stages = append(suite.Stages, Stage{Document: doc})
		named[doc.Spec.Name] = append(named[doc.Spec.Name], i)
		if doc.Spec.Matrix != nil || len(doc.Spec.After) > 0 {
			suite.InOrder = false
		}
	}
	if err := suite.measure(); err != nil {
		return suite, err
	}
	var faults Invalid
	for i := range suite.Stages {
		stage := &suite.Stages[i]
		for j := 0; j < len(stage.Spec.After) && len(faults) < maxProblems; j++ {
			if err := faults.Gather(suite.resolve(stage, j, named)); err != nil {
				return suite, err
			}
		}
	}
	if err := faults.Gather(suite.refuseCycle()); err != nil {
		return suite, err
	}
	return suite, faults.Err()
}

// measure counts the suite's runs, and enforces the limits on a group.
func (s *Suite) measure() error {
	size, dependencies := 0, 0
	for _, stage := range s.Stages {
		field := ""
		if stage.Spec.Matrix != nil {
			field = "matrix"
		}
		s.Runs += stage.Spec.Runs()
		if s.Runs > MaxGroupRuns {
			return stage.Errorf(field, "brings the file to %d runs, over the limit of %d in a group; split it", s.Runs, MaxGroupRuns)
		}
		size += stage.Spec.RunBytes()
		if size > MaxGroupBytes {
			return stage.Errorf(field, "brings the specs of the file's runs to %d bytes, over the limit of %viB in a group; split it, or put long text in a file of the workdir",
				size, Size(MaxGroupBytes))
		}
		dependencies += len(stage.Spec.After)
		if dependencies > MaxDependencies {
			return stage.Errorf("after", "brings the file to %d dependencies, over the limit of %d; name only the runs that come directly before", dependencies, MaxDependencies)
		}
	}
	return nil
}

// resolve reads one entry of a stage's after. It prefers a name in the file to a run's id.
func (s *Suite) resolve(stage *Stage, index int, named map[string][]int) error {
	entry := stage.Spec.After[index]
	field := fmt.Sprintf("after[%d]", index)
	matches := named[entry]
	condition, isID := parseCondition(entry)
	if len(matches) == 1 && entry == stage.Spec.Name && (isID || entry == AfterSingleton) {
		matches = nil // a spec does not wait for itself
	}
	switch {
	case len(matches) > 1:
		return stage.Errorf(field, "%.60q is the name of %d specs in this file; give each its own", entry, len(matches))
	case len(matches) == 1:
		stage.After = append(stage.After, Dependency{Field: field, Stage: matches[0]})
	case entry == AfterSingleton:
		stage.Waits = append(stage.Waits, Wait{Field: field, Singleton: true})
	case !isID:
		return stage.Errorf(field, "%.60q is neither the name of a spec in this file nor a run's id%s", entry, s.suggestName(entry, stage))
	case condition.IsGroup || condition.Outcome != OutcomeSucceeded:
		stage.Waits = append(stage.Waits, Wait{Field: field, Condition: condition})
	default:
		stage.After = append(stage.After, Dependency{Field: field, Run: condition.ID})
	}
	return nil
}

func (s *Suite) suggestName(entry string, asker *Stage) string {
	var names []string
	for _, stage := range s.Stages {
		if stage.Document != asker.Document {
			names = append(names, stage.Spec.Name)
		}
	}
	if name := nearest(entry, names); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return ""
}

// refuseCycle reports the first cycle, at the entry that leads into it from its first stage.
func (s *Suite) refuseCycle() error {
	unmet := s.unmetForever()
	at := slices.IndexFunc(unmet, func(count int) bool { return count > 0 })
	if at < 0 {
		return nil
	}
	// Each stage that can never start waits for another such, so following them comes round to one that was seen.
	var path []Dependency
	seenAt := map[int]int{}
	for {
		if start, seen := seenAt[at]; seen {
			return s.cycleError(at, path[start:])
		}
		seenAt[at] = len(path)
		after := s.Stages[at].After
		next := after[slices.IndexFunc(after, func(d Dependency) bool { return d.Run == 0 && unmet[d.Stage] > 0 })]
		path = append(path, next)
		at = next.Stage
	}
}

// unmetForever counts, for each stage, the dependencies that could not be met even if every run succeeded.
func (s *Suite) unmetForever() []int {
	unmet := make([]int, len(s.Stages))
	dependents := make([][]int, len(s.Stages))
	var ready []int
	for i, stage := range s.Stages {
		for _, d := range stage.After {
			if d.Run == 0 {
				unmet[i]++
				dependents[d.Stage] = append(dependents[d.Stage], i)
			}
		}
		if unmet[i] == 0 {
			ready = append(ready, i)
		}
	}
	for next := 0; next < len(ready); next++ {
		for _, dependent := range dependents[ready[next]] {
			unmet[dependent]--
			if unmet[dependent] == 0 {
				ready = append(ready, dependent)
			}
		}
	}
	return unmet
}

func (s *Suite) cycleError(first int, cycle []Dependency) error {
	const mostNamed = 8
	stage := s.Stages[first]
	names := []string{stage.Spec.Name}
	for _, d := range cycle {
		names = append(names, s.Stages[d.Stage].Spec.Name)
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed-2], "…", stage.Spec.Name)
	}
	return stage.Errorf(cycle[0].Field, "makes a cycle, in which no run could start: %s", strings.Join(names, " after "))
}
