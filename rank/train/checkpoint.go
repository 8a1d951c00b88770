package train

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"ringside/rank/train/checkpoint"
	"ringside/wire"
)

func (t *trainer) shards() checkpoint.Shards {
	return checkpoint.Shards{Memory: t.Device, Params: t.model.Params, State: t.state}
}

func (t *trainer) folderOf(run string) checkpoint.Folder {
	return checkpoint.Folder{Path: filepath.Join(t.spec.CheckpointDir, run), Attempt: t.Job.Attempt}
}

func (t *trainer) sink() checkpoint.Sink {
	if t.spec.CheckpointDir != "" {
		return t.folderOf(t.Job.RunID)
	}
	return t.Checkpoints
}

// checkpoint saves the state after the finished step. No rank continues until it is published.
func (t *trainer) checkpoint(ctx context.Context) error {
	began := time.Now()
	if err := t.checkReplicas(ctx); err != nil {
		return err
	}
	checksum, err := t.shards().Stage(ctx, t.sink(), t.step)
	if err != nil {
		return fmt.Errorf("write a checkpoint: %w", err)
	}
	m := checkpoint.Manifest{Step: t.step, Samples: t.samples, Skipped: t.skipped, Reached: t.reached}
	if t.scaler.spec != nil {
		m.Scaling = t.scaler.Scaling
	}
	m.Checksums, err = t.gatherWords(ctx, checksum)
	if err != nil {
		return err
	}
	if t.Job.Rank == 0 {
		if err := t.publish(ctx, m); err != nil {
			return fmt.Errorf("publish a checkpoint: %w", err)
		}
		fmt.Fprintf(t.Log, "step %d/%d  checkpoint saved\n", t.step, t.spec.Steps)
		save := wire.Save{Step: int64(t.step), At: wire.MomentOf(time.Now()), Seconds: time.Since(began).Seconds()}
		if err := t.Emit(wire.Event{Save: &save}); err != nil {
			return err
		}
	}
	_, err = t.gatherWords(ctx, 0)
	return err
}

// publish adds this rank's batch-norm statistics to the manifest, and makes it the checkpoint.
func (t *trainer) publish(ctx context.Context, m checkpoint.Manifest) error {
	running, err := t.runningStats(ctx)
	if err != nil {
		return err
	}
	m.Running = running
	return t.shards().Publish(ctx, t.sink(), m)
}
