// Package checkpoint saves a run's state, and loads it on any number of ranks at
// any stage of ZeRO and size of tensor parallelism. A checkpoint is a manifest and one
// file from each rank, which holds a run of each whole tensor as float32: first the
// master weights, then each of the optimizer's moments.
package checkpoint

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"

	"ringside/rank/device"
	"ringside/rank/train/model"
	"ringside/rank/train/zero"
)

// Source is where a checkpoint is read from.
type Source interface {
	// Get hands a file to read, perhaps more than once. Without a checkpoint it returns [io/fs.ErrNotExist].
	Get(ctx context.Context, name string, read func(io.Reader) error) error
}

// Sink is where a run's checkpoints go.
type Sink interface {
	// Put stages one file of a step's checkpoint. It may call write more than once.
	Put(ctx context.Context, step int, name string, size int64, write func(io.Writer) error) error
	// Publish makes a step's staged files the checkpoint, all at once.
	Publish(ctx context.Context, step, files int) error
}

const (
	manifestName = "manifest.json"
	version      = 1
	chunkCount   = 1 << 18 // elements that pass through the host at once
)

func shardName(rank int) string { return fmt.Sprintf("rank-%05d.f32", rank) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Manifest is all of a run's state that is not sharded. Dropout and the order of
// the rows follow from the seed and the step, and need none.
type Manifest struct {
	Version int `json:"version"`

	Step    int     `json:"step"`
	Samples int64   `json:"samples"`
	Skipped int     `json:"skipped_steps"`
	Updates int     `json:"updates"`
	Reached bool    `json:"reached_target"`
	Scaling Scaling `json:"loss_scale,omitzero"`
	Running []byte  `json:"batch_norm_statistics,omitempty"`

	Optimizer string   `json:"optimizer"`
	Moments   int      `json:"moments"`
	Tensors   []Tensor `json:"tensors"`
	// BucketEnds and the number of checksums give the [zero.Layout] of the files.
	BucketEnds []int    `json:"bucket_ends"`
	Checksums  []uint64 `json:"crc32c"` // of each rank's file
}

// Scaling is the state of dynamic loss scaling.
type Scaling struct {
	Scale     float64 `json:"scale"`
	Clean     int     `json:"clean_steps"`
	Overflows int     `json:"overflows"`
}

// Tensor names one of the model's tensors.
type Tensor struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
}

// Shards is a rank's part of the state, and the device memory that holds it.
type Shards struct {
	Memory device.Memory
	Params []model.Param
	State  *zero.State
}

// walk visits what a rank of a layout writes, in the file's order and in runs of at most chunkCount.
func (s Shards) walk(layout zero.Layout, rank int, visit func(which zero.Section, param, first, count int) error) error {
	for _, which := range s.State.Sections() {
		for param := range s.Params {
			first, count := layout.Own(param, rank)
			for at := first; at < first+count; at += chunkCount {
				if err := visit(which, param, at, min(first+count-at, chunkCount)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// layout is that of the files of a number of ranks.
func (s Shards) layout(bucketEnds []int, ranks int) zero.Layout {
	whole := make([]model.Param, len(s.Params))
	for i, p := range s.Params {
		whole[i] = p.Whole()
	}
	return zero.NewLayout(whole, bucketEnds, ranks)
}

// fileCount is the number of elements in a rank's file.
func (s Shards) fileCount(layout zero.Layout, rank int) (total int) {
	for param := range s.Params {
		_, count := layout.Own(param, rank)
		total += count * len(s.State.Sections())
	}
	return total
}
