package webhook

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"ringside/store"
)

const (
	firstPause  = time.Second
	lastPause   = 10 * time.Minute
	giveUpAfter = 24 * time.Hour
	// maxErrorsInLine is how often an event may get a 500 before later ones pass it. That takes about a minute.
	maxErrorsInLine = 7

	maxUserQueue   = 1000
	maxServerQueue = 50_000 // room for a full queue of runs to be cancelled at once

	// idlePoll makes up for a lost NOTIFY.
	idlePoll = time.Minute
	// roundRest lets a burst of events share one look at the queues.
	roundRest = 100 * time.Millisecond
)

// Run delivers events until ctx ends. Each receiver has its own goroutine while events are due, so none waits for another.
func (s *Service) Run(ctx context.Context) {
	changed, stop := s.store.Watch(store.EventTopic)
	defer stop()
	defer s.transport.CloseIdleConnections()
	var sending sync.WaitGroup
	defer sending.Wait()
	var busy sync.Map // of receivers
	for ctx.Err() == nil {
		receivers, err := s.waitingReceivers(ctx)
		for _, receiver := range receivers {
			if _, isBusy := busy.LoadOrStore(receiver, true); isBusy {
				continue
			}
			sending.Go(func() {
				defer busy.Delete(receiver)
				s.deliverDue(ctx, receiver)
			})
		}
		poll := idlePoll
		if err != nil || len(receivers) > 0 { // The election logs that the database is away.
			poll = firstPause
		}
		s.sleep(ctx, roundRest, nil)
		s.sleep(ctx, poll-roundRest, changed)
	}
}

func (s *Service) sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-s.clock.After(d):
	case <-wake:
	case <-ctx.Done():
	}
}

// waitingReceivers lists those that have events, and cuts each queue to its bound.
func (s *Service) waitingReceivers(ctx context.Context) ([]string, error) {
	backlogs, err := store.Get(ctx, s.store, store.Reader.Backlogs)
	if err != nil {
		return nil, err
	}
	var receivers []string
	for _, backlog := range backlogs {
		limit := maxUserQueue
		if backlog.Receiver == store.ServerReceiver {
			if s.options.URL == "" {
				continue // They wait for a leader that has --webhook.
			}
			limit = maxServerQueue
		}
		if backlog.Events > limit {
			if err := s.trim(ctx, backlog.Receiver, limit); err != nil {
				return nil, err
			}
		}
		receivers = append(receivers, backlog.Receiver)
	}
	return receivers, nil
}

// trim drops the oldest events, but not the one that is being retried, since that holds the receiver's pause.
func (s *Service) trim(ctx context.Context, receiver string, limit int) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		dropped, err := tx.TrimEvents(receiver, limit-1)
		if err != nil || dropped == 0 {
			return err
		}
		s.logOf(receiver).Warn("the webhook's queue is full, so its oldest events are dropped", "dropped", dropped)
		return changeWebhook(tx, receiver, func(w *store.Webhook) { w.Dropped += dropped })
	})
}

// deliverDue sends a receiver's events one at a time, until none is due.
func (s *Service) deliverDue(ctx context.Context, receiver string) {
	for {
		next, err := store.Get(ctx, s.store, func(r store.Reader) (delivery, error) { return s.nextDelivery(r, receiver) })
		if err != nil || next.event.NextAt > s.now() {
			return
		}
		failed := s.send(ctx, next.webhook, next.event.Body)
		// While the database takes no writes, sending again would flood the receiver with one event.
		for ctx.Err() == nil && s.store.Write(ctx, func(tx *store.Tx) error { return s.settle(tx, next, failed) }) != nil {
			s.sleep(ctx, firstPause, nil)
		}
	}
}

func (s *Service) now() store.Time { return store.TimeOf(s.clock.Now()) }

// delivery is an event and its receiver's webhook, which is nil for the server's.
type delivery struct {
	event   *store.Event
	webhook *store.Webhook
}

func (s *Service) nextDelivery(r store.Reader, receiver string) (delivery, error) {
	event, err := r.NextEvent(receiver, s.now())
	if err != nil || receiver == store.ServerReceiver {
		return delivery{event: event}, err
	}
	webhook, err := r.Webhook(receiver)
	return delivery{event, webhook}, err
}

// settle deletes an event that was delivered or is given up, and otherwise sets its next try.
func (s *Service) settle(tx *store.Tx, d delivery, failed *failure) error {
	expired := s.clock.Now().Sub(d.event.Body.At) >= giveUpAfter
	givenUp := failed != nil && (failed.final || expired)
	if d.webhook != nil {
		current, err := recordOutcome(tx, d.webhook, failed, givenUp)
		if err != nil {
			return err
		}
		if !current && failed != nil {
			return nil // The event is for the new URL now.
		}
	}
	if failed == nil {
		return tx.DeleteEvent(d.event)
	}
	s.logOf(d.event.Receiver).Warn("the webhook was not delivered", "event", d.event.Body.Type, "again", !givenUp, "error", failed.reason)
	if givenUp {
		return tx.DeleteEvent(d.event)
	}
	return tx.DelayEvent(delayed(*d.event, failed, s.now()))
}

// delayed holds up a receiver's later events only if they would fail too. One that the receiver cannot take steps aside.
func delayed(event store.Event, failed *failure, now store.Time) *store.Event {
	pause := min(firstPause<<min(event.Tries, 16), lastPause)
	event.NextAt = now.Add(max(pause, failed.retryAfter))
	event.Tries++
	breaksReceiver := failed.status == http.StatusInternalServerError && event.Tries >= maxErrorsInLine
	event.Aside = failed.refused() || breaksReceiver
	return &event
}

// changeWebhook does nothing for a receiver that has no row: the server, or a user who has just removed theirs.
func changeWebhook(tx *store.Tx, receiver string, change func(*store.Webhook)) error {
	webhook, err := tx.Webhook(receiver)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	change(webhook)
	return tx.SaveWebhook(webhook)
}

func (s *Service) logOf(receiver string) *slog.Logger {
	if receiver == store.ServerReceiver {
		return s.log
	}
	return s.log.With("user", receiver)
}
