// Package worker is the node daemon. It registers the node with the server, makes
// the allocations on it match the server's assignment, and reports what became of them.
package worker

import (
	"cmp"
	"context"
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
	"ringside/worker/cgroup"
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
	discarded        chan []string // the keys of runs whose held files were deleted
	markersChanged   wake.Signal
	markersSeen      chan map[string]bool    // by path
	countingHeld     sync.Mutex              // keeps an older count from replacing a newer one
	drained          atomic.Bool             // as the server last said
	serverRevision   atomic.Int64            // as the server last said
	telemetry        chan map[string]float64 // the latest sample that is not yet sent

	// mu is taken before any allocation's own lock.
	mu          sync.Mutex
	allocations []*attempt.Allocation // oldest first
	assigned    []wire.Allocation
	discards    []string
	markers     []wire.Marker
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
	unpacked, err := datadir.OpenUnpackedCache(folder.Unpacked())
	if err != nil {
		return err
	}
	defer unpacked.Close()
	env := withoutCredentials(os.Environ(), config.Token)
	w := newWorker(config)
	cgroups := &cgroup.Tree{}
	defer func() {
		if err := cgroups.Close(); err != nil {
			w.log.Warn("cannot restore the worker's cgroup", "error", err)
		}
	}()
	supervisors := supervisor.NewPool(program, env)
	defer supervisors.Close()

	w.node = &attempt.Node{
		Name:        config.Name,
		Root:        cmp.Or(config.Root, "/"),
		RunAs:       config.RunAs,
		Env:         env,
		Program:     program,
		Folder:      folder,
		Blobs:       blobs,
		Unpacked:    unpacked,
		Probe:       datadir.NewInstallation(folder.Probes(), probe.Files()),
		Held:        &keep.Held{Dir: folder.Held()},
		Server:      server,
		Supervisors: supervisors,
		Cgroups:     cgroups,
		Shipper:     shipper.New(config.Name, w.log),
		Log:         w.log,
		Tasks:       &w.tasks,
	}
	if err := w.openImages(ctx, config); err != nil {
		return err
	}
	defer w.node.Images.Close()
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
		markersChanged:   wake.New(),
		markersSeen:      make(chan map[string]bool),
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
	w.tasks.Go(func() { w.answerMarkers(ctx) })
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
	delete(found.Labels, spec.ApptainerLabel)
	if w.node.Apptainer != nil {
		found.Labels[spec.ApptainerLabel] = w.node.Apptainer.Version
	}
	for _, finding := range found.Health {
		w.log.Warn(finding.Detail, "advice", finding.Advice)
	}
	w.node.Device = found.Device
	w.node.Devices = found.Devices
	w.node.Labels = found.Labels
	w.condition = wire.Condition{Health: found.Health}
	offered := inventory.Resources()
	offered.CPUs = cmp.Or(config.Resources.CPUs, offered.CPUs)
	offered.Memory = cmp.Or(config.Resources.Memory, offered.Memory)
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
		Resources: offered,
		Condition: w.condition,
	}
	return nil
}

// withoutCredentials drops the variables that hold the cluster's secrets, by name or by value.
func withoutCredentials(environ []string, token string) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return spec.IsCredential(name) || strings.Contains(value, token)
	})
}
