package diagnose

import (
	"context"
	"errors"
	"time"

	"ringside/rank/device"
	"ringside/spec"
)

const (
	wordBytes  = 8
	chunkBytes = 1 << 30
	memoryTime = 300 * time.Millisecond
)

// patterns writes patterns to a GPU's memory, and reads them back.
type patterns struct {
	gpu    device.GPU
	damage device.Buffer
}

func newPatterns(gpu device.GPU) (patterns, error) {
	damage, err := gpu.Alloc(device.DamageBytes)
	return patterns{gpu, damage}, err
}

// check compares buffers with a pattern that continues from each buffer into the next.
func (p patterns) check(ctx context.Context, pattern device.Pattern, buffers ...device.Buffer) (device.Damage, error) {
	p.gpu.Zero(p.damage)
	for _, b := range buffers {
		p.gpu.CheckPattern(p.damage, b, pattern)
		pattern.Start += uint64(b.Len() / wordBytes)
	}
	var fields [3]uint64
	err := p.gpu.Download(ctx, device.BytesOf(fields[:]), p.damage)
	return device.Damage{Words: fields[0], Last: fields[1], Bits: fields[2]}, err
}

// memoryTest holds nearly all of a GPU's free memory.
type memoryTest struct {
	patterns
	chunks []device.Buffer
	bytes  int
	passes uint64
}

// newMemoryTest takes at most limit bytes, unless that is 0.
func newMemoryTest(gpu device.GPU, limit int) (*memoryTest, error) {
	patterns, err := newPatterns(gpu)
	if err != nil {
		return nil, err
	}
	free, err := gpu.FreeBytes()
	if err != nil {
		return nil, err
	}
	if limit > 0 {
		free = min(free, limit)
	}
	m := &memoryTest{patterns: patterns}
	for free-m.bytes >= wordBytes {
		chunk, err := gpu.Alloc(min(free-m.bytes, chunkBytes) &^ (wordBytes - 1))
		if cause, ok := errors.AsType[*spec.Cause](err); ok && cause.Code == spec.CauseCUDAOOM && m.bytes > 0 {
			break // the driver keeps some for itself
		}
		if err != nil {
			return nil, err
		}
		m.chunks = append(m.chunks, chunk)
		m.bytes += chunk.Len()
	}
	return m, nil
}

// pass writes all the memory before it reads any. Every second pass inverts the one before, so each bit holds both values.
func (m *memoryTest) pass(ctx context.Context) error {
	pattern := device.Pattern{Start: m.passes / 2 << 40, Flip: -(m.passes % 2)}
	m.passes++
	next := pattern
	for _, chunk := range m.chunks {
		m.gpu.FillPattern(chunk, next)
		next.Start += uint64(chunk.Len() / wordBytes)
	}
	damage, err := m.check(ctx, pattern, m.chunks...)
	if err != nil || damage.Words == 0 {
		return err
	}
	return wrongResult("%s of its memory did not keep a pattern; the last is at byte %d of the %d MiB tested, and the bits that failed are %#x",
		spec.Count(int(damage.Words), "word"), (damage.Last-pattern.Start)*wordBytes, m.bytes>>20, damage.Bits)
}

// release gives the memory back. No other work may be queued.
func (m *memoryTest) release() error {
	for _, chunk := range m.chunks {
		if err := m.gpu.Free(chunk); err != nil {
			return err
		}
	}
	return nil
}

// testMemory returns how many bytes it tested.
func testMemory(ctx context.Context, gpu device.GPU, limit int) (int, error) {
	m, err := newMemoryTest(gpu, limit)
	if err != nil {
		return 0, err
	}
	for began := time.Now(); m.passes < 2 || time.Since(began) < memoryTime; {
		if err := m.pass(ctx); err != nil {
			return 0, err
		}
	}
	return m.bytes, m.release()
}
