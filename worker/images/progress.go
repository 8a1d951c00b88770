package images

import (
	"io"
	"sync"
	"time"

	"ringside/spec"
)

// Progress is how far a request has come. Its zero value is ready for use.
type Progress struct {
	mu           sync.Mutex
	shared       *Progress // that of the pull which the request waits for
	step         string
	since        time.Time
	bytes, total int64
}

// Now is nil before the first step.
func (p *Progress) Now() *spec.ImagePull {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shared != nil {
		return p.shared.Now()
	}
	if p.step == "" {
		return nil
	}
	return &spec.ImagePull{Step: p.step, Bytes: p.bytes, TotalBytes: p.total, Seconds: int(time.Since(p.since).Seconds())}
}

func (p *Progress) follow(shared *Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shared = shared
}

func (p *Progress) begin(step string, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.step = step
	p.since = time.Now()
	p.bytes = 0
	p.total = total
}

func (p *Progress) add(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes += bytes
}

// counted adds what is written through it to a progress.
type counted struct {
	to       io.Writer
	progress *Progress
}

func (c counted) Write(data []byte) (int, error) {
	n, err := c.to.Write(data)
	c.progress.add(int64(n))
	return n, err
}
