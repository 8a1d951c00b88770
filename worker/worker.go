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
	"sync"
	"sync/atomic"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/health"
	"ringside/worker/inventory"
	"ringside/worker/keep"
	"ringside/worker/proc"
	"ringside/worker/shipper"
	"ringside/worker/supervisor"
	"ringside/worker/uplink"
)

// Config describes one worker. Server, Token and DataDir are required.
type Config struct {
	Server string // a URL, such as http://host:7464
	Token  string
	// Name is the node's name. Default: the host's.
	Name string
	// DataDir holds the worker's identity, shares and cache. One worker uses it at a time.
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
	log         *slog.Logger
	hello       wire.Hello // with no address if that is the connection's
	env         []string   // ours, less its credentials
	runAs, root string
	shareGPUs   bool
	program     *proc.Program
	folder      *dataFolder
	server      *uplink.Server
	supervisors *supervisor.Pool
	blobs       *blobCache
	held        *keep.Held
	shipper     *shipper.Shipper

	tasks            sync.WaitGroup
	changed          signal // the report may differ
	conditionChanged signal
	drainChanged     signal
	mayDiscard       signal
	discarded        chan []string           // the keys of runs whose held files are gone
	counting         sync.Mutex              // of held files
	drained          atomic.Bool             // as the server last said
	telemetry        chan map[string]float64 // the latest sample that is not yet sent

	mu          sync.Mutex
	allocations []*allocation // oldest first
	assigned    []wire.Allocation
	discards    []string
	findings    map[string][]spec.Finding // by their source
	condition   wire.Condition
	address     string // as last agreed with the server
}

// Run is a worker until ctx ends, and then returns nil and leaves its ranks
// running. It returns an error only for what trying again cannot mend.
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
	w := &worker{log: cmp.Or(config.Log, slog.Default()), env: withoutCredentials(os.Environ(), config.Token),
		runAs: config.RunAs, root: cmp.Or(config.Root, "/"), changed: newSignal(), conditionChanged: newSignal(),
		drainChanged: newSignal(), mayDiscard: newSignal(), discarded: make(chan []string), shareGPUs: config.ShareGPUs,
		telemetry: make(chan map[string]float64, 1), findings: map[string][]spec.Finding{}}
	var err error
	if w.server, err = uplink.New(config.Server, config.Token, config.TLS); err != nil {
		return err
	}
	defer w.server.Close()
	if w.program, err = proc.OpenProgram(config.Executable); err != nil {
		return fmt.Errorf("open the program that supervises ranks: %w", err)
	}
	defer w.program.Close()
	if w.folder, err = openDataFolder(config.DataDir); err != nil {
		return err
	}
	defer w.folder.close()
	w.server.Identify(config.Name, w.folder.workerID)
	if w.runAs != "" {
		if err := w.folder.admitRanks(); err != nil {
			return err
		}
	}
	if w.blobs, err = openBlobCache(w.folder.blobs(), blobCacheBytes, w.server.Download); err != nil {
		return err
	}
	if err := w.describe(ctx, config); err != nil {
		return err
	}
	w.held = &keep.Held{Dir: w.folder.held()}
	w.countHeld()
	w.shipper = shipper.New(w.log)
	w.supervisors = supervisor.NewPool(w.program, w.env)
	defer w.supervisors.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer w.tasks.Wait()
	defer cancel()
	if err := w.adopt(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	w.watchHealth(ctx, config.Health)
	w.tasks.Go(func() { w.keepWarm(ctx) })
	w.tasks.Go(func() { w.discardHeld(ctx) })
	return w.stayConnected(ctx)
}

// keepWarm has a supervisor ready for the next share. It waits a little, so as not to take the CPU from the start of the last.
func (w *worker) keepWarm(ctx context.Context) {
	for ticks := time.Tick(2 * time.Second); ; {
		w.supervisors.Warm()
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
	return checkRunAs(c.RunAs)
}

// describe fills in the hello.
func (w *worker) describe(ctx context.Context, config Config) error {
	node, err := inventory.Discover(ctx, inventory.Options{GPUs: config.GPUs, Slots: config.Slots, Executable: w.program.Name, Env: w.env, Root: w.root})
	if err != nil {
		return err
	}
	maps.Copy(node.Labels, config.Labels)
	for _, finding := range node.Health {
		w.log.Warn(finding.Detail, "advice", finding.Advice)
	}
	w.hello = wire.Hello{
		Protocol: wire.Version, Revision: wire.Revision, Name: config.Name, WorkerID: w.folder.workerID, Version: config.Version, Address: config.Advertise,
		Device: node.Device, Slots: node.Slots, Devices: node.Devices, Labels: node.Labels, Condition: wire.Condition{Health: node.Health},
	}
	w.condition = w.hello.Condition
	return nil
}

// signal wakes one goroutine. Wake-ups that it has not yet taken count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
