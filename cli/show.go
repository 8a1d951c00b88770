package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/formats/nccltests"
	"ringside/spec"
)

func (a *app) showCommand() *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{Use: "show RUN", Short: "Show a run: its verdict, ranks and results", Args: takes("a run's id")}),
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			run, err := c.Run(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(run)
			}
			writeVerdict(a.stdout, run)
			writeFacts(a.stdout, c, run)
			writeRanks(a.stdout, run.Ranks)
			for _, write := range []func(context.Context, io.Writer, *client.Client, spec.Run) error{writeSeries, writeSweeps, writeArtifacts} {
				if err := write(cmd.Context(), a.stdout, c, run); err != nil {
					return err
				}
			}
			return nil
		})
}

func writeFacts(w io.Writer, c *client.Client, run spec.Run) {
	fmt.Fprintln(w)
	t := newTable(w)
	t.field("name", run.Name)
	t.field("kind", run.Kind)
	t.field("size", fmt.Sprintf("%s on %s", spec.Count(run.Spec.Ranks(), "rank"), spec.Count(run.Spec.Nodes, "node")))
	t.field("device", string(run.Device))
	t.field("user", run.User)
	t.field("submitted", run.CreatedAt.Local().Format(time.DateTime))
	t.field("page", c.Server()+"/runs/"+run.ID)
	t.flush()
}

// writeRanks shows the ranks that failed first, if there are too many to show all.
func writeRanks(w io.Writer, ranks []spec.Rank) {
	const most = 32
	if len(ranks) == 0 {
		return
	}
	if len(ranks) > most {
		fine := func(r spec.Rank) bool { return r.State != spec.RankLost && (r.ExitCode == nil || *r.ExitCode == 0) }
		ranks = slices.Concat(slices.DeleteFunc(slices.Clone(ranks), fine),
			slices.DeleteFunc(slices.Clone(ranks), func(r spec.Rank) bool { return !fine(r) }))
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

func writeSeries(ctx context.Context, w io.Writer, c *client.Client, run spec.Run) error {
	metrics, err := c.Metrics(ctx, run.ID, client.MetricQuery{Rank: new(-1), Attempt: run.Attempt, MaxPoints: 2})
	if len(metrics.Series) == 0 {
		return err
	}
	fmt.Fprintln(w)
	t := newTable(w)
	t.row("SERIES", "FIRST", "LAST", "AT STEP")
	for _, s := range metrics.Series {
		if len(s.Points) > 0 {
			first, last := s.Points[0], s.Points[len(s.Points)-1]
			t.row(s.Name, fmt.Sprintf("%.6g", first.Value), fmt.Sprintf("%.6g", last.Value), last.Step)
		}
	}
	t.flush()
	return nil
}

func writeSweeps(ctx context.Context, w io.Writer, c *client.Client, run spec.Run) error {
	list, err := c.Sweeps(ctx, run.ID)
	for _, sweep := range list.Sweeps {
		fmt.Fprint(w, "\n", nccltests.Header(sweep, run.Spec.Bench))
		for _, row := range sweep.Rows {
			fmt.Fprint(w, nccltests.Row(row))
		}
		if run.State.Ended() {
			fmt.Fprint(w, nccltests.Footer(sweep))
		}
	}
	return err
}

func writeArtifacts(ctx context.Context, w io.Writer, c *client.Client, run spec.Run) error {
	artifacts, err := c.Artifacts(ctx, run.ID)
	if len(artifacts) == 0 {
		return err
	}
	fmt.Fprintln(w)
	t := newTable(w)
	t.row("ARTIFACT", "BYTES", "NODE")
	for _, artifact := range artifacts {
		t.row(artifact.Name, artifact.Size, artifact.Node)
	}
	t.flush()
	return err
}
