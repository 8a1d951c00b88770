package train

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"ringside/rank/session"
	"ringside/rank/train/checkpoint"
	"ringside/spec"
)

// serverSource is the server's checkpoint of this run or, if it has none, of another.
type serverSource struct {
	server   session.Checkpoints
	otherRun string
}

func (s serverSource) Get(ctx context.Context, name string, read func(io.Reader) error) error {
	return s.server.Get(ctx, s.otherRun, name, read)
}

// sources lists where to look for a checkpoint: this run's own, and then what train.resume names.
func (t *trainer) sources() (own, other []checkpoint.Source) {
	shared, resume := t.spec.CheckpointDir != "", t.spec.Resume
	switch {
	case t.Job.Attempt == 1 || t.spec.CheckpointEvery == 0:
	case shared:
		own = append(own, t.folderOf(t.Job.RunID))
	default:
		own = append(own, serverSource{server: t.Checkpoints})
	}
	switch {
	case resume == "":
	case filepath.IsAbs(resume):
		other = append(other, checkpoint.Folder{Path: resume})
	case shared:
		other = append(other, t.folderOf(resume), serverSource{t.Checkpoints, resume})
	default:
		other = append(other, serverSource{t.Checkpoints, resume})
	}
	return own, other
}

// resume loads a checkpoint, and reports whether there was one.
func (t *trainer) resume(ctx context.Context) (bool, error) {
	if folder, ok := t.sink().(checkpoint.Folder); ok && t.spec.CheckpointEvery > 0 {
		if err := folder.Check(); err != nil {
			return false, err
		}
	}
	own, other := t.sources()
	for i, source := range append(own, other...) {
		m, err := t.shards().Load(ctx, source)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return false, fmt.Errorf("resume: %w", err)
		}
		// Reaching another run's target says nothing about this run's.
		m.Reached = m.Reached && i < len(own)
		return true, t.restore(m)
	}
	if len(other) == 0 {
		return false, nil
	}
	return false, &spec.Cause{
		Code:     spec.CauseBadInput,
		Evidence: fmt.Sprintf("train.resume names %s, which has no checkpoint", t.spec.Resume),
		Advice:   "Name a run that had train.checkpoint_every and got that far. If it had a train.checkpoint_dir, give this run the same.",
	}
}

func (t *trainer) restore(m *checkpoint.Manifest) error {
	refuse := func(advice, format string, args ...any) error {
		return &spec.Cause{Code: spec.CauseBadInput, Evidence: fmt.Sprintf(format, args...), Advice: advice}
	}
	if m.Step > t.spec.Steps {
		return refuse("Raise train.steps, which counts the steps before the checkpoint too.", "the checkpoint is of step %d, and train.steps is %d", m.Step, t.spec.Steps)
	}
	if len(m.Running) != t.model.Running.Len() {
		return refuse("Resume from another checkpoint.", "the checkpoint has %d bytes of batch-norm statistics, and the model %d", len(m.Running), t.model.Running.Len())
	}
	t.Device.Upload(t.model.Running.Buffer, m.Running)
	t.progress = progress{step: m.Step, samples: m.Samples, skipped: m.Skipped}
	t.reached = m.Reached
	if t.scaler.spec != nil && m.Scaling.Scale > 0 {
		t.scaler.Scaling = m.Scaling
	}
	if t.Job.Rank == 0 {
		fmt.Fprintf(t.Log, "resuming from the checkpoint of step %d, which %s wrote\n", m.Step, spec.Count(len(m.Checksums), "rank"))
	}
	return nil
}
