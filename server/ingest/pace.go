package ingest

import (
	"sync"
	"time"

	"ringside/formats/runlog"
)

// The more nodes send, the longer each waits between batches, and the more batches share a commit.
// At the most, a line waits for one pause and one commit interval.
const (
	pausePerSender = 25 * time.Millisecond
	shortestPause  = 50 * time.Millisecond
	longestPause   = time.Second

	intervalPerNode = 8 * time.Millisecond
	longestInterval = 330 * time.Millisecond

	// A commit rewrites a block for each of its series. This is a few times what that takes.
	intervalPerSeries = 250 * time.Microsecond
	// freeSeries is how many cost no wait.
	freeSeries = 100

	// senderWindow is how long a node counts as sending, at least.
	senderWindow = 2 * longestPause
)

// commitInterval is the least time between two commits of an attempt, given its nodes and the series that the first commit wrote.
func commitInterval(nodes, series int) time.Duration {
	forNodes := min(time.Duration(nodes-1)*intervalPerNode, longestInterval)
	forSeries := time.Duration(min(series, runlog.MaxSeries)-freeSeries) * intervalPerSeries
	return max(forNodes, forSeries)
}

// senders counts the nodes that have sent output lately. The zero value is ready.
type senders struct {
	mu       sync.Mutex
	since    time.Time
	current  map[string]bool
	previous int // in the window before since
}

// pause notes that a node has sent a batch, and returns how long it should wait before its next.
func (s *senders) pause(node string, now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := now.Sub(s.since); age >= senderWindow {
		s.previous = len(s.current)
		if age >= 2*senderWindow {
			s.previous = 0
		}
		s.since = now
		s.current = map[string]bool{}
	}
	s.current[node] = true
	count := max(s.previous, len(s.current))
	return min(max(time.Duration(count)*pausePerSender, shortestPause), longestPause)
}
