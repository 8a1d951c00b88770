package cli

import (
	"cmp"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ringside/internal/version"
	"ringside/spec"
	"ringside/worker"
)

func (a *app) workerCommand() *cobra.Command {
	var config worker.Config
	var labels []string
	var memory string
	command := &cobra.Command{
		Use:   "worker",
		Short: "Join this machine to a cluster",
		Long: "Join this machine to a cluster, with a slot for each of its GPUs.\n\n" +
			"The worker dials the server with the token in RINGSIDE_TOKEN, and reconnects by\n" +
			"itself. Stopping it leaves ranks running, and the next worker adopts them.",
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := parseOffer(&config.Resources, memory); err != nil {
				return err
			}
			if err := a.completeWorker(&config, labels); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return worker.Run(ctx, config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&a.server, "server", "", serverUsage)
	flags.StringVar(&a.ca, "ca", "", caUsage)
	flags.StringVar(&config.Name, "name", "", "the node's `NAME` (default the host name)")
	flags.StringVar(&config.DataDir, "data", "", "the `DIR` for ranks' output and inputs (default ~/.local/share/ringside/workers/NAME)")
	flags.IntVar(&config.Slots, "slots", 0, "`N` CPU ranks, on a node without GPUs (default one for each core)")
	flags.IntVar(&config.Resources.CPUs, "cpus", 0, "offer `N` cores to runs (default those that the worker may use, less a reserve)")
	flags.StringVar(&memory, "memory", "", "offer this `SIZE` of memory to runs, such as 480G (default what the worker may use, less a reserve)")
	flags.StringArrayVar(&labels, "label", nil, "a label, `K=V`, for selectors; may be repeated")
	flags.StringVar(&config.Advertise, "advertise", "", "the `HOST` at which other nodes reach this one (default its address towards the server)")
	flags.StringVar(&config.RunAs, "run-as", "", "give ranks the Unix account `USER`, or with owner that of their run's user; needs root")
	flags.BoolVar(&config.ShareGPUs, "share-gpus", false, "offer GPUs although other programs use them")
	flags.Var(funcFlag{func(size string) error { return config.ImageCache.UnmarshalText([]byte(size)) }}, "image-cache", "keep images up to this `SIZE` (default 100G)")
	flags.StringArrayVar(&config.InsecureRegistries, "insecure-registry", nil, "pull from this `HOST[:PORT]` without TLS; may be repeated")
	flags.StringVar(&config.Root, "host-root", "/", "the `DIR` that holds the node's sys, dev and etc, for a worker in a container")
	flags.StringVar(&config.Health.KernelLog, "kernel-log", "", "the `FILE` in which Xid events appear (default /dev/kmsg)")
	flags.DurationVar(&config.Health.Interval, "health-interval", 15*time.Second, "the time between two samples of telemetry")
	flags.StringArrayVar(&config.Health.Checks, "check", nil, "a `PROGRAM` whose failure drains the node; may be repeated")
	flags.DurationVar(&config.Health.CheckInterval, "check-interval", 5*time.Minute, "the pause between two runs of a check")
	flags.DurationVar(&config.Health.CheckTimeout, "check-timeout", time.Minute, "how long a check may take before it counts as failed")
	return command
}

func (a *app) completeWorker(config *worker.Config, labels []string) error {
	hostname, _ := os.Hostname() // An empty name is refused below.
	config.Name = cmp.Or(config.Name, hostname)
	if !spec.ValidNodeName(config.Name) {
		return usageErrorf("%q is not a node's name; give --name with %s", config.Name, spec.NodeNameRule)
	}
	if config.Slots < 0 {
		return usageErrorf("--slots cannot be negative")
	}
	if h := config.Health; min(h.Interval, h.CheckInterval, h.CheckTimeout) < 10*time.Millisecond {
		return usageErrorf("--health-interval, --check-interval and --check-timeout must be 10ms or more")
	}
	for _, program := range config.Health.Checks {
		if _, err := exec.LookPath(program); err != nil {
			return usageErrorf("--check takes a program with no arguments: %v", err)
		}
	}
	parsed, err := parseLabels(labels)
	if err != nil {
		return err
	}
	config.Labels = parsed
	c, found, err := a.connect(workerTokenFile)
	if err != nil {
		return err
	}
	if found.Token == "" {
		return usageErrorf("a worker needs a token; set RINGSIDE_TOKEN to the server's worker token")
	}
	config.Server = c.Server()
	config.Token = strings.TrimSpace(found.Token)
	config.TLS = found.TLS
	config.DataDir = cmp.Or(config.DataDir, workerDir(defaultDataDir(), config.Name))
	config.Version = version.String()
	config.Log = a.logger(slog.LevelInfo)
	return nil
}

// parseOffer checks --cpus, and adds --memory.
func parseOffer(offer *spec.Resources, memory string) error {
	if offer.CPUs < 0 {
		return usageErrorf("--cpus cannot be negative")
	}
	if memory == "" {
		return nil
	}
	if err := offer.Memory.UnmarshalText([]byte(memory)); err != nil {
		return usageErrorf("--memory %q %v", memory, err)
	}
	return nil
}

// workerDir includes the node's name, since the nodes of a cluster often share a home folder.
func workerDir(data, name string) string { return filepath.Join(data, "workers", name) }
