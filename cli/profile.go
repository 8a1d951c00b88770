package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) profileCommand() *cobra.Command {
	var request spec.ProfileRequest
	command := a.clientCommand(a.withJSON(&cobra.Command{
		Use:   "profile RUN",
		Short: "Record a few steps of a running run with PyTorch's profiler",
		Long: "Record a few steps of a running run with PyTorch's profiler.\n\n" +
			"Each rank's trace becomes an artifact that Perfetto opens. Those steps are slower than usual.",
		Example: "  ringside profile 12 --steps 5 --world-rank 0 --world-rank 9",
		Args:    takes("a run's id"),
	}), func(cmd *cobra.Command, c *client.Client, args []string) error {
		if request.Steps < 1 {
			return usageErrorf("--steps must be at least 1")
		}
		profile, err := c.StartProfile(cmd.Context(), args[0], request)
		if err != nil {
			return err
		}
		var ranks []int
		for _, trace := range profile.Traces {
			ranks = append(ranks, trace.WorldRank)
		}
		fmt.Fprintf(a.stderr, "recording %s of %s\n", spec.Count(profile.Steps, "step"), describeRanks(ranks))
		profile, err = c.AwaitProfile(cmd.Context(), args[0], profile.ID)
		if err != nil {
			return err
		}
		return a.printProfile(args[0], profile)
	})
	command.Flags().IntVar(&request.Steps, "steps", spec.DefaultProfileSteps, "record `N` optimizer steps, at most 100")
	command.Flags().IntSliceVar(&request.WorldRanks, "world-rank", nil, "record world rank `N`; may be repeated (default: the first, and any straggler)")
	return command
}

// printProfile fails unless every rank has a trace.
func (a *app) printProfile(runID string, profile spec.Profile) error {
	err := printAs(a, profile, func(t table, profile spec.Profile) {
		for _, trace := range profile.Traces {
			outcome := trace.Artifact
			switch {
			case trace.Artifact == "":
				outcome = "FAILED: " + trace.Error
			case trace.Error != "":
				outcome += " (" + trace.Error + ")"
			}
			t.row(fmt.Sprint("rank ", trace.WorldRank), outcome)
		}
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(profile.Traces, func(t spec.Trace) bool { return t.Artifact != "" }) {
		fmt.Fprintf(a.stderr, "Download with: ringside download %s %s\nThen open a trace at https://ui.perfetto.dev\n", runID, profile.Folder)
	}
	if slices.ContainsFunc(profile.Traces, func(t spec.Trace) bool { return t.Artifact == "" }) {
		return exitError{code: exitFailed}
	}
	return nil
}
