// Package health watches a node: its telemetry, its kernel log and the operator's check scripts.
// Each source has a goroutine of its own, so one that hangs holds up nothing else.
package health

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"ringside/spec"
)

// Options is what an operator chooses. The zero value has the defaults.
type Options struct {
	// Interval is the time between two samples of telemetry. Default: 15 s.
	Interval time.Duration
	// KernelLog is the file in which Xid events appear. Default: dev/kmsg under the node's root.
	KernelLog string
	// Checks are programs that exit with 0 on a healthy node.
	Checks []string
	// CheckInterval is the pause between two runs of one, and CheckTimeout its time limit. Defaults: 5 min and 1 min.
	CheckInterval, CheckTimeout time.Duration
}

// Monitor watches one node.
type Monitor struct {
	Options
	// Root is where sys and dev are found, and DataDir the worker's folder.
	Root, DataDir string
	Devices       []spec.Device // its NVIDIA GPUs, in slot order
	// HostGPUs has the PCI addresses of all that the driver lists, also those of other workers.
	HostGPUs []string
	Env      []string // of check scripts
	// Found takes all that one source now finds wrong, and Measured a sample. They must not block.
	Found    func(source string, findings []spec.Finding)
	Measured func(readings map[string]float64)

	baselineFile sync.Mutex
	portErrors   growth

	mu        sync.Mutex
	gpu       gpuWatch
	contained map[string]bool // the GPUs whose memory errors the kernel's log says were contained
}

// firstSampleWait bounds how long a dead disk or adapter holds up the worker's start.
const firstSampleWait = 5 * time.Second

// Start begins to watch, on goroutines of tasks, until ctx ends. It returns only after a first look at
// the node. Otherwise the hello would clear the node's findings, and the server would then act on them as new.
func (m *Monitor) Start(ctx context.Context, tasks *sync.WaitGroup) {
	m.Interval = cmp.Or(m.Interval, 15*time.Second)
	m.followKernelLog(ctx, tasks)
	host := &host{root: m.Root, dataDir: m.DataDir}
	sampled := make(chan struct{})
	firstSample := sync.OnceFunc(func() { close(sampled) })
	go every(ctx, m.Interval, func() { // not waited for: a dead disk or network card may never answer
		readings := map[string]float64{}
		m.Found("host", slices.Concat(host.sample(readings), m.samplePorts(readings), m.sampleGPUs(readings)))
		m.Measured(readings)
		firstSample()
	})
	select {
	case <-sampled:
	case <-time.After(firstSampleWait):
	}
	for _, path := range m.Checks {
		var findings []spec.Finding
		go every(ctx, cmp.Or(m.CheckInterval, 5*time.Minute), func() { // not waited for: a script may be stuck where SIGKILL cannot end it
			findings = m.runCheck(ctx, path, findings)
			if ctx.Err() == nil {
				m.Found("check "+path, findings)
			}
		})
	}
}

// every does work now, and again after each pause.
func every(ctx context.Context, pause time.Duration, work func()) {
	timer := time.NewTimer(pause)
	for ctx.Err() == nil {
		work()
		timer.Reset(pause)
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// growth tells which counters have risen lately.
type growth struct {
	last  map[string]float64
	since map[string]time.Time
}

// rose takes a counter's value, and reports whether it rose within the last ten minutes.
func (g *growth) rose(key string, value float64) bool {
	if g.last == nil {
		g.last = map[string]float64{}
		g.since = map[string]time.Time{}
	}
	if last, known := g.last[key]; known && value > last {
		g.since[key] = time.Now()
	}
	g.last[key] = value
	return time.Since(g.since[key]) < 10*time.Minute
}
