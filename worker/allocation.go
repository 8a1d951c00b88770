package worker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/shipper"
	"ringside/worker/supervisor"
)

// share is this node's part of one attempt. One goroutine, in live, takes it
// from the assignment to the deletion of its folder.
type allocation struct {
	w       *worker
	id, dir string
	output  *shipper.Source
	killed  signal
	changed signal // what it should be doing, or may do, is different

	// assigned ends when it leaves the assignment, and wanted also when it is told
	// to stop. Both end with the worker.
	assigned, wanted context.Context
	unassign         context.CancelCauseFunc
	unwant           context.CancelFunc

	// uploading ends with assigned, or soon after a forced cancel.
	uploading  context.Context
	endUploads context.CancelCauseFunc

	// The worker's lock guards the rest.
	want        *wire.Allocation // never changed in place; nil until an adopted share is assigned
	runKey      string
	stopping    bool
	killing     bool // it gets no more grace
	slots       map[int]bool
	state       supervisor.State
	explaining  bool // a stall, before it stops
	ready       bool
	failedCheck *spec.Diagnosis // of its preflight
	warnings    []spec.Cause
	nodeFault   *spec.Cause
	silence     time.Duration // since a rank last wrote
	quiet       bool
	clues       wire.Clues
	held        *spec.HeldFiles
	vacated     bool
	done        bool
}

func (w *worker) newAllocation(ctx context.Context, id string) *allocation {
	s := &allocation{w: w, id: id, dir: filepath.Join(w.folder.allocations(), id), changed: newSignal(), killed: newSignal(), slots: map[int]bool{}}
	s.output = w.shipper.Open(id, s.dir)
	s.assigned, s.unassign = context.WithCancelCause(ctx)
	s.wanted, s.unwant = context.WithCancel(s.assigned)
	s.uploading, s.endUploads = context.WithCancelCause(s.assigned)
	return s
}

// update takes what the assignment says of the allocation, or nil for nothing. It needs the lock.
func (s *allocation) update(want *wire.Allocation) {
	defer s.changed.raise()
	if want == nil {
		s.output.Drop()
		s.unassign(errUnassigned)
		s.stop()
		return
	}
	if s.want == nil && want.Spec.StallTimeout > 0 {
		s.w.tasks.Go(func() { s.watchSilence(time.Duration(want.Spec.StallTimeout)) })
	}
	s.want = want
	if isFileName(want.RunKey) {
		s.runKey = want.RunKey
	}
	s.hold(want.Slots)
	for _, p := range want.Processes {
		s.hold(p.Slots)
	}
	switch {
	case !want.Stop:
	case want.Forced:
		s.force()
	case want.Kill:
		s.kill()
	case !want.Stalled || s.state.Header == nil || s.stopping || s.vacated:
		s.stop()
	case !s.explaining:
		s.explaining = true
		s.w.tasks.Go(func() { s.explainStall(s.assigned) })
	}
}

// current is what the assignment last said of the allocation.
func (s *allocation) current() *wire.Allocation {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	return s.want
}

// stop needs the lock.
func (s *allocation) stop() {
	s.stopping = true
	s.unwant()
	s.changed.raise()
}

// path is that of something in the allocation's folder.
func (s *allocation) path(names ...string) string {
	return filepath.Join(s.dir, filepath.Join(names...))
}

func (s *allocation) hold(slots []int) {
	for _, slot := range slots {
		s.slots[slot] = true
	}
}

// live starts the allocation, unless its supervisor was adopted, and sees it to its
// end. If ctx ends first, it leaves all as it is for the next worker.
func (s *allocation) live(ctx context.Context, adopted *supervisor.Client) {
	defer s.unassign(nil)
	started := s.execute(ctx, adopted)
	if ctx.Err() != nil {
		return
	}
	s.w.vacate(s)
	s.removeRecorderPipes()
	s.output.Finish()
	mayDelete := true
	if started {
		s.checkNodeAfterFailure()
		if complaints := s.lastWords(); complaints != "" {
			s.explainIgnored(complaints)
		}
		mayDelete = s.saveFiles(ctx)
	}
	s.finish()
	<-s.assigned.Done()
	if ctx.Err() != nil {
		return
	}
	s.removeCommonWorkDir()
	if mayDelete {
		if err := removeAll(s.dir); err != nil {
			s.w.log.Warn("cannot delete a share's folder", "error", err)
		}
	}
	s.w.forget(ctx, s)
}

// finish reports the allocation as done, once the server has its output.
func (s *allocation) finish() {
	err := s.output.Wait(s.assigned)
	if s.assigned.Err() != nil {
		return
	}
	if err != nil {
		s.fail(err)
	}
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.done = true
	s.w.changed.raise()
}

// execute returns when no process of the allocation is left, or ctx ends. It reports whether any may have run.
func (s *allocation) execute(ctx context.Context, adopted *supervisor.Client) (started bool) {
	if adopted != nil {
		stopRelay, err := s.startRelay()
		if err != nil {
			s.fail(err)
		} else {
			defer stopRelay()
		}
		s.follow(ctx, adopted)
		return true
	}
	err := s.prepare(s.wanted)
	if errors.Is(err, context.Canceled) || errors.Is(err, errIdle) || err != nil && s.wanted.Err() != nil {
		return false
	}
	if err != nil {
		s.explainIgnored(err.Error())
		s.failStart(err)
		return false
	}
	stopRelay, err := s.startRelay()
	if err != nil {
		s.failStart(err)
		return false
	}
	defer stopRelay()
	client, err := s.w.supervisors.Start(s.dir)
	if err != nil {
		s.blameNode("the worker cannot start a supervisor: "+err.Error(), "Check the worker's limits on processes and open files, then resume the node.")
		s.fail(err)
		return false
	}
	s.follow(ctx, client)
	return true
}

// follow returns when the supervisor has finished or died, or ctx ends.
func (s *allocation) follow(ctx context.Context, client *supervisor.Client) {
	running, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	s.w.tasks.Go(func() { s.watchLaunchers(running) })
	s.w.tasks.Go(func() { s.enforceKill(running) })
	err := client.Follow(ctx, s, s.changed)
	s.w.mu.Lock()
	finished := s.state.Finished
	s.w.mu.Unlock()
	switch {
	case finished && err == nil:
		s.w.tasks.Go(client.Release)
	case ctx.Err() != nil:
		client.Leave()
	default:
		s.reapOrphans(ctx, client.Reap())
	}
}

// startRelay serves the attempt's routes on the allocation's socket, until stop.
func (s *allocation) startRelay() (stop func(), err error) {
	path := filepath.Join(s.dir, relaySocket)
	listener, err := proc.Listen(path)
	if err != nil {
		return nil, err
	}
	if artifacts, err := os.Lstat(s.path(artifactsFolder)); err == nil && s.w.runAs != "" { // an adopted share knows its account from nothing else
		if err := os.Chown(path, ownerOf(artifacts), -1); err != nil {
			listener.Close()
			return nil, err
		}
	}
	server := &http.Server{Handler: s.w.server.Relay(s.id), ReadHeaderTimeout: time.Minute}
	server.ConnState = func(_ net.Conn, state http.ConnState) { // Close does not wait for connections
		switch state {
		case http.StateNew:
			s.w.tasks.Add(1)
		case http.StateClosed:
			s.w.tasks.Done()
		}
	}
	s.w.tasks.Go(func() { _ = server.Serve(listener) }) // it ends when it is closed
	return func() {
		server.Close()
		_ = os.Remove(path)
	}, nil
}

// reapOrphans fails an allocation whose supervisor died, and ends what it left.
func (s *allocation) reapOrphans(ctx context.Context, how string) {
	s.w.mu.Lock()
	state := s.state // nothing else changes it now
	s.w.mu.Unlock()
	cause := &spec.Cause{
		Code: spec.CauseExit, Evidence: "the run's supervisor on this node died",
		Advice: "Look in the node's kernel log for the OOM killer, and check for a full disk and for scripts that kill by name.",
	}
	if state.Header != nil && state.Header.Boot != proc.BootID() {
		cause = &spec.Cause{
			Code: spec.CauseNodeLost, Evidence: "the node restarted during the run",
			Advice: "Look in the node's system log for the reason, and submit the run again.",
		}
	} else if how != "" {
		cause.Evidence += " (" + how + ")"
	}
	s.fail(cause)
	if supervisor.KillOrphans(ctx, state, markerVariable+"="+s.marker()) != nil {
		return
	}
	for _, p := range state.Processes {
		if p.Exit == nil {
			p.Exit = &wire.Exit{Code: 128 + int(syscall.SIGKILL), Signal: "SIGKILL", At: time.Now(), Stopped: true}
			s.Apply(supervisor.Record{Process: &p})
		}
	}
}

// fail reports a failure of the whole share. The first one stands.
func (s *allocation) fail(err error) {
	cause, ok := errors.AsType[*spec.Cause](err)
	if !ok {
		cause = &spec.Cause{
			Code: spec.CauseExit, Evidence: "the worker cannot run its share: " + err.Error(),
			Advice: "Check the space and permissions of the worker's data folder, and its limits on processes and open files.",
		}
	}
	s.w.log.Warn("a share failed", "attempt", s.id, "cause", cause)
	s.Apply(supervisor.Record{Cause: cause})
}

// Apply implements [supervisor.Handler].
func (s *allocation) Apply(r supervisor.Record) {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	if len(r.Wrote) > 0 {
		for _, process := range r.Wrote {
			s.output.Wrote(process)
			s.heard(process)
		}
		return
	}
	s.state.Apply(r)
	if r.Process != nil {
		s.hold(r.Process.Slots)
		if r.Process.Exit != nil {
			s.output.Exited(r.Process.ID)
		} else {
			s.heard(r.Process.ID)
			s.output.Wrote(r.Process.ID) // perhaps while no worker was listening
		}
	}
	s.w.changed.raise()
}
