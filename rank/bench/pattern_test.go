package bench

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/rank/collective"
	"ringside/rank/collective/reduce"
	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/spec"
)

// elementsOf lays out count elements of a pattern.
func elementsOf(p pattern, count int, element func(h uint64) uint64) []byte {
	c := checker{call: collective.Call{Type: p.dtype}, period: count}
	return c.makeTile(7, element)
}

func TestResultsHoldInAnyOrderAndAtAnyScale(t *testing.T) {
	const count = 64
	rng := rand.New(rand.NewPCG(1, 1))
	for _, ranks := range []int{1, 2, 3, 7, 48, 256, 3001} {
		for _, dtype := range device.DTypes() {
			for _, op := range collective.Ops() {
				p := pattern{dtype: dtype, op: op, ranks: ranks}
				// As NCCL does: floats are multiplied by a rounded 1/ranks before they are summed.
				premultiply := op == collective.Avg && collective.IsFloat(dtype)
				factor := elementsOf(p, count, func(uint64) uint64 { return p.float(1 / float64(ranks)) })
				var got []byte
				for _, rank := range rng.Perm(ranks) {
					input := elementsOf(p, count, func(h uint64) uint64 { return p.input(h, rank) })
					if premultiply {
						reduce.For(dtype, collective.Prod)(input, input, factor)
					}
					if got == nil {
						got = input
					} else {
						reduce.For(dtype, op)(got, got, input)
					}
				}
				if op == collective.Avg && !premultiply {
					reduce.Divide(dtype, got, got, float64(ranks))
				}
				var found mismatches
				c := checker{call: collective.Call{Type: dtype}, pattern: p}
				c.compare(&found, got, elementsOf(p, count, p.result), 0)
				if found.count > 0 {
					t.Errorf("%v of %v over %d ranks: %s", op, dtype, ranks, found.first)
				}
			}
		}
	}
}

func TestLeavingOutAnyRankIsNoticed(t *testing.T) {
	const ranks, count = 6, 256
	for _, dtype := range device.DTypes() {
		for _, op := range collective.Ops() {
			p := pattern{dtype: dtype, op: op, ranks: ranks}
			for missing := range ranks {
				got := elementsOf(p, count, func(h uint64) uint64 { return p.input(h, (missing+1)%ranks) })
				for i := 2; i < ranks; i++ {
					reduce.For(dtype, op)(got, got, elementsOf(p, count, func(h uint64) uint64 { return p.input(h, (missing+i)%ranks) }))
				}
				if op == collective.Avg {
					reduce.Divide(dtype, got, got, ranks)
				}
				var found mismatches
				c := checker{call: collective.Call{Type: dtype}, pattern: p}
				c.compare(&found, got, elementsOf(p, count, p.result), 0)
				if found.count < count/ranks/2 {
					t.Errorf("%v of %v without rank %d: %d wrong", op, dtype, missing, found.count)
				}
			}
		}
	}
}

func TestMisplacedDataIsNoticedDespiteTheRepeatingPattern(t *testing.T) {
	period := periodFor(spec.MaxRanks + 2)
	// The second count is one whose halves the usual period would make equal.
	for count, shift := range map[int]int{1 << 19: 1 << 17, 2 * period: period} {
		send, recv := make([]byte, 4*count), make([]byte, 4*count)
		c := checker{memory: cpu.New()}
		c.prepare(&collective.Call{Send: device.HostBuffer(send), Recv: device.HostBuffer(recv), Count: count, Type: device.Float32}, 0, 1)
		wrong := func(result []byte) int64 {
			copy(recv, result)
			found, err := c.verify(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			return found.count
		}
		if n := wrong(send); n != 0 {
			t.Errorf("%d elements: %d of the right result are wrong", count, n)
		}
		if n := wrong(slices.Concat(send[4*shift:], send[:4*shift])); n < int64(count)*99/100 {
			t.Errorf("%d elements shifted by %d: only %d are wrong", count, shift, n)
		}
		binary.LittleEndian.PutUint32(send[4*(count-1):], 0)
		if n := wrong(send); n != 1 {
			t.Errorf("%d elements, the last one cleared: %d are wrong", count, n)
		}
	}
}

func BenchmarkFillAndVerify(b *testing.B) {
	const size = 1 << 30
	dev := cpu.New()
	defer dev.Close()
	buffer, err := dev.Alloc(size)
	if err != nil {
		b.Fatal(err)
	}
	dev.Zero(buffer)
	c := checker{memory: dev}
	b.SetBytes(size)
	for b.Loop() {
		c.prepare(&collective.Call{Send: buffer, Recv: buffer, Count: size / 4, Type: device.Float32}, 0, 1)
		if found, err := c.verify(b.Context()); err != nil || found.count > 0 {
			b.Fatal(found, err)
		}
	}
}
