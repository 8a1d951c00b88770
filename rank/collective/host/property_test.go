package host

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
)

func loadFloat(t device.DType, b []byte) float64 {
	switch t {
	case device.Float16, device.BFloat16:
		return float64(t.Widen(binary.LittleEndian.Uint16(b)))
	case device.Float32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	default:
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
}

func storeFloat(t device.DType, b []byte, v float64) {
	switch t {
	case device.Float16, device.BFloat16:
		binary.LittleEndian.PutUint16(b, t.Narrow(float32(v)))
	case device.Float32:
		binary.LittleEndian.PutUint32(b, math.Float32bits(float32(v)))
	default:
		binary.LittleEndian.PutUint64(b, math.Float64bits(v))
	}
}

// serial reduces the ranks' inputs one element and one rank at a time.
func serial[T device.Number](op collective.Op, inputs [][]T) []T {
	total := slices.Clone(inputs[0])
	for i := range total {
		for _, input := range inputs[1:] {
			switch x := input[i]; op {
			case collective.Prod:
				total[i] *= x
			case collective.Max:
				total[i] = max(total[i], x)
			case collective.Min:
				total[i] = min(total[i], x)
			default:
				total[i] += x
			}
		}
		if op == collective.Avg {
			total[i] /= T(len(inputs))
		}
	}
	return total
}

func serialInts[T device.Number](op collective.Op, inputs [][]byte) []byte {
	var typed [][]T
	for _, input := range inputs {
		typed = append(typed, device.View[T](input))
	}
	return device.BytesOf(serial(op, typed))
}

func serialReduce(t device.DType, op collective.Op, inputs [][]byte) []byte {
	if !collective.IsFloat(t) {
		return [...]func(collective.Op, [][]byte) []byte{
			serialInts[int8], serialInts[uint8], serialInts[int32], serialInts[uint32], serialInts[int64], serialInts[uint64],
		}[t](op, inputs)
	}
	wide := make([][]float64, len(inputs))
	for rank, input := range inputs {
		for element := range slices.Chunk(input, t.Size()) {
			wide[rank] = append(wide[rank], loadFloat(t, element))
		}
	}
	out := aligned(len(inputs[0]))
	for i, v := range serial(op, wide) {
		storeFloat(t, out[i*t.Size():], v)
	}
	return out
}

// reference is what each rank's Recv must hold after calls, given each rank's Send.
func reference(calls []collective.Call, inputs [][]byte) [][]byte {
	c, n := calls[0], len(calls)
	size := c.Count * c.Type.Size()
	var total []byte
	if c.Kind.Reduces() {
		total = serialReduce(c.Type, c.Op, inputs)
	}
	want := make([][]byte, n)
	for rank := range want {
		switch c.Kind {
		case collective.AllReduce, collective.Reduce:
			want[rank] = total
		case collective.ReduceScatter:
			want[rank] = total[rank*size:][:size]
		case collective.Broadcast:
			want[rank] = inputs[c.Root]
		case collective.AllGather, collective.Gather:
			want[rank] = slices.Concat(inputs...)
		case collective.Scatter:
			want[rank] = inputs[c.Root][rank*size:][:size]
		case collective.AllToAll:
			for _, input := range inputs {
				want[rank] = append(want[rank], input[rank*size:][:size]...)
			}
		case collective.SendRecv:
			want[rank] = inputs[calls[rank].From]
		}
		if (c.Kind == collective.Reduce || c.Kind == collective.Gather) && rank != c.Root {
			want[rank] = nil
		}
	}
	return want
}

// randomInput is any bits, but for floats that are reduced: those are exact in any
// order, and multiples of n where a mean is taken.
func randomInput(rng *rand.Rand, c collective.Call, n int, into []byte) {
	_, _ = rand.NewChaCha8([32]byte{byte(rng.Int()), byte(rng.Int()), byte(rng.Int())}).Read(into)
	if !c.Kind.Reduces() || !collective.IsFloat(c.Type) {
		return
	}
	for element := range slices.Chunk(into, c.Type.Size()) {
		v := [...]float64{-2, -1, 1, 2}[element[0]%4]
		if c.Op == collective.Avg {
			v *= float64(n)
		}
		storeFloat(c.Type, element, v)
	}
}

const guardBytes = 64

// checkCall makes one call on every member, and compares the results with the reference.
func checkCall(t *testing.T, rng *rand.Rand, members []member, call collective.Call, inPlace bool) {
	t.Helper()
	n := len(members)
	size := call.Count * call.Type.Size()
	shift := rng.IntN(len(members))
	sendBlocks, recvBlocks := call.Kind.Blocks(n)
	calls := make([]collective.Call, n)
	inputs := make([][]byte, n)
	wholes := make([][]byte, n)
	for rank := range n {
		c := call
		c.To = (rank + shift) % n
		c.From = (rank + n - shift) % n
		wholes[rank] = aligned(max(sendBlocks, recvBlocks)*size + guardBytes)
		send, recv := aligned(sendBlocks*size), wholes[rank]
		if inPlace {
			send = recv
			if sendBlocks < recvBlocks {
				send = send[rank*size:]
			} else if recvBlocks < sendBlocks {
				recv = recv[rank*size:]
			}
		}
		sendBytes, recvBytes := c.Bytes(rank, n)
		c.Send = device.HostBuffer(send[:sendBytes])
		c.Recv = device.HostBuffer(recv[:recvBytes])
		randomInput(rng, c, n, c.Send.Bytes())
		calls[rank] = c
		inputs[rank] = aligned(sendBytes)
		copy(inputs[rank], c.Send.Bytes())
	}
	want := reference(calls, inputs)
	mustAll(t, n, func(rank int) error { return members[rank].do(t, calls[rank]) })

	for rank, c := range calls {
		what := fmt.Sprintf("rank %d, %v, in place %v", rank, sign(&c, 0), inPlace)
		switch whole := wholes[rank]; {
		case !bytes.Equal(c.Recv.Bytes(), want[rank]):
			t.Fatalf("%s: the result differs from the reference", what)
		case !inPlace && !bytes.Equal(c.Send.Bytes(), inputs[rank]):
			t.Fatalf("%s: the input was changed", what)
		case !bytes.Equal(whole[len(whole)-guardBytes:], make([]byte, guardBytes)):
			t.Fatalf("%s: bytes beyond the result were written", what)
		}
	}
}

func TestEveryCollectiveMatchesASerialReference(t *testing.T) {
	for seed := range 24 {
		rng, n := rand.New(rand.NewPCG(1, uint64(seed))), 1+seed%8
		nodes := make([]byte, n)
		for rank := range nodes {
			nodes[rank] = 'a' + byte(rng.IntN([]int{1, 2, 8}[seed/8]))
		}
		comm := spec.Comm{Count: 1 + rng.IntN(3)}
		for k := 2; k <= n && seed >= 8; k++ {
			if n%k == 0 && rng.IntN(3) > 0 && !comm.Hierarchical {
				comm.Hierarchical = true
				comm.GroupSize = k
			}
		}
		t.Run(fmt.Sprintf("%s/copies=%d/group=%d", nodes, comm.Count, comm.GroupSize), func(t *testing.T) {
			members := joinWorld(t, string(nodes), comm)
			for _, m := range members {
				for _, c := range m.joined {
					c.pieceBytes = 4 << 10 << (seed % 5) // so that modest sizes take many pieces
				}
			}
			for i := range 36 {
				call := collective.Call{
					Kind: collective.Kind(i % 9), Type: device.DType(rng.IntN(10)), Op: collective.Op(rng.IntN(5)),
					Root: rng.IntN(n), Everyone: rng.IntN(2) == 0,
				}
				call.Count = rng.IntN([]int{12, 400, 2 * smallBytes, 80 << 10}[rng.IntN(4)]/call.Type.Size() + 1)
				checkCall(t, rng, members, call, i/9%2 == 1)
			}
		})
	}
}

func TestHierarchicalAllReduceIsRightForEveryTypeAndOp(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	members := joinWorld(t, "aaabbb", spec.Comm{Hierarchical: true, GroupSize: 3})
	for _, dtype := range device.DTypes() {
		for _, op := range collective.Ops() {
			checkCall(t, rng, members, collective.Call{Type: dtype, Op: op, Count: 301}, rng.IntN(2) == 0)
		}
	}
	checkCall(t, rng, members, collective.Call{Type: device.Int64, Op: collective.Avg, Count: 600001}, true)
}

func TestCallsLargerThanEveryBufferOnTheWay(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for _, nodes := range []string{"aa", "aab"} {
		members := joinWorld(t, nodes, spec.Comm{})
		for kind := range collective.SendRecv + 1 {
			count := 300001
			if kind == collective.AllReduce || kind == collective.SendRecv {
				count = 1000003
			}
			checkCall(t, rng, members, collective.Call{Kind: kind, Type: device.Int64, Count: count, Root: 1}, true)
		}
	}
}

func TestMeanOfHalvesDoesNotOverflow(t *testing.T) {
	members := joinWorld(t, "aaa", spec.Comm{})
	mustAll(t, 3, func(rank int) error {
		v := []uint16{device.Float16.Narrow(49152)}
		b := device.HostBuffer(device.BytesOf(v))
		err := members[rank].do(t, collective.Call{Send: b, Recv: b, Count: 1, Type: device.Float16, Op: collective.Avg})
		if got := device.Float16.Widen(v[0]); got != 49152 {
			t.Errorf("the mean is %v", got)
		}
		return err
	})
}

func TestPointToPointCallsOfAGroupProgressTogetherAndInOrder(t *testing.T) {
	for _, nodes := range []string{"aab", "abb"} {
		members := joinWorld(t, nodes, spec.Comm{Count: 2})
		const size = 3 << 20
		mustAll(t, 2, func(rank int) error {
			var calls []collective.Call
			for i := range 4 { // both send twice before either receives
				c := collective.Call{Kind: collective.SendRecv, Count: size, Type: device.Uint8, To: collective.Nobody, From: collective.Nobody}
				if b := device.HostBuffer(bytes.Repeat([]byte{byte(10*rank + i)}, size)); i < 2 {
					c.Send = b
					c.To = 1 - rank
				} else {
					c.Recv = b
					c.From = 1 - rank
				}
				calls = append(calls, c)
			}
			err := members[rank].do(t, calls...)
			for i, c := range calls[2:] {
				if bytes.Count(c.Recv.Bytes(), []byte{byte(10*(1-rank) + i)}) != size {
					t.Errorf("rank %d got the wrong message %d", rank, i)
				}
			}
			return err
		})
		// Rank 2 took no part, and must still agree on whose turn it is.
		mustAll(t, 3, func(rank int) error { return members[rank].do(t, sum(1)) })
	}
}
