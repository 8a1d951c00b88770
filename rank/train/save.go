package train

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"ringside/rank/device"
	"ringside/rank/train/tensorfile"
	"ringside/rank/train/zero"
)

// modelFile is the artifact that holds the trained weights.
const modelFile = "model.safetensors"

// saveModel has rank 0 write the master weights, one tensor at a time, under PyTorch's names.
func (e *engine) saveModel(ctx context.Context) error {
	if err := e.checkReplicas(ctx); err != nil {
		return atStep(e.step, err)
	}
	if e.Job.Rank == 0 {
		if err := e.writeModel(ctx, filepath.Join(e.Job.Artifacts, modelFile)); err != nil {
			return fmt.Errorf("save the model: %w", err)
		}
		return nil
	}
	for i := range e.model.Params {
		if err := e.state.Fetch(ctx, zero.Master, i, func(zero.Fetched) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) modelEntries() (entries []tensorfile.Entry) {
	for _, stat := range e.model.Stats {
		entries = append(entries, tensorfile.Entry{Name: stat.Name + ".num_batches_tracked", Integer: true})
	}
	for _, stat := range e.model.Stats {
		for _, half := range statNames {
			entries = append(entries, tensorfile.Entry{Name: stat.Name + half.suffix, Shape: []int{stat.Channels}})
		}
	}
	for _, p := range e.model.Params {
		entries = append(entries, tensorfile.Entry{Name: p.Name, Shape: p.Shape})
	}
	return entries
}

func (e *engine) writeModel(ctx context.Context, path string) error {
	file, err := tensorfile.Create(path, e.modelEntries())
	if err != nil {
		return err
	}
	defer file.Discard()
	running, err := e.runningStats(ctx)
	if err != nil {
		return err
	}
	batches := slices.Repeat([]int64{int64(e.step) * int64(e.spec.GradAccumulation)}, len(e.model.Stats))
	if err := file.Append(slices.Concat(device.BytesOf(batches), running)); err != nil {
		return err
	}
	for i := range e.model.Params {
		if err := e.writeTensor(ctx, file, i); err != nil {
			return err
		}
	}
	return file.Commit()
}

func (e *engine) writeTensor(ctx context.Context, file *tensorfile.Writer, param int) error {
	p := e.model.Params[param]
	if !p.Reordered() && !p.Split() { // each run is written as it comes, since an embedding may dwarf a rank's shard
		var content []byte
		return e.state.Fetch(ctx, zero.Master, param, func(run zero.Fetched) error {
			content = slices.Grow(content[:0], run.Values.Len())[:run.Values.Len()]
			if err := e.Device.Download(ctx, content, run.Values.Buffer); err != nil {
				return err
			}
			return file.Append(content)
		})
	}
	whole := make([]float32, p.Whole().Len())
	if err := e.state.FetchWhole(ctx, zero.Master, param, whole, 0); err != nil {
		return err
	}
	reordered := make([]float32, len(whole))
	for i, value := range whole {
		reordered[p.TorchIndex(i)] = value
	}
	return file.Append(device.BytesOf(reordered))
}

func (e *engine) runningStats(ctx context.Context) ([]byte, error) {
	running := make([]byte, e.model.Running.Len())
	return running, e.Device.Download(ctx, running, e.model.Running.Buffer)
}
