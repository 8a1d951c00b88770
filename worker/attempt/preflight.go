package attempt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/verdict/diagnosis"
	"ringside/wire"
	"ringside/worker/mask"
	"ringside/worker/proc"
	"ringside/worker/supervisor"
)

// preflight runs a diagnosis on the allocation's slots, with the other nodes of the attempt, while the allocation is held.
// It lasts seconds, so its ranks are the worker's own children and end with it.
func (a *Allocation) preflight(ctx context.Context, want *wire.Allocation, as *account) error {
	if want.Preflight == nil || !want.Hold {
		return nil
	}
	for a.owner.Blocked(a) {
		select {
		case <-a.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	stopRelay, err := a.startRelay()
	if err != nil {
		return err
	}
	defer stopRelay()

	check := *want
	check.Layout = nil
	check.Processes = nil
	check.Spec = spec.Spec{
		Kind:         spec.KindDiagnose,
		Nodes:        want.Spec.Nodes,
		RanksPerNode: want.Spec.RanksPerNode,
		HostSlots:    want.Spec.HostSlots,
		Env:          want.Spec.Env,
		Diagnose:     cmp.Or(want.Spec.Diagnose, &spec.Diagnose{}),
		Comm:         &spec.Comm{Count: 1, Timeout: spec.Duration(preflightPatience)},
	}
	if check.Device != spec.DeviceCUDA {
		check.Device = spec.DeviceCPU
	}
	ranks, ctx := errgroup.WithContext(ctx)
	for local := range want.Trainers() {
		p := wire.Process{ID: -1 - local, Rank: *want.Preflight + local, LocalRank: local}
		if len(want.Slots) > 0 {
			p.Slots = []int{want.Slots[local]}
		}
		ranks.Go(func() error { return a.checkSlot(ctx, &check, p, as) })
	}
	return ranks.Wait()
}

// preflightPatience allows for nodes that are still fetching the run's inputs.
const preflightPatience = 30 * time.Minute

// checkSlot runs one rank of the check, and returns its cause if it fails.
func (a *Allocation) checkSlot(ctx context.Context, check *wire.Allocation, p wire.Process, as *account) error {
	planned := supervisor.Process{Dir: a.dir}
	if err := a.environment(unmasked(check), p, as, &planned); err != nil {
		return err
	}
	if err := a.planBuiltIn(check, p, as, &planned); err != nil {
		return err
	}
	events, eventsEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer events.Close()
	log := &textfile.Tail{}
	cmd := exec.CommandContext(ctx, a.node.Program.Path(), planned.Args[1:]...)
	cmd.Env = slices.Concat(proc.Environ(planned.Defaults), a.node.Env, proc.Environ(planned.Env))
	cmd.Dir = a.dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{eventsEnd}
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: as.credential()}
	defer proc.TieToParent(cmd.SysProcAttr)()
	err = proc.WithoutSyslog(cmd.Start)
	eventsEnd.Close()
	if err != nil {
		return err
	}
	cause := a.readCheck(json.NewDecoder(events))
	err = cmd.Wait()
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	secrets := mask.New(secretsOf(check))
	if cause != nil {
		cause.Evidence = secrets.Text(cause.Evidence)
		return new(fromPreflight(*cause))
	}
	lastLine := textfile.LastLine(secrets.Mask(log.Bytes(), true)) // Masked first, since LastLine may cut a secret in two.
	return new(fromPreflight(spec.Cause{
		Code:     spec.CauseBadNode,
		Evidence: fmt.Sprintf("a rank crashed (%v): %s", err, lastLine),
		Advice:   "Run `ringside doctor` on this node.",
	}))
}

// readCheck reports a result with faults as soon as it comes, since a faulty rank may never end. It returns the rank's cause, if any.
func (a *Allocation) readCheck(events *json.Decoder) (cause *spec.Cause) {
	var result *spec.Diagnosis
	for {
		var event wire.Event
		if events.Decode(&event) != nil {
			return cause
		}
		cause = cmp.Or(cause, event.Cause)
		if event.Warning != nil {
			a.warn(fromPreflight(*event.Warning))
		}
		if event.Diagnosis == nil {
			continue
		}
		result = event.Diagnosis.Join(result)
		if _, fault := diagnosis.Blame(result); fault != nil && !event.Diagnosis.More {
			a.mu.Lock()
			a.failedCheck = result
			a.mu.Unlock()
			a.owner.StatusChanged()
		}
	}
}

// fromPreflight labels a cause as the check's. It drops the rank, whose number means nothing in the run.
func fromPreflight(cause spec.Cause) spec.Cause {
	cause.Rank = nil
	cause.Evidence = "in the preflight check: " + cause.Evidence
	return cause
}
