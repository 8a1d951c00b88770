package diagnose

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
	"ringside/verdict/diagnosis"
)

// A pair's figure is its fastest all-reduce. Noise only ever slows one, and a fault slows all.
const (
	hostMessageBytes = 2 << 20
	gpuMessageBytes  = 256 << 20
	leastOperations  = 3
	trialTime        = 300 * time.Millisecond
	retestTime       = 2 * time.Second // for a pair that stays below its target
)

// traffic measures and checks an all-reduce among the ranks of one or two nodes.
type traffic struct {
	*plan
	node              int
	transport         collective.Transport
	send, recv, times device.Buffer
	host              []float32
}

func newTraffic(p *plan) (*traffic, error) {
	size := hostMessageBytes
	if p.Job.Device == spec.DeviceCUDA {
		size = gpuMessageBytes
	}
	if bytes := p.Job.Spec.Diagnose.Bytes; bytes > 0 {
		size = int(bytes) &^ 7
	}
	all, err := p.Device.Alloc(2*size + 16)
	if err != nil {
		return nil, err
	}
	t := &traffic{plan: p, transport: p.Transport, send: all.Slice(0, size), recv: all.Slice(size, size), times: all.Slice(2*size, 16), host: make([]float32, size/4)}
	t.node = slices.IndexFunc(p.members, func(ranks []int) bool { return slices.Contains(ranks, p.Job.Rank) })
	for i := range t.host {
		t.host[i] = pattern(i) * weight(p.Job.Rank)
	}
	p.Device.Upload(t.send, device.BytesOf(t.host))
	return t, nil
}

// Their products are small whole numbers, so the sums are exact in any order.
func pattern(i int) float32   { return float32(i%251 - 125) }
func weight(rank int) float32 { return float32(1 + rank%13) }

// play does this node's trial of a round, if it has one.
func (t *traffic) play(ctx context.Context, number int, round diagnosis.Round) (float64, diagnosis.Fault) {
	for _, pair := range round.Pairs {
		if slices.Contains(pair[:], t.node) {
			return t.try(ctx, fmt.Sprintf("diagnose-%d-%d", number, pair[0]), slices.Concat(t.members[pair[0]], t.members[pair[1]]), round.Target)
		}
	}
	return 0, diagnosis.Fault{}
}

func (t *traffic) try(ctx context.Context, name string, members []int, target float64) (float64, diagnosis.Fault) {
	busBW, err := t.measure(ctx, collective.Group{Name: name, Members: members, Rank: slices.Index(members, t.Job.Rank), Timeout: t.patience}, target)
	if err == nil {
		return busBW, diagnosis.Fault{}
	}
	if spent, ok := t.transport.(renewable); ok {
		t.transport = spent.Renew()
	}
	return 0, faultOf(err)
}

func (t *traffic) measure(ctx context.Context, group collective.Group, target float64) (best float64, err error) {
	c, err := t.transport.Join(ctx, group)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	do := func(call collective.Call) error {
		if err := c.Start(ctx, call); err != nil {
			return err
		}
		return c.Wait(ctx)
	}
	t.Device.Zero(t.recv)
	ranks, began := float64(len(group.Members)), time.Now()
	// The members agree on the longest of their times, so that they all stop after the same operation.
	times := []float64{math.Inf(1), 0} // seconds of the last operation, and of all so far
	for done := 0; ; done++ {
		t.Device.Upload(t.times, device.BytesOf(times))
		if err := do(collective.Call{Kind: collective.AllReduce, Send: t.times, Recv: t.times, Count: 2, Type: device.Float64, Op: collective.Max}); err != nil {
			return 0, err
		}
		if err := t.Device.Download(ctx, device.BytesOf(times), t.times); err != nil {
			return 0, err
		}
		if done == 0 {
			began = time.Now() // connecting is not counted
		}
		if times[0] > 0 {
			best = max(best, float64(t.send.Len())/1e9/times[0]*2*(ranks-1)/ranks)
		}
		enough := done >= leastOperations && times[1] > trialTime.Seconds() && (best >= target || times[1] > retestTime.Seconds())
		if enough || times[1] > t.patience.Seconds() && done > 0 {
			return best, t.check(ctx, group.Members)
		}
		start := time.Now()
		if err := do(collective.Call{Kind: collective.AllReduce, Send: t.send, Recv: t.recv, Count: len(t.host), Type: device.Float32}); err != nil {
			return 0, err
		}
		times[0], times[1] = time.Since(start).Seconds(), time.Since(began).Seconds()
	}
}

func (t *traffic) check(ctx context.Context, members []int) error {
	if err := t.Device.Download(ctx, device.BytesOf(t.host), t.recv); err != nil {
		return err
	}
	var total float32
	for _, rank := range members {
		total += weight(rank)
	}
	for i, got := range t.host {
		if want := pattern(i) * total; got != want {
			return wrongResult("element %d of an all-reduce was %g on rank %d, and should be %g", i, got, t.Job.Rank, want)
		}
	}
	return nil
}
