package scheduler

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ringside/spec"
)

// gateReason is true for as long as a stage's runs are gated, so it is never rewritten.
func gateReason(suite *spec.Suite, index int, stageIDs []int64) string {
	stage := suite.Stages[index]
	switch {
	case suite.InOrder && index > 0:
		return fmt.Sprintf("waiting for run %d (%s) to end", stageIDs[index-1], suite.Stages[index-1].Spec.Name)
	case len(stage.Waits) > 0 && stage.Spec.Matrix == nil:
		return "waiting for " + describeWaits(suite, stage)
	case len(stage.Waits) > 0:
		return reasonTurn(stage.Spec.MaxParallel) + ", and first for " + describeWaits(suite, stage)
	case stage.Spec.Matrix == nil && len(stage.After) == 0:
		return spec.ReasonSubmitted
	case stage.Spec.Matrix == nil:
		return fmt.Sprintf("waiting for %s to succeed", describeDependencies(suite, stage))
	}
	reason := reasonTurn(stage.Spec.MaxParallel)
	if len(stage.After) > 0 {
		reason += ", after the success of " + describeDependencies(suite, stage)
	}
	return reason
}

func reasonTurn(maxParallel int) string {
	if maxParallel == 0 {
		return "waiting for its turn in its matrix"
	}
	return fmt.Sprintf("waiting for its turn in its matrix (max_parallel: %d)", maxParallel)
}

func describeDependencies(suite *spec.Suite, stage spec.Stage) string {
	const mostNamed = 3
	var names []string
	for _, d := range stage.After[:min(len(stage.After), mostNamed)] {
		if d.Run != 0 {
			names = append(names, fmt.Sprintf("run %d", d.Run))
		} else {
			names = append(names, suite.Stages[d.Stage].Spec.Name)
		}
	}
	if more := len(stage.After) - mostNamed; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return english.WordSeries(names, "and")
}

// describeWaits is like "run 7 to end and group 3 to succeed".
func describeWaits(suite *spec.Suite, stage spec.Stage) string {
	const mostNamed = 3
	var parts []string
	if len(stage.After) > 0 {
		parts = append(parts, describeDependencies(suite, stage)+" to succeed")
	}
	for _, wait := range stage.Waits[:min(len(stage.Waits), mostNamed)] {
		if wait.Singleton {
			parts = append(parts, "earlier runs of its name to end")
			continue
		}
		parts = append(parts, wait.Words())
	}
	if len(stage.Waits) > mostNamed {
		parts = append(parts, "more")
	}
	return strings.Join(parts, " and ")
}
