// Package memwatch measures the memory that a process's descendants hold together. A page that
// they share counts once, and a page of a file that the kernel can read again does not count.
//
// A look reads only each process's counters, whose sum is too high where pages are shared.
// The pages themselves are counted only while that sum is over the limit.
package memwatch

import (
	"time"

	"ringside/spec"
)

const (
	// fastestLeak is in bytes a second. The next look comes before such a leak can reach the limit.
	fastestLeak   = 8 << 30
	shortestPause = 100 * time.Millisecond
	longestPause  = time.Second

	// A count is followed by a rest, in multiples of the time that it took. The short one applies if the
	// counters have grown enough to reach the limit. They do not show the copying of a forked page.
	shortRest = 2
	longRest  = 50
)

// Usage is the memory of each process, by pid.
type Usage map[int]spec.Memory

// Total is the sum.
func (u Usage) Total() (total spec.Memory) {
	for _, held := range u {
		total += held
	}
	return total
}

// Meter measures one family of processes against a limit.
type Meter struct {
	limit  spec.Memory
	family descendants

	counters map[int]resident // at the last look
	last     count
}

// count is the result of counting pages.
type count struct {
	total    spec.Memory
	counters map[int]resident
	at       time.Time
	took     time.Duration
}

// New measures the descendants of root, which must be a subreaper.
func New(root int, limit spec.Memory) *Meter {
	return &Meter{limit: limit, family: descendants{root: root}}
}

// Look reads the processes' counters. It returns them, with each shared page counted in full.
func (m *Meter) Look() Usage {
	m.counters = map[int]resident{}
	usage := Usage{}
	for _, pid := range m.family.list(time.Now()) {
		m.counters[pid] = readResident(pid)
		usage[pid] = m.counters[pid].held()
	}
	return usage
}

// Pause is how long the next look can wait.
func (m *Meter) Pause() time.Duration {
	seconds := min(float64(m.limit-m.estimate())/fastestLeak, longestPause.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), shortestPause)
}

// Excess returns what the processes of the last look hold if that is over the limit, and otherwise nil.
func (m *Meter) Excess() Usage {
	if !m.countIsDue(time.Now()) {
		return nil
	}
	began := time.Now()
	usage := m.countPages()
	m.last = count{total: usage.Total(), counters: m.counters, at: time.Now(), took: time.Since(began)}
	if m.last.total <= m.limit {
		return nil
	}
	return usage
}

func (m *Meter) countIsDue(now time.Time) bool {
	rested := now.Sub(m.last.at)
	switch {
	case m.sum() <= m.limit:
		return false
	case m.estimate() > m.limit:
		return rested >= shortRest*m.last.took
	}
	return rested >= longRest*m.last.took
}

func (m *Meter) sum() (sum spec.Memory) {
	for _, counters := range m.counters {
		sum += counters.held()
	}
	return sum
}

// estimate is the last count, and what each process has gained since.
func (m *Meter) estimate() spec.Memory {
	total := m.last.total
	for pid, counters := range m.counters {
		total += max(counters.held()-m.last.counters[pid].held(), 0)
	}
	return min(total, m.sum())
}

// countPages reads one process after another. A page that one of them maps or drops meanwhile changes
// the others' shares of it, and could count more than once. So what has changed is left out.
func (m *Meter) countPages() Usage {
	usage := Usage{}
	for pid, counters := range m.counters {
		usage[pid] = readProportional(pid, counters)
	}
	for pid, before := range m.counters {
		usage[pid] = max(usage[pid]-unsettled(before, readResident(pid)), 0)
	}
	return usage
}

// unsettled leaves out new anonymous pages, since those are a process's own.
func unsettled(before, after resident) spec.Memory {
	dropped := max(before.anonymous-after.anonymous, 0)
	return dropped + max(before.shared-after.shared, after.shared-before.shared)
}
