package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/inventory"
	"ringside/worker/supervisor"
)

// prepare makes the share's folder and fetches its inputs, and returns when its
// slots are free and it has something to start.
func (s *share) prepare(ctx context.Context) error {
	s.w.mu.Lock()
	want := s.want
	s.w.mu.Unlock()
	if want.Started {
		return &spec.Cause{
			Code:     spec.CauseNodeLost,
			Evidence: "the run had started on this node, but the worker's data folder holds no record of it",
			Advice:   "Keep the worker's data folder on a disk that outlasts restarts. Check for leftover ranks, and submit the run again.",
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, dir := range []string{s.dir, filepath.Join(s.dir, workFolder), filepath.Join(s.dir, artifactsFolder)} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	for blob, file := range s.inputs(want) {
		if err := s.w.blobs.place(ctx, blob, file); err != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return &spec.Cause{
				Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("cannot fetch the input %s: %v", blob, err),
				Advice: "Check the space in the worker's data folder, and submit the run again so that the file is uploaded afresh.",
			}
		}
	}
	for ctx.Err() == nil {
		s.w.mu.Lock()
		ready := len(s.want.Processes) > 0 && !s.w.blocked(s)
		s.w.mu.Unlock()
		if ready {
			return nil
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// inputs maps each blob that the spec names to its file in the share's folder.
func (s *share) inputs(want *wire.Share) map[spec.Path]string {
	files := map[spec.Path]string{}
	for _, input := range want.Spec.Inputs() {
		if blob := *input.Path; blob.IsBlob() {
			files[blob] = filepath.Join(s.dir, inputsFolder, digest(blob))
		}
	}
	return files
}

// Order implements [supervisor.Handler]. It lists only what has not started.
func (s *share) Order() *supervisor.Order {
	s.w.mu.Lock()
	want, stop := s.want, s.stopping
	var fresh []wire.Process
	if want != nil && !stop && !s.w.blocked(s) {
		fresh = slices.DeleteFunc(slices.Clone(want.Processes), func(p wire.Process) bool { return s.state.Has(p.ID) })
	}
	begun := s.state.Header != nil
	s.w.mu.Unlock()
	if !stop && len(fresh) == 0 && begun {
		return nil
	}
	order := &supervisor.Order{Stop: stop}
	if want != nil && want.Spec.Grace != nil {
		order.Grace = time.Duration(*want.Spec.Grace)
	}
	for _, p := range fresh {
		planned, err := s.plan(want, p)
		if err != nil {
			s.fail(err)
			s.w.mu.Lock()
			s.stopping = true
			order.Processes, order.Stop, order.Cause = nil, true, s.state.Cause
			s.w.mu.Unlock()
			break
		}
		order.Processes = append(order.Processes, planned)
	}
	return order
}

// plan says how one process is started.
func (s *share) plan(want *wire.Share, p wire.Process) (supervisor.Process, error) {
	planned := supervisor.Process{
		ID: p.ID, Kind: supervisor.KindCommand, Slots: p.Slots, Args: p.Command.Args,
		Dir: filepath.Join(s.dir, workFolder), Defaults: p.Defaults,
	}
	var err error
	if planned.Env, err = s.environment(want, p); err != nil {
		return planned, err
	}
	if p.Command.Script != "" {
		planned.Args = []string{shell(), "-c", p.Command.Script}
	}
	if !p.Command.IsZero() {
		return planned, nil
	}
	program := s.w.program.Name
	planned.Kind = supervisor.KindCPURank
	if want.Device == spec.DeviceCUDA {
		planned.Kind = supervisor.KindCUDARank
		if program, err = inventory.RankProgram(program); err != nil {
			return planned, err
		}
	}
	job, err := s.writeJob(want, p)
	planned.Args = []string{program, "rank", job}
	return planned, err
}

// shell is sought on the worker's PATH, so that a script may set any of its own.
func shell() string {
	for _, name := range []string{"bash", "/bin/bash", "sh"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return "/bin/sh"
}

func (s *share) writeJob(want *wire.Share, p wire.Process) (string, error) {
	s.w.mu.Lock()
	address := s.w.address
	s.w.mu.Unlock()
	job, err := json.Marshal(wire.Job{
		Version: wire.JobVersion, RunID: want.RunID, Attempt: want.Attempt, Spec: want.Spec, Device: want.Device,
		Rank: p.Rank, LocalRank: p.LocalRank, Node: s.w.hello.Name, Address: address,
		Socket: filepath.Join(s.dir, relaySocket), Inputs: s.inputs(want), Artifacts: filepath.Join(s.dir, artifactsFolder),
	})
	if err != nil {
		return "", err
	}
	path := filepath.Join(s.dir, "job-"+strconv.Itoa(p.ID)+".json")
	if _, err := os.Stat(path); err == nil {
		return path, nil // it was ordered before, and the rank may be reading it
	}
	if err := os.WriteFile(path+".new", job, 0o600); err != nil {
		return "", err
	}
	return path, os.Rename(path+".new", path)
}

func digest(blob spec.Path) string { return strings.TrimPrefix(string(blob), spec.BlobPrefix) }
