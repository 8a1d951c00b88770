package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/formats/ranklog"
	"ringside/spec"
)

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	var rank, worldRank, attempt, tail int
	command := a.clientCommand(&cobra.Command{Use: "logs RUN", Short: "Print a run's output", Args: takes("a run's id")},
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			query := client.LogQuery{Attempt: attempt}
			if cmd.Flags().Changed("rank") {
				query.Rank = &rank
			}
			if cmd.Flags().Changed("world-rank") {
				query.WorldRank = &worldRank
			}
			if cmd.Flags().Changed("tail") {
				query.Tail = &tail
			}
			if tail < 0 || worldRank < 0 {
				return usageErrorf("--tail and --world-rank take a number from 0 on")
			}
			show := a.printLog
			if follow {
				show = a.followLog
			}
			printed, err := show(cmd.Context(), c, args[0], query)
			if err != nil {
				return err
			}
			if !printed && query.WorldRank != nil && (query.Tail == nil || tail > 0) {
				fmt.Fprintf(a.stderr, "ringside: no line of run %s can be told to be world rank %d's; leave --world-rank out to see all output\n", args[0], worldRank)
			}
			return nil
		})
	flags := command.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "go on printing until the run ends; Ctrl-C leaves the run alone")
	flags.IntVar(&rank, "rank", 0, "print exactly what rank `N` wrote (default all ranks, each line behind its [rank])")
	flags.IntVar(&worldRank, "world-rank", 0, "print the lines that can be told to be world rank `N`'s, such as those behind [rankN]: under torchrun")
	flags.IntVar(&attempt, "attempt", 0, "print attempt `N` (default the current one)")
	flags.IntVar(&tail, "tail", 0, "start with the last `N` lines (default all)")
	return command
}

// printLog prints the log as it stands, and reports whether there was any.
func (a *app) printLog(ctx context.Context, c *client.Client, id string, query client.LogQuery) (printed bool, err error) {
	log, err := c.Logs(ctx, id, query)
	if err != nil {
		return false, err
	}
	defer log.Close()
	size, err := io.Copy(a.stdout, log)
	return size > 0, err
}

// followLog prints the log until the run ends, and reports whether there was any.
func (a *app) followLog(ctx context.Context, c *client.Client, id string, query client.LogQuery) (printed bool, err error) {
	log := ranklog.NewWriter(a.stdout, nil)
	if query.Rank == nil && query.WorldRank == nil {
		log = ranklog.NewWriter(a.stdout, ranklog.Prefix)
	}
	if query.Tail != nil {
		log.StartMidway()
	}
	err = c.FollowLog(ctx, id, query, func(chunk spec.LogChunk) error {
		printed = true
		if chunk.WorldRank != nil { // the server has picked the lines, and marked what is missing
			_, err := io.WriteString(a.stdout, chunk.Text)
			return err
		}
		return log.Write(chunk)
	})
	return printed, cmp.Or(err, log.Flush())
}
