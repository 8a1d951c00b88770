package verdict

import (
	"fmt"
	"strings"

	"ringside/spec"
	"ringside/wire"
)

// Summarise words a cause as one sentence, for a run's reason. "rank" in it is always a world rank.
func Summarise(cause *spec.Cause) string {
	evidence, _, _ := strings.Cut(cause.Evidence, "\n")
	who := culprit(cause)
	named := cause.Rank != nil || cause.WorldRank != nil
	describesExit := strings.HasPrefix(evidence, "exited ") || strings.HasPrefix(evidence, "was killed ")
	switch {
	case (cause.Code == spec.CauseExit || cause.Code == spec.CauseKilled) && named && describesExit:
		return who + " " + evidence
	case who != "":
		return cause.Code + " on " + who + ": " + evidence
	}
	return cause.Code + ": " + evidence
}

// culprit words whom a cause names, as in "rank 3 (node-2)". It is empty if the cause names nobody.
func culprit(cause *spec.Cause) string {
	var who string
	switch {
	case cause.WorldRank != nil:
		who = fmt.Sprintf("rank %d", *cause.WorldRank)
	case cause.Rank != nil:
		who = fmt.Sprintf("process %d", *cause.Rank)
	default:
		return cause.Node
	}
	if cause.Node == "" {
		return who
	}
	return who + " (" + cause.Node + ")"
}

// DescribeExit words how a process ended, as in "exited with code 3".
func DescribeExit(exit *wire.Exit) string {
	if exit.Signal != "" {
		return "was killed by " + exit.Signal
	}
	return fmt.Sprintf("exited with code %d", exit.Code)
}
