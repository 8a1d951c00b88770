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
	"ringside/rank/train/zero"
	"ringside/spec"
)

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
	layout := s.layout(m.BucketEnds, len(m.Checksums))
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

// overlap is the run of this rank's own elements that lie in a run of the whole tensor's.
func (s Shards) overlap(param, first, count int) (from, n int) {
	ownFirst, ownCount := s.State.Own(param)
	from, to := s.Params[param].Within(first, count)
	from = max(from, ownFirst)
	return from, min(to, ownFirst+ownCount) - from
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
		from, n := s.overlap(param, first, count)
		if n <= 0 {
			return nil
		}
		own := s.Params[param].Pick(chunk, first, from, n)
		s.Memory.Upload(s.State.Part(which, param, from, n).Buffer, device.BytesOf(own))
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
