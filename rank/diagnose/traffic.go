package diagnose

import (
	"context"
	"slices"
	"time"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
	"ringside/verdict/diagnosis"
)

const (
	hostMessageBytes = 2 << 20
	gpuMessageBytes  = 256 << 20
	minOperations    = 3
	trialTime        = 300 * time.Millisecond
	retestTime       = 2 * time.Second // for a pair that stays below its target
)

// traffic measures and checks an all-reduce among the ranks of one or two nodes.
type traffic struct {
	*plan
	send, recv, times device.Buffer
	host              []float32
}

// messageBytes is the size of an all-reduce, and of a copy.
func (p *plan) messageBytes() int {
	if bytes := p.Job.Spec.Diagnose.Bytes; bytes > 0 {
		return int(bytes) &^ 7
	}
	if p.Job.Device == spec.DeviceCUDA {
		return gpuMessageBytes
	}
	return hostMessageBytes
}

func newTraffic(p *plan) (*traffic, error) {
	size := p.messageBytes()
	timingBytes := len(timing{}) * device.Float64.Size()
	all, err := p.Device.Alloc(2*size + timingBytes)
	if err != nil {
		return nil, err
	}
	t := &traffic{plan: p, send: all.Slice(0, size), recv: all.Slice(size, size), times: all.Slice(2*size, timingBytes), host: make([]float32, size/4)}
	for i := range t.host {
		t.host[i] = pattern(i) * weight(p.Job.Rank)
	}
	p.Device.Upload(t.send, device.BytesOf(t.host))
	return t, nil
}

// Products of pattern and weight are small integers, so their sums are exact in any order.
func pattern(i int) float32   { return float32(i%251 - 125) }
func weight(rank int) float32 { return float32(1 + rank%13) }

func (t *traffic) join(ctx context.Context, name string, members []int) (collective.Communicator, error) {
	return t.Transport.Join(ctx, collective.Group{Name: name, Members: members, Rank: slices.Index(members, t.Job.Rank), Timeout: t.patience})
}

func (t *traffic) try(ctx context.Context, name string, members []int, target float64) diagnosis.Measurement {
	c, err := t.join(ctx, name, members)
	if err != nil {
		return diagnosis.Measurement{Fault: faultOf(err)}
	}
	defer c.Close()
	m, err := t.measure(ctx, c, target)
	if err != nil {
		return diagnosis.Measurement{Fault: faultOf(err)}
	}
	if err := t.check(ctx, members); err != nil {
		return diagnosis.Measurement{Fault: faultOf(err)}
	}
	return m
}

func (t *traffic) allReduce() collective.Call {
	return collective.Call{Kind: collective.AllReduce, Send: t.send, Recv: t.recv, Count: len(t.host), Type: device.Float32}
}

// reduceAndSum makes one all-reduce, and returns the checksum of its result.
func (t *traffic) reduceAndSum(ctx context.Context, c collective.Communicator) (uint64, error) {
	t.Device.Zero(t.recv)
	if err := collective.Perform(ctx, c, t.allReduce()); err != nil {
		return 0, err
	}
	sum := t.times.Slice(0, device.Uint64.Size())
	t.Device.Zero(sum)
	t.Device.Checksum(sum, t.recv)
	return download(ctx, t.Device, sum)
}

// timeAllReduce uses the GPU's own clock if there is one, which excludes the host's delays.
func (t *traffic) timeAllReduce(ctx context.Context, c collective.Communicator) (seconds float64, err error) {
	if timer, ok := c.(interface {
		Time(context.Context, collective.Call) (float64, error)
	}); ok {
		return timer.Time(ctx, t.allReduce())
	}
	start := time.Now()
	err = collective.Perform(ctx, c, t.allReduce())
	return max(time.Since(start), 1).Seconds(), err
}

// timing holds times in seconds. The members agree on the maximum of each field, so that they all stop after the same operation.
type timing [4]float64

const (
	lastOperation = iota
	allOperations
	waitedForCore // in the last operation: one field for each half of the members
)

func (t *traffic) measure(ctx context.Context, c collective.Communicator, target float64) (m diagnosis.Measurement, err error) {
	crowd := watchCrowding()
	defer crowd.close()
	t.Device.Zero(t.recv)
	if err := t.agree(ctx, c, &timing{}); err != nil { // this also connects the members
		return m, err
	}
	gigabytes := float64(t.send.Len()) / 1e9 * 2 * float64(c.Size()-1) / float64(c.Size())
	began := time.Now()
	var done []timing
	var fastest float64
	for {
		var times timing
		waited := crowd.seconds()
		times[lastOperation], err = t.timeAllReduce(ctx, c)
		if err != nil {
			return m, err
		}
		times[allOperations] = time.Since(began).Seconds()
		times[waitedForCore+2*c.Rank()/c.Size()] = crowd.seconds() - waited
		if err := t.agree(ctx, c, &times); err != nil {
			return m, err
		}
		fastest = max(fastest, gigabytes/times[lastOperation])
		done = append(done, times)
		spent := time.Duration(times[allOperations] * float64(time.Second))
		enough := len(done) >= minOperations && spent > trialTime && (fastest >= target || spent > retestTime)
		if enough || spent > t.patience {
			break
		}
	}
	if t.Job.Device == spec.DeviceCPU {
		return onSharedCores(gigabytes, done, target > 0), nil
	}
	// A GPU's figure is its fastest all-reduce. Noise only ever slows one, and a fault slows all.
	return diagnosis.Measurement{BusBW: fastest}, nil
}

func (t *traffic) agree(ctx context.Context, c collective.Communicator, times *timing) error {
	t.Device.Upload(t.times, device.BytesOf(times[:]))
	if err := collective.Perform(ctx, c, collective.Call{Kind: collective.AllReduce, Send: t.times, Recv: t.times, Count: len(times), Type: device.Float64, Op: collective.Max}); err != nil {
		return err
	}
	return t.Device.Download(ctx, device.BytesOf(times[:]), t.times)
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
