package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
)

// downloadTiles is how many tiles one download brings back to be compared.
const downloadTiles = 16

// checker gives a call known inputs, and counts the wrong elements of its result.
//
// Each block of a buffer repeats one tile. The host makes the tile and the device
// copies it, so gigabytes are filled and compared at memory bandwidth. Every
// block has its own tile, and every check uses new tiles.
type checker struct {
	memory device.Memory
	checks int

	// State of the current check.
	call    collective.Call
	rank    int
	pattern pattern
	seed    uint64
	period  int // elements in a tile

	tile, fetched []byte
}

// periodFor returns a tile's length for a block of count elements. It is a prime
// above the largest number of ranks that does not divide count. Data that is shifted
// by a power of two, or by equal parts of the block, therefore cannot match.
func periodFor(count int) int {
	period := spec.MaxRanks + 1
	if count <= period {
		return count
	}
	for count%period == 0 || !big.NewInt(int64(period)).ProbablyPrime(0) {
		period += 2
	}
	return period
}

// prepare fills the buffers of call. Every rank prepares the same calls in the same order.
func (c *checker) prepare(call *collective.Call, rank, ranks int) {
	c.checks++
	c.call = *call
	c.rank = rank
	c.seed = hash(0, c.checks)
	c.period = periodFor(call.Count)
	c.pattern = pattern{dtype: call.Type, op: call.Op, ranks: ranks}
	send, recv := call.Bytes(rank, ranks)
	// Start the result wrong in every bit, so that elements that are never written are
	// counted. For an in-place call, the inputs then overwrite their part of it.
	c.fill(call.Recv.Slice(0, recv), func(block int) []byte { return invert(c.expected(block)) })
	c.fill(call.Send.Slice(0, send), c.input)
}

func (c *checker) fill(buffer device.Buffer, tileOf func(block int) []byte) {
	size := c.call.Count * c.call.Type.Size()
	for i := 0; i*size < buffer.Len(); i++ {
		block, tile := buffer.Slice(i*size, size), tileOf(i)
		c.memory.Upload(block, tile)
		for done := len(tile); done < size; done *= 2 {
			more := min(done, size-done)
			c.memory.Copy(block.Slice(done, more), block.Slice(0, more))
		}
	}
}

// input is the tile of a block of this rank's Send.
func (c *checker) input(block int) []byte {
	if !c.call.Kind.Reduces() {
		return c.message(c.rank, block)
	}
	return c.makeTile(hash(c.seed, block), func(h uint64) uint64 { return c.pattern.input(h, c.rank) })
}

// expected is the tile that a block of this rank's Recv must end with.
func (c *checker) expected(block int) []byte {
	switch c.call.Kind {
	case collective.AllReduce, collective.Reduce:
		return c.makeTile(hash(c.seed, 0), c.pattern.result)
	case collective.ReduceScatter:
		return c.makeTile(hash(c.seed, c.rank), c.pattern.result)
	case collective.Broadcast:
		return c.message(c.call.Root, 0)
	case collective.Scatter:
		return c.message(c.call.Root, c.rank)
	case collective.AllToAll:
		return c.message(block, c.rank)
	case collective.SendRecv:
		return c.message(c.call.From, 0)
	default:
		return c.message(block, 0)
	}
}

// message is the tile of a block of a rank's Send, for calls that move data without reducing it.
func (c *checker) message(rank, block int) []byte {
	return c.makeTile(hash(hash(c.seed, rank), block), func(h uint64) uint64 { return h })
}

// makeTile builds a tile. The result is valid until the next call.
func (c *checker) makeTile(seed uint64, element func(h uint64) uint64) []byte {
	size := c.call.Type.Size()
	// Each element is written as eight bytes. The next element overwrites the surplus.
	c.tile = slices.Grow(c.tile[:0], c.period*size+8)[:c.period*size+8]
	for i := range c.period {
		binary.LittleEndian.PutUint64(c.tile[i*size:], element(hash(seed, i)))
	}
	return c.tile[:c.period*size]
}

func invert(b []byte) []byte {
	for i := range b {
		b[i] = ^b[i]
	}
	return b
}

// mismatches describes the wrong elements of one result.
type mismatches struct {
	count int64
	first string
}

// verify compares the result of the prepared call, once it is done.
func (c *checker) verify(ctx context.Context) (mismatches, error) {
	var found mismatches
	_, total := c.call.Bytes(c.rank, c.pattern.ranks)
	size := c.call.Count * c.call.Type.Size()
	for offset := 0; offset < total; {
		want, end := c.expected(offset/size), offset+size
		for offset < end {
			n := min(downloadTiles*len(want), end-offset)
			c.fetched = slices.Grow(c.fetched[:0], n)[:n]
			if err := c.memory.Download(ctx, c.fetched, c.call.Recv.Slice(offset, n)); err != nil {
				return mismatches{}, err
			}
			for got := range slices.Chunk(c.fetched, len(want)) {
				c.compare(&found, got, want[:len(got)], offset)
				offset += len(got)
			}
		}
	}
	return found, nil
}

// compare counts the wrong elements of got, which lies at offset in the result.
func (c *checker) compare(found *mismatches, got, want []byte, offset int) {
	if bytes.Equal(got, want) {
		return
	}
	size, tolerance := c.call.Type.Size(), c.pattern.tolerance()
	for i := 0; i < len(got); i += size {
		g, w := bitsOf(got[i:i+size]), bitsOf(want[i:i+size])
		if max(g, w)-min(g, w) <= tolerance {
			continue
		}
		if found.count == 0 {
			found.first = fmt.Sprintf("element %d has the bits %#x, not %#x", (offset+i)/size, g, w)
		}
		found.count++
	}
}

func bitsOf(element []byte) (bits uint64) {
	for i, b := range element {
		bits |= uint64(b) << (8 * i)
	}
	return bits
}
