package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/formats/nccltests"
	"ringside/spec"
)

func (a *app) showCommand() *cobra.Command {
	var csv bool
	var rank int
	var filter string
	command := a.clientCommand(a.withJSON(&cobra.Command{Use: "show RUN", Short: "Show a run: its verdict, ranks and results", Args: takes("a run's id")}),
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			switch {
			case csv:
				return a.showCSV(cmd.Context(), c, args[0])
			case cmd.Flags().Changed("environment"):
				return a.showEnvironment(cmd.Context(), c, args[0], rank)
			case filter != "" && !a.json:
				return a.showSeries(cmd.Context(), c, args[0], filter)
			}
			return a.show(cmd.Context(), c, args[0])
		})
	command.Flags().BoolVar(&csv, "csv", false, "print only its sweeps, as CSV")
	command.Flags().StringVar(&filter, "series", "", "print only the series that have `TEXT` in their names")
	command.Flags().IntVar(&rank, "environment", 0, "print only the variables that `RANK` was started with")
	return command
}

func (a *app) showCSV(ctx context.Context, c *client.Client, id string) error {
	list, err := c.Sweeps(ctx, id)
	if err != nil {
		return err
	}
	if len(list.Sweeps) == 0 {
		return fmt.Errorf("run %s has no sweep", id)
	}
	return nccltests.WriteCSV(a.stdout, list.Sweeps)
}

func (a *app) showSeries(ctx context.Context, c *client.Client, id, filter string) error {
	run, err := c.Run(ctx, id)
	if err != nil {
		return err
	}
	return writeSeries(ctx, a.stdout, c, run, filter)
}

func (a *app) showEnvironment(ctx context.Context, c *client.Client, id string, rank int) error {
	environment, err := c.Environment(ctx, id, rank, 0)
	if err != nil {
		return err
	}
	return printAs(a, environment, func(t table, e spec.Environment) {
		for _, name := range slices.Sorted(maps.Keys(e.Variables)) {
			t.row(name + "=" + e.Variables[name])
		}
	})
}

func (a *app) show(ctx context.Context, c *client.Client, id string) error {
	run, err := c.Run(ctx, id)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(run)
	}
	writeVerdict(a.stdout, run)
	writeFacts(a.stdout, c, run)
	writeGoodput(a.stdout, run.Goodput)
	writeAttempts(a.stdout, run.Attempts)
	writeRanks(a.stdout, run.Ranks)
	writeHeldFiles(a.stdout, run.HeldFiles)
	if err := writeSeries(ctx, a.stdout, c, run, ""); err != nil {
		return err
	}
	if err := writeSweeps(ctx, a.stdout, c, run); err != nil {
		return err
	}
	return writeArtifacts(ctx, a.stdout, c, run)
}

func writeAttempts(w io.Writer, attempts []spec.Attempt) {
	if len(attempts) < 2 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w)
	t.row("ATTEMPT", "STARTED", "END")
	for _, attempt := range attempts {
		t.row(attempt.Number, localTime(attempt.StartedAt), attempt.Reason)
	}
	t.flush()
}

func writeFacts(w io.Writer, c *client.Client, run spec.Run) {
	fmt.Fprintln(w)
	t := newTable(w)
	t.field("name", run.Name)
	t.field("kind", run.Kind)
	t.field("group", run.Group)
	t.field("parameters", describeParameters(run.Parameters))
	t.field("size", fmt.Sprintf("%s on %s", spec.Count(run.Spec.Ranks(), "rank"), spec.Count(run.Spec.Nodes, "node")))
	t.field("device", string(run.Device))
	if f := run.Fabric; f != nil {
		t.field("network", describeFabric(f))
	}
	writeImages(t, run)
	t.field("user", run.User)
	t.field("submitted", localTime(run.CreatedAt))
	writeSettings(t, run)
	t.field("folder", run.RunDir)
	t.field("page", c.Server()+"/runs/"+run.ID)
	t.flush()
}

func describeParameters(parameters map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		pairs = append(pairs, name+"="+parameters[name])
	}
	return strings.Join(pairs, ", ")
}

func describeFabric(f *spec.Fabric) string {
	text := fmt.Sprintf("%s, by NCCL %s", cmp.Or(f.Network, "unknown"), f.Library)
	switch {
	case f.GPUDirect == nil:
		return text
	case *f.GPUDirect:
		return text + ", with GPUDirect"
	}
	return text + ", without GPUDirect"
}

// writeRanks lists the ranks. If there are too many to list all, those that failed come first.
func writeRanks(w io.Writer, ranks []spec.Rank) {
	const most = 32
	if len(ranks) == 0 {
		return
	}
	if len(ranks) > most {
		ranks = failedFirst(ranks)
	}
	fmt.Fprintln(w)
	t := newTable(w)
	t.row("RANK", "NODE", "STATE", "PID", "EXIT")
	for _, rank := range ranks[:min(len(ranks), most)] {
		exit := "-"
		if rank.ExitCode != nil {
			exit = fmt.Sprint(*rank.ExitCode)
		}
		if rank.Signal != "" {
			exit += " (" + rank.Signal + ")"
		}
		t.row(rank.Rank, rank.Node, rank.State, rank.PID, exit)
	}
	t.flush()
	if len(ranks) > most {
		fmt.Fprintf(w, "and %d more; --json has them all\n", len(ranks)-most)
	}
}

func failedFirst(ranks []spec.Rank) []spec.Rank {
	var failed, others []spec.Rank
	for _, rank := range ranks {
		if rank.State == spec.RankLost || (rank.ExitCode != nil && *rank.ExitCode != 0) {
			failed = append(failed, rank)
		} else {
			others = append(others, rank)
		}
	}
	return append(failed, others...)
}

func writeSweeps(ctx context.Context, w io.Writer, c *client.Client, run spec.Run) error {
	list, err := c.Sweeps(ctx, run.ID)
	if err != nil {
		return err
	}
	printSweeps(w, list.Sweeps, run.Spec.Bench, run.State.Ended())
	return nil
}

func printSweeps(w io.Writer, sweeps []spec.Sweep, bench *spec.Bench, whole bool) {
	for _, sweep := range sweeps {
		fmt.Fprint(w, "\n", nccltests.Header(sweep, bench))
		for _, row := range sweep.Rows {
			fmt.Fprint(w, nccltests.Row(row))
		}
		if whole {
			fmt.Fprint(w, nccltests.Footer(sweep))
		}
	}
}

func writeArtifacts(ctx context.Context, w io.Writer, c *client.Client, run spec.Run) error {
	artifacts, err := c.Artifacts(ctx, run.ID)
	if err != nil {
		return err
	}
	if len(artifacts) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	t := newTable(w)
	t.row("ARTIFACT", "BYTES", "NODE", "ATTEMPT")
	for _, artifact := range artifacts {
		t.row(artifact.Name, artifact.Size, artifact.Node, artifact.Attempt)
	}
	t.flush()
	return nil
}

func writeHeldFiles(w io.Writer, held []spec.HeldFiles) {
	if len(held) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w)
	t.row("HELD ON", "FILES", "BYTES", "FOLDER")
	for _, h := range held {
		t.row(h.Node, h.Files, h.Bytes, h.Path)
	}
	t.flush()
}
