package cli

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/formats/ranklog"
	"ringside/spec"
)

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
