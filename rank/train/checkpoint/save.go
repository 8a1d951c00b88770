package checkpoint

import (
	"bufio"
	"context"
	"encoding/json"
	"hash/crc32"
	"io"

	"ringside/rank/device"
	"ringside/rank/train/zero"
)

// Stage writes this rank's file to the sink, and returns its checksum. All ranks call it together.
func (s Shards) Stage(ctx context.Context, sink Sink, step int) (checksum uint64, err error) {
	if s.State.Places > 1 {
		return s.stageGathered(ctx, sink, step)
	}
	size := int64(s.fileCount(s.State.Layout, s.State.Rank) * device.Float32.Size())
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

// stageGathered is Stage under tensor parallelism, where other ranks hold some of what belongs in this one's file.
// It collects the file in the host's memory first, since a sink may ask for it again when the others have moved on.
func (s Shards) stageGathered(ctx context.Context, sink Sink, step int) (checksum uint64, err error) {
	rank := s.State.Rank*s.State.Places + s.State.Place
	layout := s.layout(s.State.Layout.Ends, s.State.Ranks*s.State.Places)
	values := make([]float32, s.fileCount(layout, rank))
	rest := values
	for _, which := range s.State.Sections() {
		for param := range s.Params {
			first, count := layout.Own(param, rank)
			if err := s.State.FetchWhole(ctx, which, param, rest[:count], first); err != nil {
				return 0, err
			}
			rest = rest[count:]
		}
	}
	content := device.BytesOf(values)
	return uint64(crc32.Checksum(content, castagnoli)), put(ctx, sink, step, shardName(rank), content)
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
	if err := put(ctx, sink, m.Step, manifestName, text); err != nil {
		return err
	}
	return sink.Publish(ctx, m.Step, len(m.Checksums)+1)
}

func put(ctx context.Context, sink Sink, step int, name string, content []byte) error {
	return sink.Put(ctx, step, name, int64(len(content)), func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
}
