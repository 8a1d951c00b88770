package diagnose

import (
	"cmp"
	"context"
	"fmt"

	"ringside/rank/collective/nccl/ncclenv"
	"ringside/rank/device"
	"ringside/verdict/diagnosis"
)

// copier has one GPU's buffers for copies.
type copier struct {
	patterns
	rank            int
	source, landing device.Buffer
	host            device.Buffer
}

// newCopier needs the calling thread bound to the GPU.
func newCopier(ctx context.Context, gpu device.GPU, rank, size int) (c *copier, err error) {
	c = &copier{rank: rank}
	c.patterns, err = newPatterns(gpu)
	if err != nil {
		return nil, err
	}
	c.source, err = gpu.Alloc(size)
	if err != nil {
		return nil, err
	}
	c.landing, err = gpu.Alloc(size)
	if err != nil {
		return nil, err
	}
	c.host, err = gpu.Pin(size)
	if err != nil {
		return nil, err
	}
	gpu.FillPattern(c.source, c.pattern())
	return c, gpu.Sync(ctx)
}

// pattern is the content of the source buffer, which is different for each GPU.
func (c *copier) pattern() device.Pattern { return device.Pattern{Start: uint64(c.rank+1) << 40} }

// speed is the best of a few copies, in GB/s.
func (c *copier) speed(ctx context.Context, dst, src device.Buffer) (best float64, err error) {
	for range minOperations {
		seconds, err := c.gpu.Time(ctx, func() { c.gpu.Transfer(dst, src) })
		if err != nil {
			return 0, err
		}
		best = max(best, float64(src.Len())/seconds/1e9)
	}
	return best, nil
}

// received reports whether the landing buffer holds the sender's pattern, and clears it.
func (c *copier) received(ctx context.Context, sender *copier) (bool, error) {
	damage, err := c.check(ctx, sender.pattern(), c.landing)
	if err != nil {
		return false, err
	}
	c.gpu.Zero(c.landing)
	return damage.Words == 0, c.gpu.Sync(ctx)
}

// throughHost copies to the host and back.
func (c *copier) throughHost(ctx context.Context) (out, back diagnosis.Copy, err error) {
	out = diagnosis.Copy{From: c.rank, To: diagnosis.Host, Route: "to the host"}
	back = diagnosis.Copy{From: diagnosis.Host, To: c.rank, Route: "from the host"}
	out.GBps, err = c.speed(ctx, c.host, c.source)
	if err != nil {
		return out, back, err
	}
	back.GBps, err = c.speed(ctx, c.landing, c.host)
	if err != nil {
		return out, back, err
	}
	whole, err := c.received(ctx, c)
	back.Damaged = !whole
	return out, back, err
}

// reach enables direct access to a peer, unless NCCL_P2P_DISABLE is set, as it is on hosts that corrupt such copies.
func (c *copier) reach(peer *copier) (direct bool, err error) {
	if ncclenv.Get("NCCL_P2P_DISABLE") == "1" {
		return false, nil
	}
	return c.gpu.Reach(peer.gpu)
}

func (c *copier) toPeer(ctx context.Context, peer *copier, route string) (diagnosis.Copy, error) {
	sent := diagnosis.Copy{From: c.rank, To: peer.rank, Route: route}
	if err := c.gpu.Bind(); err != nil {
		return sent, err
	}
	direct, err := c.reach(peer)
	if err != nil {
		return sent, err
	}
	if !direct {
		sent.Route += ", through the host"
	}
	sent.GBps, err = c.speed(ctx, peer.landing, c.source)
	if err != nil {
		return sent, err
	}
	if err := peer.gpu.Bind(); err != nil {
		return sent, err
	}
	whole, err := peer.received(ctx, c)
	sent.Damaged = !whole
	return sent, err
}

// copies opens all of the node's GPUs, and makes one copy at a time.
func (t *tester) copies(ctx context.Context) (copies []diagnosis.Copy, err error) {
	driver := t.openDriver()
	defer driver.close()
	defer func() { err = cmp.Or(err, t.gpu().Bind()) }()
	var copiers []*copier
	for rank := range t.members[t.node] {
		c, err := t.openCopier(ctx, driver, rank)
		if err != nil {
			return copies, fmt.Errorf("prepare GPU %d for copies: %w", t.Job.GPUs[rank].Index, err)
		}
		out, back, err := c.throughHost(ctx)
		if err != nil {
			return copies, fmt.Errorf("copy between GPU %d and the host: %w", t.Job.GPUs[rank].Index, err)
		}
		copiers = append(copiers, c)
		copies = append(copies, out, back)
	}
	for _, from := range copiers {
		for _, to := range copiers {
			if from == to {
				continue
			}
			a, b := t.Job.GPUs[from.rank], t.Job.GPUs[to.rank]
			sent, err := from.toPeer(ctx, to, driver.route(a, b))
			if err != nil {
				return copies, fmt.Errorf("copy from GPU %d to GPU %d: %w", a.Index, b.Index, err)
			}
			copies = append(copies, sent)
		}
	}
	return copies, nil
}

func (t *tester) openCopier(ctx context.Context, driver driver, rank int) (_ *copier, err error) {
	driver.moveNear(t.Job.GPUs[rank])
	gpu := t.gpu()
	if rank != t.Job.LocalRank {
		gpu, err = gpu.Sibling(rank)
		if err != nil {
			return nil, err
		}
	}
	return newCopier(ctx, gpu, rank, t.messageBytes())
}
