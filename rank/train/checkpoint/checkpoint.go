// Package checkpoint saves a run's state, and loads it on any number of ranks at
// any stage of ZeRO. A checkpoint is a manifest and one file from each rank, which
// holds that rank's own part of each tensor as float32: first the master weights,
// then each of the optimizer's moments.
package checkpoint

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"

	"ringside/rank/device"
	"ringside/rank/train/model"
	"ringside/rank/train/zero"
	"ringside/spec"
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

// Stage writes this rank's file to the sink, and returns its checksum.
func (s Shards) Stage(ctx context.Context, sink Sink, step int) (checksum uint64, err error) {
	var size int64
	for param := range s.Params {
		_, count := s.State.Own(param)
		size += int64(count * device.Float32.Size() * len(s.State.Sections()))
	}
	err = sink.Put(ctx, step, shardName(s.State.Rank), size, func(file io.Writer) error {
		hash := crc32.New(castagnoli)
		chunk := make([]byte, chunkCount*device.Float32.Size())
		out := bufio.NewWriter(io.MultiWriter(file, hash))
		err := s.walk(s.State.Layout, s.State.Rank, func(which zero.Section, param, first, count int) error {
			part := s.State.Part(which, param, first, count)
			if err := s.Memory.Download(ctx, chunk[:part.Len()], part.Buffer); err != nil {
				return err
			}
			_, err := out.Write(chunk[:part.Len()])
			return err
		})
		if err != nil {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
		checksum = uint64(hash.Sum32())
		return nil
	})
	return checksum, err
}

// Publish completes m with what the state knows, and makes it the checkpoint. One rank calls it, once all have staged.
func (s Shards) Publish(ctx context.Context, sink Sink, m Manifest) error {
	m.Version = version
	m.Updates = s.State.Updates
	m.BucketEnds = s.State.Layout.Ends
	m.Optimizer = s.State.Optimizer.Name
	m.Moments = s.State.Moments()
	for _, p := range s.Params {
		m.Tensors = append(m.Tensors, Tensor{p.Name, p.Shape})
	}
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	err = sink.Put(ctx, m.Step, manifestName, int64(len(text)), func(file io.Writer) error {
		_, err := file.Write(text)
		return err
	})
	if err != nil {
		return err
	}
	return sink.Publish(ctx, m.Step, len(m.Checksums)+1)
}

func bad(advice, format string, args ...any) error {
	return &spec.Cause{Code: spec.CauseBadInput, Evidence: "the checkpoint " + fmt.Sprintf(format, args...), Advice: advice}
}

const (
	damagedAdvice  = "Resume from another checkpoint. If its run is still writing new ones, wait until it ends."
	mismatchAdvice = "Resume with the model, config and optimizer that made it. To take only the weights, give its run's model.safetensors as train.init."
)

// Load fills this rank's own parts from the files that hold them. Without a checkpoint it returns [io/fs.ErrNotExist].
func (s Shards) Load(ctx context.Context, source Source) (*Manifest, error) {
	var text []byte
	err := source.Get(ctx, manifestName, func(file io.Reader) (err error) {
		text, err = io.ReadAll(file)
		return err
	})
	if err != nil {
		return nil, err
	}
	m := new(Manifest)
	if err := json.Unmarshal(text, m); err != nil {
		return nil, bad(damagedAdvice, "has a %s that is truncated or damaged: %v", manifestName, err)
	}
	if err := s.check(m); err != nil {
		return nil, err
	}
	layout := zero.NewLayout(s.Params, m.BucketEnds, len(m.Checksums))
	for rank, checksum := range m.Checksums {
		if !s.needs(layout, rank) {
			continue
		}
		err := source.Get(ctx, shardName(rank), func(file io.Reader) error { return s.read(file, layout, rank, checksum) })
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, bad(damagedAdvice, "of step %d has no %s", m.Step, shardName(rank))
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return nil, bad(damagedAdvice, "of step %d has a %s that is truncated", m.Step, shardName(rank))
		case err != nil:
			return nil, err
		}
	}
	s.State.Updates = m.Updates
	return m, nil
}

func (s Shards) check(m *Manifest) error {
	if m.Version != version {
		return bad("Resume it with the release that wrote it.", "is of version %d, and this release reads version %d", m.Version, version)
	}
	for i, p := range s.Params[:min(len(s.Params), len(m.Tensors))] {
		if t := m.Tensors[i]; t.Name != p.Name || !slices.Equal(t.Shape, p.Shape) {
			return bad(mismatchAdvice, "is of another model: it has %s %v where this one has %s %v", t.Name, t.Shape, p.Name, p.Shape)
		}
	}
	if len(m.Tensors) != len(s.Params) {
		return bad(mismatchAdvice, "is of another model: it has %d tensors, and this one %d", len(m.Tensors), len(s.Params))
	}
	if name := s.State.Optimizer.Name; m.Optimizer != name || m.Moments != s.State.Moments() {
		return bad(mismatchAdvice, "is of the optimizer %s with %s, and this run has %s with %d", m.Optimizer, spec.Count(m.Moments, "moment"), name, s.State.Moments())
	}
	ends := m.BucketEnds
	if len(m.Checksums) == 0 || len(ends) == 0 || ends[0] < 1 || !slices.IsSorted(ends) || ends[len(ends)-1] != len(s.Params) || min(m.Step, m.Updates) < 0 {
		return bad(damagedAdvice, "has a %s that does not describe its files", manifestName)
	}
	return nil
}

// overlap is the part of a run of a tensor's elements that is this rank's own.
func (s Shards) overlap(param, first, count int) (from, n int) {
	ownFirst, ownCount := s.State.Own(param)
	from = max(first, ownFirst)
	return from, min(first+count, ownFirst+ownCount) - from
}

func (s Shards) needs(layout zero.Layout, rank int) bool {
	for param := range s.Params {
		first, count := layout.Own(param, rank)
		if _, n := s.overlap(param, first, count); n > 0 {
			return true
		}
	}
	return false
}

func (s Shards) read(file io.Reader, layout zero.Layout, rank int, checksum uint64) error {
	hash := crc32.New(castagnoli)
	chunk := make([]float32, chunkCount)
	in := io.TeeReader(bufio.NewReader(file), hash)
	err := s.walk(layout, rank, func(which zero.Section, param, first, count int) error {
		if _, err := io.ReadFull(in, device.BytesOf(chunk[:count])); err != nil {
			return err
		}
		if from, n := s.overlap(param, first, count); n > 0 {
			s.Memory.Upload(s.State.Part(which, param, from, n).Buffer, device.BytesOf(chunk[from-first:][:n]))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if uint64(hash.Sum32()) != checksum {
		return bad(damagedAdvice, "has a %s that does not match its checksum", shardName(rank))
	}
	return nil
}
