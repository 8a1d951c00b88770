package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/verdict"
	"ringside/verdict/diagnosis"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/supervisor"
)

// preflight runs a diagnosis on the allocation's slots, with the other nodes of the attempt, while the allocation is held.
// It lasts seconds, so its ranks are the worker's own children and end with it.
func (s *allocation) preflight(ctx context.Context, want *wire.Allocation, as *account) error {
	if want.Preflight == nil || !want.Hold {
		return nil
	}
	for s.isBlocked() {
		select {
		case <-s.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	stopRelay, err := s.startRelay()
	if err != nil {
		return err
	}
	defer stopRelay()

	check := *want
	check.Layout, check.Processes = nil, nil
	check.Spec = spec.Spec{Kind: spec.KindDiagnose, Nodes: want.Spec.Nodes, RanksPerNode: want.Spec.RanksPerNode, HostSlots: want.Spec.HostSlots,
		Env: want.Spec.Env, Diagnose: cmp.Or(want.Spec.Diagnose, &spec.Diagnose{}), Comm: &spec.Comm{Count: 1, Timeout: spec.Duration(preflightPatience)}}
	if check.Device != spec.DeviceCUDA {
		check.Device = spec.DeviceCPU
	}
	ranks, ctx := errgroup.WithContext(ctx)
	for local, slot := range want.Slots {
		p := wire.Process{ID: -1 - local, Rank: *want.Preflight + local, LocalRank: local, Slots: []int{slot}}
		ranks.Go(func() error { return s.checkSlot(ctx, &check, p, as) })
	}
	return ranks.Wait()
}

// preflightPatience allows for nodes that are still fetching the run's inputs.
const preflightPatience = 30 * time.Minute

func (s *allocation) isBlocked() bool {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	return s.w.blocked(s)
}

func (s *allocation) checkSlot(ctx context.Context, check *wire.Allocation, p wire.Process, as *account) error {
	planned := supervisor.Process{Dir: s.dir}
	if err := errors.Join(s.environment(unmasked(check), p, as, &planned), s.planBuiltIn(check, p, as, &planned)); err != nil {
		return err
	}
	events, eventsEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer events.Close()
	planned.Args[0] = s.w.program.Path()
	cmd, log := exec.CommandContext(ctx, planned.Args[0], planned.Args[1:]...), &textfile.Tail{}
	cmd.Env = slices.Concat(proc.Environ(planned.Defaults), s.w.env, proc.Environ(planned.Env))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = s.dir, log, log, []*os.File{eventsEnd}, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: as.credential()}
	defer proc.TieToParent(cmd.SysProcAttr)()
	err = proc.WithoutSyslog(cmd.Start)
	if eventsEnd.Close(); err != nil {
		return err
	}
	cause := s.readCheck(json.NewDecoder(events))
	switch err = cmd.Wait(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case cause == nil:
		cause = &spec.Cause{Code: spec.CauseBadNode, Evidence: fmt.Sprintf("a rank crashed (%v): %s", err, verdict.LastLine(log.Bytes())), Advice: "Run `ringside doctor` on this node."}
	}
	for name, value := range secretsOf(check) {
		if value != "" {
			cause.Evidence = strings.ReplaceAll(cause.Evidence, value, spec.SecretMask(name))
		}
	}
	cause.Rank, cause.Evidence = nil, "in the preflight check: "+cause.Evidence
	return cause
}

// readCheck reports a result with faults as soon as it comes, since a faulty rank may never end. It returns the rank's cause, if any.
func (s *allocation) readCheck(events *json.Decoder) (cause *spec.Cause) {
	var result *spec.Diagnosis
	for {
		var event wire.Event
		if events.Decode(&event) != nil {
			return cause
		}
		cause = cmp.Or(cause, event.Cause)
		if event.Warning != nil {
			s.warnOfCheck(*event.Warning)
		}
		if event.Diagnosis == nil {
			continue
		}
		result = event.Diagnosis.Join(result)
		if _, fault := diagnosis.Blame(result); fault != nil && !event.Diagnosis.More {
			s.w.mu.Lock()
			s.failedCheck = result
			s.w.mu.Unlock()
			s.w.changed.raise()
		}
	}
}

// warnOfCheck leaves out the rank, which is one of the check's and not of the run's.
func (s *allocation) warnOfCheck(warning spec.Cause) {
	warning.Rank = nil
	warning.Evidence = "in the preflight check: " + warning.Evidence
	s.warn(warning)
}
