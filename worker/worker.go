// Package worker is the node daemon. It registers the node with the server, makes
// the allocations on it match the server's assignment, and reports what became of them.
package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ringside/probe"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/attempt"
	"ringside/worker/datadir"
	"ringside/worker/health"
	"ringside/worker/inventory"
	"ringside/worker/keep"
	"ringside/worker/proc"
	"ringside/worker/shipper"
	"ringside/worker/supervisor"
	"ringside/worker/uplink"
	"ringside/worker/wake"
)

// RunAsOwner is the [Config.RunAs] that gives each run's ranks the Unix account of the run's user.
const RunAsOwner = attempt.RunAsOwner

// Config describes one worker. Server, Token and DataDir are required.
type Config struct {
	Server string // a URL, such as http://host:7464
	Token  string
	// Name is the node's name. Default: the host's.
	Name string
	// DataDir holds the worker's identity, allocations and cache. One worker uses it at a time.
	DataDir string
	// Advertise is the host or IP at which other nodes reach this one. Default:
	// the local address of the connection to the server.
	Advertise string
	Version   string
	// Slots is the number of ranks that a node without GPUs takes. Default: the CPU count.
	Slots int
	// Labels are laid over those that the worker finds.
	Labels map[string]string
	// GPUs picks by index among those that CUDA_VISIBLE_DEVICES allows. Nil is all
	// of them, and an empty list makes a CPU node.
	GPUs []int
	// ShareGPUs offers GPUs although other programs use them.
	ShareGPUs bool
	TLS       *tls.Config
	// RunAs is the account that ranks get, or [RunAsOwner]. Default: the worker's own.
	RunAs string
	// Root is where /sys, /dev and /etc are found. Default: /.
	Root   string
	Health health.Options
	// Executable runs supervisors and CPU ranks. Default: this program.
	Executable string
	Log        *slog.Logger
}

type worker struct {
	log       *slog.Logger
	node      *attempt.Node
	hello     wire.Hello // its address is empty if the connection's is to be used
	shareGPUs bool

	tasks            sync.WaitGroup
	changed          wake.Signal // raised when the report may differ
	conditionChanged wake.Signal
	drainChanged     wake.Signal
	mayDiscard       wake.Signal
	discarded        chan []string           // the keys of runs whose held files were deleted
	countingHeld     sync.Mutex              // keeps an older count from replacing a newer one
	drained          atomic.Bool             // as the server last said
	serverRevision   atomic.Int64            // as the server last said
	telemetry        chan map[string]float64 // the latest sample that is not yet sent

	// mu is taken before any allocation's own lock.
	mu          sync.Mutex
	allocations []*attempt.Allocation // oldest first
	assigned    []wire.Allocation
	discards    []string
	findings    map[string][]spec.Finding // by their source
	condition   wire.Condition
	address     string // as last agreed with the server
}

// Run runs a worker until ctx ends, and then returns nil and leaves its ranks
// running. It returns an error only if retrying cannot help.
func Run(ctx context.Context, config Config) error {
	if err := proc.Supported(); err != nil {
		return err
	}
	if config.Name == "" {
		config.Name, _ = os.Hostname() // an empty one is refused below
	}
	if err := config.check(); err != nil {
		return err
	}
	server, err := uplink.New(config.Server, config.Token, config.TLS)
	if err != nil {
		return err
	}
	defer server.Close()
	program, err := proc.OpenProgram(config.Executable)
	if err != nil {
		return fmt.Errorf("open the program that supervises ranks: %w", err)
	}
	defer program.Close()
	folder, err := datadir.Open(config.DataDir)
	if err != nil {
		return err
	}
	defer folder.Close()
	server.Identify(config.Name, folder.WorkerID)
	if config.RunAs != "" {
		if err := folder.AdmitRanks(); err != nil {
			return err
		}
	}
	blobs, err := datadir.OpenBlobCache(folder.Blobs(), datadir.BlobCacheBytes, server.Download)
	if err != nil {
		return err
	}
	env := withoutCredentials(os.Environ(), config.Token)
	supervisors := supervisor.NewPool(program, env)
	defer supervisors.Close()

	w := newWorker(config)
	w.node = &attempt.Node{
		Name:        config.Name,
		Root:        cmp.Or(config.Root, "/"),
		RunAs:       config.RunAs,
		Env:         env,
		Program:     program,
		Folder:      folder,
		Blobs:       blobs,
		Probe:       datadir.NewInstallation(folder.Probes(), probe.Files()),
		Held:        &keep.Held{Dir: folder.Held()},
		Server:      server,
		Supervisors: supervisors,
		Shipper:     shipper.New(w.hello.Name, w.log),
		Log:         w.log,
		Tasks:       &w.tasks,
	}
	if err := w.describe(ctx, config); err != nil {
		return err
	}
	return w.serve(ctx, config.Health)
}

func newWorker(config Config) *worker {
	return &worker{
		log:              cmp.Or(config.Log, slog.Default()),
		shareGPUs:        config.ShareGPUs,
		changed:          wake.New(),
		conditionChanged: wake.New(),
		drainChanged:     wake.New(),
		mayDiscard:       wake.New(),
		discarded:        make(chan []string),
		telemetry:        make(chan map[string]float64, 1),
		findings:         map[string][]spec.Finding{},
	}
}

// serve starts the worker's goroutines, and returns when they have all ended.
func (w *worker) serve(ctx context.Context, healthOptions health.Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer w.tasks.Wait()
	defer cancel()
	w.countHeld()
	if err := w.adopt(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	w.pruneProbes()
	w.watchHealth(ctx, healthOptions)
	w.tasks.Go(func() { w.keepWarm(ctx) })
	w.tasks.Go(func() { _, _ = w.node.Probe.Path() }) // The first run then need not wait, and it reports any error.
	w.tasks.Go(func() { w.discardHeld(ctx) })
	return w.stayConnected(ctx)
}

// pruneProbes deletes the probes that earlier releases installed, unless an adopted allocation may be using one.
func (w *worker) pruneProbes() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.allocations) == 0 {
		w.node.Probe.Prune()
	}
}

// keepWarm keeps a supervisor ready for the next allocation. It polls, because starting
// one as soon as the last is taken would compete for the CPU with that run's start.
func (w *worker) keepWarm(ctx context.Context) {
	ticks := time.Tick(2 * time.Second)
	for {
		w.node.Supervisors.Warm()
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (c *Config) check() error {
	switch {
	case !spec.ValidNodeName(c.Name):
		return fmt.Errorf("%q cannot be a node's name; use %s", c.Name, spec.NodeNameRule)
	case c.Slots < 0:
		return fmt.Errorf("a node cannot have %d slots", c.Slots)
	case c.DataDir == "":
		return fmt.Errorf("node %s needs a data folder", c.Name)
	}
	return attempt.CheckRunAs(c.RunAs)
}

// describe discovers the node's hardware, and fills in the hello.
func (w *worker) describe(ctx context.Context, config Config) error {
	found, err := inventory.Discover(ctx, inventory.Options{
		GPUs:       config.GPUs,
		Slots:      config.Slots,
		Executable: w.node.Program.Name,
		Env:        w.node.Env,
		Root:       w.node.Root,
	})
	if err != nil {
		return err
	}
	maps.Copy(found.Labels, config.Labels)
	for _, finding := range found.Health {
		w.log.Warn(finding.Detail, "advice", finding.Advice)
	}
	w.node.Device = found.Device
	w.node.Devices = found.Devices
	w.node.Labels = found.Labels
	w.condition = wire.Condition{Health: found.Health}
	w.hello = wire.Hello{
		Protocol:  wire.Version,
		Revision:  wire.Revision,
		Name:      config.Name,
		WorkerID:  w.node.Folder.WorkerID,
		Version:   config.Version,
		Address:   config.Advertise,
		Device:    found.Device,
		Slots:     found.Slots,
		Devices:   found.Devices,
		Labels:    found.Labels,
		Condition: w.condition,
	}
	return nil
}

// withoutCredentials drops the variables that hold the cluster's secrets, by name or by value.
func withoutCredentials(environ []string, token string) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		switch name {
		case "RINGSIDE_TOKEN", "RINGSIDE_ADMIN_TOKEN", "RINGSIDE_WORKER_TOKEN", "RINGSIDE_DB", "RINGSIDE_SECRETS_KEY", "RINGSIDE_WEBHOOK_SECRET":
			return true
		default:
			return strings.Contains(value, token)
		}
	})
}
