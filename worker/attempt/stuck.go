package attempt

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"syscall"
	"time"

	"ringside/internal/torchrun"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/stuck"
	"ringside/worker/summary"
)

// The pause between two looks at ranks that outlive SIGTERM is a tenth of the time since then, within these bounds.
const (
	shortestStuckPause = 25 * time.Millisecond
	longestStuckPause  = time.Second
)

// launcherFlushTime lets torchrun pass on its ranks' last lines, which it does every 100 ms under --tee.
const launcherFlushTime = 150 * time.Millisecond

// stopFailed stops the ranks of an attempt that has failed, and kills those that cannot use their grace.
func (a *Allocation) stopFailed(ctx context.Context, want *wire.Allocation) {
	if want.Stalled {
		a.explainStall(ctx, want)
	}
	watch := a.newStuckWatch(want)
	a.mu.Lock()
	a.killsStopped = true
	a.stop()
	a.mu.Unlock()

	var signalledAt time.Time
	pause := shortestStuckPause
	for {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		a.mu.Lock()
		over := a.vacated || a.killing
		signalled := a.state.Terminated
		a.mu.Unlock()
		if over {
			return
		}
		if !signalled {
			continue
		}
		signalledAt = cmp.Or(signalledAt, time.Now())
		at := time.Since(signalledAt)
		watch.look(at)
		pause = min(max(at/10, shortestStuckPause), longestStuckPause)
	}
}

// stuckWatch follows an allocation's processes through their grace.
type stuckWatch struct {
	allocation *Allocation
	tracer     *summary.Tracer
	ranks      map[proc.ID]*stuck.Rank
	unprobed   *stuck.Processes
	standstill bool
	// childless has the time at which each torchrun was first seen with no rank left.
	childless map[proc.ID]time.Duration
}

// newStuckWatch asks the ranks where they stand before SIGTERM. It does not wait for their answers.
func (a *Allocation) newStuckWatch(want *wire.Allocation) *stuckWatch {
	stop := stuck.Stop{Standstill: want.Stalled, PeerFailed: want.PeerFailed, OnGPU: want.Device != spec.DeviceCPU}
	family := a.family()
	w := &stuckWatch{
		allocation: a,
		tracer:     summary.NewTracer(summary.Config{Folder: a.path(probeFolder), PythonPath: a.path(probeLink), Allocation: a.processState}),
		ranks:      map[proc.ID]*stuck.Rank{},
		unprobed:   stuck.NewProcesses(stop, activityOf(family)),
		standstill: want.Stalled,
		childless:  map[proc.ID]time.Duration{},
	}
	for _, rank := range w.tracer.Look() {
		w.ranks[rank.ID] = stuck.NewRank(stop, lookAt(rank, proc.Subtree(family, rank.ID), 0))
		if rank.Liveness == wire.Reporting {
			w.tracer.Ask(rank.ID)
		}
	}
	return w
}

// look kills each stuck rank with its descendants. A shell around it is left to end by itself, since it may have a checkpoint to copy.
func (w *stuckWatch) look(at time.Duration) {
	traced := w.tracer.Look()
	family := w.allocation.family()
	// After a crash, idle processes count as stuck only if they are left over from ranks that had a probe.
	suspect := len(traced) == 0 && (w.standstill || len(w.ranks) > 0)
	if suspect && w.unprobed.AreStuck(at, activityOf(family)) {
		killAll(family)
	}
	if len(traced) == 0 && w.standstill {
		w.endLaunchers(at, family)
	}
	for _, rank := range traced {
		followed := w.ranks[rank.ID]
		subtree := proc.Subtree(family, rank.ID)
		switch {
		case followed == nil: // It started after SIGTERM.
		case followed.IsStuck(lookAt(rank, subtree, at)):
			w.allocation.node.Log.Info("killing a rank that is stuck after SIGTERM", "attempt", w.allocation.id, "world_rank", rank.WorldRank)
			killAll(subtree)
		case followed.WantsStack():
			w.tracer.Ask(rank.ID)
		}
	}
}

// endLaunchers kills each torchrun whose ranks have ended. After a standstill it has no failure to report, and unloading PyTorch is slow.
func (w *stuckWatch) endLaunchers(at time.Duration, family []proc.Process) {
	for _, p := range family {
		flags, isTorchrun := torchrun.Parse(p.Arguments())
		if !isTorchrun || len(proc.Subtree(family, p.ID)) > 1 || !p.HasLoaded("libtorch") {
			continue
		}
		if _, seen := w.childless[p.ID]; !seen {
			w.childless[p.ID] = at
		}
		tees := flags.Tee || p.Variable("PET_TEE") != ""
		if !tees || at-w.childless[p.ID] >= launcherFlushTime {
			p.Signal(syscall.SIGKILL)
		}
	}
}

// family lists the supervisor's descendants.
func (a *Allocation) family() []proc.Process {
	supervisor := a.processState().Supervisor
	family, _ := proc.Family(func(p proc.Process) bool { return p.ID == supervisor }) // Without /proc all keep their grace.
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(family) == 0 || a.state.Finished { // A supervisor that has finished may have another allocation by now.
		return nil
	}
	return slices.DeleteFunc(family[1:], proc.Process.ServesContainer)
}

func lookAt(rank summary.Traced, subtree []proc.Process, at time.Duration) stuck.Look {
	look := stuck.Look{At: at, Report: rank.RankReport, Stack: rank.Stack}
	for _, p := range subtree {
		_, written := p.IO()
		threads := p.Threads()
		look.CPU += p.CPU
		look.Written += written
		look.WaitsForDisk = look.WaitsForDisk || waitsForDisk(threads)
		look.Background = append(look.Background, slices.DeleteFunc(threads, func(t proc.Thread) bool { return t.ID == rank.ID })...)
	}
	return look
}

func activityOf(processes []proc.Process) []stuck.Activity {
	activities := make([]stuck.Activity, len(processes))
	for i, p := range processes {
		read, written := p.IO()
		activities[i] = stuck.Activity{
			ID: p.ID, Command: strings.Join(p.Arguments(), " "), IgnoresSIGTERM: p.Ignores(syscall.SIGTERM),
			CPU: p.CPU, Read: read, Written: written, WaitsForDisk: waitsForDisk(p.Threads()),
		}
	}
	return activities
}

func waitsForDisk(threads []proc.Thread) bool {
	return slices.ContainsFunc(threads, func(t proc.Thread) bool { return t.WaitsForDisk })
}

func killAll(processes []proc.Process) {
	for _, p := range processes {
		p.Signal(syscall.SIGKILL)
	}
}
