package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"ringside/api"
	"ringside/client"
	"ringside/internal/version"
	"ringside/server/access"
	"ringside/spec"
	"ringside/worker"
	"ringside/worker/inventory"
)

type upOptions struct {
	serverOptions
	workers, slots int
	demo           bool
}

func (a *app) upCommand() *cobra.Command {
	var options upOptions
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a server and workers on this machine",
		Long: "Run a server and workers on this machine, and print a link that signs a browser in.\n\n" +
			"Ctrl-C cancels the runs that have not ended and waits for their processes.\n" +
			"The history stays in the data folder.",
		Example: "  ringside up --demo",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("workers") && options.workers < 1 {
				return usageErrorf("--workers must be at least 1; for a server alone, use `ringside server`")
			}
			if options.slots < 1 {
				return usageErrorf("--slots must be at least 1")
			}
			return a.up(cmd.Context(), options)
		},
	}
	options.addFlags(command.Flags())
	command.Flags().IntVar(&options.workers, "workers", 0, "start `N` workers, which divide any GPUs among them (default 2, or 1 on a machine with GPUs)")
	command.Flags().IntVar(&options.slots, "slots", 4, "`N` CPU ranks for each worker, on a machine without GPUs")
	command.Flags().BoolVar(&options.demo, "demo", false, "run a benchmark and then a training run")
	return command
}

func (a *app) up(ctx context.Context, o upOptions) error {
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, withHangup(os.Interrupt, syscall.SIGTERM)...)
	defer signal.Stop(interrupts)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed output must not cut the clean-up short.

	workers, err := planWorkers(ctx, o)
	if err != nil {
		return err
	}
	var level slog.LevelVar
	level.Set(slog.LevelWarn)
	s, err := openServer(ctx, o.serverOptions, a.logger(&level))
	if err != nil {
		return err
	}
	defer s.close()
	c, err := client.New(client.Config{Server: s.url, Token: s.config.AdminToken})
	if err != nil {
		return err
	}
	defer c.Close()

	serving, stopServer := context.WithCancel(ctx)
	server, serving := errgroup.WithContext(serving)
	server.Go(func() error { return api.Serve(serving, s.Server, s.listener) })
	working, stopWorkers := context.WithCancel(serving)
	nodes, working := errgroup.WithContext(working)
	for _, config := range workers {
		config.Server = s.url
		config.Token = s.config.WorkerToken
		config.Log = s.config.Log.With("node", config.Name)
		config.DataDir = workerDir(s.dir, config.Name)
		nodes.Go(func() error { return worker.Run(working, config) })
	}

	err = a.runUntilInterrupted(working, s, c, workers, o.demo, interrupts)
	if working.Err() != nil {
		err = nil // The server or a worker failed, and its own error says more.
	}
	level.Set(slog.LevelError) // Otherwise the server and the workers warn that they have lost each other.
	stopWorkers()
	err = errors.Join(err, nodes.Wait())
	stopServer()
	return errors.Join(err, server.Wait())
}

// planWorkers names the workers, and divides this machine's GPUs among them.
func planWorkers(ctx context.Context, o upOptions) ([]worker.Config, error) {
	machine, err := inventory.Discover(ctx, inventory.Options{})
	if err != nil {
		return nil, err
	}
	count := o.workers
	gpus := machine.Devices
	switch {
	case count == 0 && machine.Device == spec.DeviceCPU:
		count = 2
	case count == 0:
		count = 1
	case len(gpus) > 0 && count > len(gpus):
		return nil, usageErrorf("--workers %d needs a GPU for each, and this machine has %d; ask for fewer, or hide them with CUDA_VISIBLE_DEVICES=",
			count, len(gpus))
	}
	configs := make([]worker.Config, count)
	for i := range configs {
		configs[i] = worker.Config{Name: fmt.Sprintf("node-%d", i+1), Slots: o.slots, Version: version.String()}
		for _, gpu := range gpus[i*len(gpus)/count : (i+1)*len(gpus)/count] {
			configs[i].GPUs = append(configs[i].GPUs, gpu.Index)
		}
	}
	return configs, nil
}

// runUntilInterrupted prints the sign-in link, runs the demo if asked to, waits for an interrupt, and ends the runs.
func (a *app) runUntilInterrupted(ctx context.Context, s *localServer, c *client.Client, workers []worker.Config, demo bool, interrupts <-chan os.Signal) error {
	nodes, err := awaitNodes(ctx, c, workers)
	if err != nil {
		return err
	}
	admin, err := s.Access.ByToken(ctx, s.config.AdminToken)
	if err != nil {
		return err
	}
	code, err := s.Access.NewLink(ctx, admin)
	if err != nil {
		return err
	}
	defer s.Access.EndSession(ctx, code) //nolint:errcheck // the link expires by itself too
	a.greet(s, nodes, code)

	showing, stopDemo := context.WithCancel(ctx)
	var show sync.WaitGroup
	if demo {
		show.Go(func() { a.demo(showing, c, nodes) })
	}
	select {
	case <-interrupts:
	case <-ctx.Done():
	}
	stopDemo()
	show.Wait()
	return a.endRunsUnlessInterrupted(ctx, s, c, interrupts)
}

// endRunsUnlessInterrupted is [app.endRuns], but a second interrupt stops the wait.
func (a *app) endRunsUnlessInterrupted(ctx context.Context, s *localServer, c *client.Client, interrupts <-chan os.Signal) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	ended := make(chan error, 1)
	go func() { ended <- a.endRuns(ctx, s, c) }()
	select {
	case err := <-ended:
		return err
	case <-interrupts:
		giveUp()
		<-ended //nolint:errcheck // its error is only that it was cancelled
		return errors.New("interrupted again, so ranks that ignore SIGTERM may be left; the next `ringside up` ends them")
	}
}

// awaitNodes returns the workers' nodes once all are connected.
func awaitNodes(ctx context.Context, c *client.Client, workers []worker.Config) ([]spec.Node, error) {
	ours := map[string]bool{}
	for _, config := range workers {
		ours[config.Name] = true
	}
	for {
		list, err := c.Nodes(ctx)
		if err != nil {
			return nil, err
		}
		var nodes []spec.Node
		for _, node := range list.Nodes {
			if node.Connected && ours[node.Name] {
				nodes = append(nodes, node)
			}
		}
		if len(nodes) == len(workers) {
			return nodes, nil
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (a *app) greet(s *localServer, nodes []spec.Node, code string) {
	slots := 0
	unit := "CPU slot"
	for _, node := range nodes {
		slots += node.Slots
		if node.Device == spec.DeviceAscend {
			unit = "NPU"
		} else if node.Device != spec.DeviceCPU {
			unit = "GPU"
		}
	}
	fmt.Fprintf(a.stdout, "Ringside is up at %s, with %s and %s.\n\n  Open %[1]s/signin?code=%[4]s\n\n",
		s.url, spec.Count(len(nodes), "worker"), spec.Count(slots, unit), code)
	fmt.Fprintf(a.stdout, "Anyone who has that link can sign in as the admin, any number of times, for %.0f hours or until you stop this.\n\n", access.LinkLife.Hours())
	if found, _ := a.findServer(adminTokenFile); !sameAddress(found.Server, s.url) || found.Token != s.config.AdminToken {
		fmt.Fprintf(a.stdout, "For the command line:\n  export RINGSIDE_SERVER=%s RINGSIDE_TOKEN=%s\n\n", s.url, describeToken(s.dir, adminTokenFile))
	}
	fmt.Fprintln(a.stdout, "Ctrl-C cancels any runs and stops.")
}

// endRuns cancels runs until none is left, newest first so that no queued run
// takes the slots of one that has just ended.
func (a *app) endRuns(ctx context.Context, s *localServer, c *client.Client) error {
	for {
		open, err := c.Runs(ctx, client.RunQuery{States: []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping}})
		if err != nil {
			return err
		}
		if len(open.Runs) == 0 {
			return nil
		}
		count := spec.Count(len(open.Runs), "run")
		if open.Next != "" {
			count = "more than " + count
		}
		fmt.Fprintf(a.stderr, "\nCancelling %s; Ctrl-C again to stop waiting.\n", count)
		if err := s.cancelWithGroups(ctx, open.Runs, "cancelled because `ringside up` was stopped"); err != nil {
			return err
		}
		for _, run := range open.Runs {
			if _, err := c.Wait(ctx, run.ID); err != nil {
				return err
			}
		}
	}
}
