package store

import (
	"maps"
	"slices"
	"sync"
)

// Topic names something that a write can change and a goroutine can wait for.
type Topic string

// QueueTopic is woken when the scheduler may have something new to do.
const QueueTopic Topic = "queue"

// EventTopic is woken when there is an event to send to the webhook.
const EventTopic Topic = "events"

// TokenTopic is woken when a token is revoked, or one of its sessions is ended.
func TokenTopic(id int64) Topic { return Topic("token/" + FormatID(id)) }

// StreamTopic is woken when a stream has new frames.
func StreamTopic(stream int64) Topic { return Topic("stream/" + FormatID(stream)) }

// AssignmentTopic is woken when what should run on a node changes.
func AssignmentTopic(node string) Topic { return Topic("assignment/" + node) }

// ExecSessionTopic is woken when one of an attempt's exec sessions has written or ended.
func ExecSessionTopic(attemptID string) Topic { return Topic("guests/" + attemptID) }

// RendezvousTopic is woken when an attempt has a new key, or ends.
func RendezvousTopic(attemptID string) Topic { return Topic("rendezvous/" + attemptID) }

// Watch returns a channel that is signalled after each commit that touches the
// topic; signals that nobody has taken merge into one. To miss nothing, watch
// first and read second. Call stop when done.
func (s *Store) Watch(topic Topic) (changed <-chan struct{}, stop func()) {
	w := &s.watchers
	c := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTopic == nil {
		w.byTopic = map[Topic]map[chan struct{}]bool{}
	}
	if w.byTopic[topic] == nil {
		w.byTopic[topic] = map[chan struct{}]bool{}
	}
	w.byTopic[topic][c] = true
	return c, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byTopic[topic], c)
		if len(w.byTopic[topic]) == 0 {
			delete(w.byTopic, topic)
		}
	}
}

type watchers struct {
	mu      sync.Mutex
	byTopic map[Topic]map[chan struct{}]bool
}

func (w *watchers) wakeAll() {
	w.mu.Lock()
	topics := slices.Collect(maps.Keys(w.byTopic))
	w.mu.Unlock()
	w.wake(topics)
}

func (w *watchers) wake(topics []Topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, topic := range topics {
		for c := range w.byTopic[topic] {
			select {
			case c <- struct{}{}:
			default:
			}
		}
	}
}
