// Package summary watches the world ranks of one allocation, through their probes' files and /proc,
// and condenses what it sees into a [wire.NodeSummary]. It judges nothing.
//
// The ranks can write anything into those files, so all that is read from them is bounded.
// The files are the only lasting state, so a restarted worker goes on where the last one stopped.
package summary

import (
	"context"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
)

// Only tests change these.
var (
	// lookEvery is how often the probes' folder is read, and sendEvery how often a summary goes out without news.
	lookEvery = 250 * time.Millisecond
	sendEvery = 2 * time.Second
	// silentAfter is how long a probe, which reports each second, may say nothing.
	silentAfter = 3 * time.Second
	// stillForStack is how long a rank stands still before summaries have its stack.
	stillForStack = 3 * time.Second
	// sampleEvery is how often ranks that have no probe are looked for and sampled.
	sampleEvery = 3 * time.Second
)

// Config is what a watcher needs of its allocation.
type Config struct {
	// Folder is [wire.ProbeFolderVariable], PythonPath the probe's entry in PYTHONPATH, and Artifacts RINGSIDE_ARTIFACTS.
	Folder, PythonPath, Artifacts string
	Spy                           spy.Program
	Allocation                    func() Allocation
	// Upload stores an artifact. It returns when the server has answered, or the worker gives up.
	Upload func(name string, content *io.SectionReader) error
	Send   func(wire.NodeSummary)
	// Tasks counts the uploads' goroutines.
	Tasks *sync.WaitGroup
}

// Allocation is an allocation at one moment.
type Allocation struct {
	// Want is nil until an adopted allocation is assigned.
	Want    *wire.Allocation
	Secrets map[string]string
	// Running has the numbers of the live processes that Supervisor started.
	Running    map[proc.ID]int
	Supervisor proc.ID
}

// Watcher follows one allocation. Call [Watcher.Run], and then [Watcher.Finish].
type Watcher struct {
	config  Config
	stopped chan struct{} // closed when Run returns

	probes   map[string]*probe // by the name of their file
	unprobed unprobed
	asks     asks
	traces   traces
	// off has the first error of each part. It outlasts the process that reported it.
	off map[string]string

	sent   wire.NodeSummary
	sentAt time.Time
}

// NewWatcher does no I/O.
func NewWatcher(config Config) *Watcher {
	return &Watcher{
		config:   config,
		stopped:  make(chan struct{}),
		probes:   map[string]*probe{},
		unprobed: newUnprobed(time.Now()),
		traces:   traces{config: config, uploads: map[string]*upload{}},
		off:      map[string]string{},
	}
}

// Run sends summaries until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	defer close(w.stopped)
	ticks := time.Tick(lookEvery)
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		allocation := w.config.Allocation()
		if allocation.Want == nil {
			continue
		}
		ranks := w.look(ctx, allocation)
		summary := w.summarize(ranks)
		if w.isDue(summary, time.Duration(allocation.Want.Spec.HangTimeout)) {
			w.send(allocation, summary)
		}
	}
}

// Finish sends the last summary, once Run has returned and the traces are uploaded. The allocation must be assigned.
func (w *Watcher) Finish() {
	<-w.stopped
	allocation := w.config.Allocation()
	if folder, err := os.OpenRoot(w.config.Folder); err == nil {
		w.readProbes(folder, allocation)
		folder.Close()
	}
	ranks := w.withSampled(w.probedRanks(allocation))
	for i := range ranks {
		ranks[i].end()
		w.traces.start(ranks[i].Profile)
	}
	w.traces.wait()
	if summary := w.summarize(ranks); !isEmpty(summary) || !isEmpty(w.sent) {
		w.send(allocation, summary)
	}
}

// look brings all that is known of the ranks up to date.
func (w *Watcher) look(ctx context.Context, allocation Allocation) []rank {
	if folder, err := os.OpenRoot(w.config.Folder); err == nil { // The ranks may have deleted it.
		defer folder.Close()
		w.passOnAsks(folder, allocation.Want.Asks)
		w.readProbes(folder, allocation)
		for _, p := range w.chosenProbes() {
			p.readStack(ctx, folder, w.config.Spy)
		}
	}
	probed := w.probedRanks(allocation)
	w.lookForUnprobed(ctx, allocation, probed)
	ranks := w.withSampled(probed)
	w.asks.check(ranks)
	for _, r := range ranks {
		w.traces.start(r.Profile)
	}
	return ranks
}

func (w *Watcher) isDue(summary wire.NodeSummary, hangTimeout time.Duration) bool {
	switch {
	case isEmpty(summary) && isEmpty(w.sent):
		return false
	case summary.StacksAsked > w.sent.StacksAsked:
		return true
	case hasNonfinite(summary) && !hasNonfinite(w.sent):
		return true
	case profiles(summary) > profiles(w.sent):
		return true
	case justPassed(summary, hangTimeout):
		return true
	}
	return time.Since(w.sentAt) > sendEvery-lookEvery/2
}

func (w *Watcher) send(allocation Allocation, summary wire.NodeSummary) {
	w.sent = summary
	w.sentAt = time.Now()
	w.config.Send(clean(summary, allocation.Secrets))
}

func isEmpty(summary wire.NodeSummary) bool {
	return len(summary.Ranks) == 0 && len(summary.Off) == 0 && summary.StacksAsked == 0
}

// justPassed reports whether the longest standstill has lately passed hang_timeout. The server ends the attempt
// only once it has heard from every node after that, so summaries then go out at every look.
func justPassed(summary wire.NodeSummary, hangTimeout time.Duration) bool {
	var longest float32
	for _, r := range summary.Ranks {
		if r.Liveness != wire.Gone {
			longest = max(longest, r.StillSeconds)
		}
	}
	over := float64(longest) - hangTimeout.Seconds()
	return hangTimeout > 0 && over >= 0 && over < sendEvery.Seconds()
}

func hasNonfinite(summary wire.NodeSummary) bool {
	return slices.ContainsFunc(summary.Ranks, func(r wire.RankReport) bool { return r.Nonfinite != nil })
}

// profiles grows whenever a rank finishes a profile.
func profiles(summary wire.NodeSummary) (sum int) {
	for _, r := range summary.Ranks {
		if r.Profile != nil {
			sum += r.Profile.Number
		}
	}
	return sum
}

const maxOff = 16

// turnedOff keeps the first error of a part.
func (w *Watcher) turnedOff(part, reason string) {
	if _, known := w.off[part]; !known && len(w.off) < maxOff {
		w.off[part] = reason
	}
}
