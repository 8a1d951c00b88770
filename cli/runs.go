package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/formats/ranklog"
	"ringside/spec"
)

func (a *app) lsCommand() *cobra.Command {
	var query client.RunQuery
	var states []string
	command := a.clientCommand(a.withJSON(&cobra.Command{Use: "ls", Short: "List runs, newest first", Args: takes()}),
		func(cmd *cobra.Command, c *client.Client, _ []string) error {
			for _, state := range states {
				query.States = append(query.States, spec.State(state))
			}
			list, err := c.Runs(cmd.Context(), query)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(list)
			}
			a.printRuns(list)
			return nil
		})
	command.Flags().IntVar(&query.Limit, "limit", 50, "show at most `N` runs")
	command.Flags().StringSliceVar(&states, "state", nil, "only runs in these `STATES`, such as queued,running")
	return command
}

func (a *app) printRuns(list spec.RunList) {
	if len(list.Runs) == 0 {
		fmt.Fprintln(a.stderr, "No runs. Try: ringside bench all_reduce -b 8 -e 64M -f 2 --nodes 2")
		return
	}
	t := newTable(a.stdout)
	t.row("ID", "NAME", "KIND", "STATE", "RANKS", "DEVICE", "USER", "AGE", "TIME", "REASON")
	for _, run := range list.Runs {
		t.row(run.ID, run.Name, run.Kind, run.State, fmt.Sprintf("%dx%d", run.Spec.Nodes, run.Spec.RanksPerNode),
			cmp.Or(run.Device, "-"), run.User, span(time.Since(run.CreatedAt)), duration(run), run.Reason)
	}
	t.flush()
	if list.Next != "" {
		fmt.Fprintln(a.stderr, "There are older runs; raise --limit to see them.")
	}
}

func (a *app) cancelCommand() *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{Use: "cancel RUN", Short: "Cancel a run", Args: takes("a run's id")}),
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			run, err := c.Cancel(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(run)
			}
			writeVerdict(a.stdout, run)
			return nil
		})
}

func (a *app) logsCommand() *cobra.Command {
	var query client.LogQuery
	var follow bool
	var rank int
	command := a.clientCommand(&cobra.Command{Use: "logs RUN", Short: "Print a run's output", Args: takes("a run's id")},
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			if cmd.Flags().Changed("rank") {
				query.Rank = &rank
			}
			// This also has the server judge the rank and the attempt before any following.
			log, err := c.Logs(cmd.Context(), args[0], query)
			if err != nil {
				return err
			}
			if follow {
				_ = log.Close()
				return a.followLog(cmd, c, args[0], query)
			}
			defer log.Close()
			_, err = io.Copy(a.stdout, log)
			return err
		})
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing until the run ends; Ctrl-C leaves the run alone")
	command.Flags().IntVar(&rank, "rank", 0, "print exactly what rank `N` wrote (default all ranks, each line behind its [rank])")
	command.Flags().IntVar(&query.Attempt, "attempt", 0, "print attempt `N` (default the current one)")
	return command
}

func (a *app) followLog(cmd *cobra.Command, c *client.Client, id string, query client.LogQuery) error {
	log := ranklog.NewWriter(a.stdout, nil)
	if query.Rank == nil {
		log = ranklog.NewWriter(a.stdout, ranklog.Prefix)
	}
	_, err := c.Follow(cmd.Context(), id, "", client.Follower{Log: func(chunk spec.LogChunk) error {
		if (query.Rank != nil && chunk.Rank != *query.Rank) || (query.Attempt != 0 && chunk.Attempt != query.Attempt) {
			return nil
		}
		return writeChunk(log, chunk)
	}})
	return cmp.Or(err, log.Flush())
}
