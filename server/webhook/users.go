package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"ringside/spec"
	"ringside/store"
)

// sealedAs is no valid name of a secret, so a sealed webhook never opens as one.
const sealedAs = "the webhook"

var errOtherKey = errors.New("it was stored under another secrets key; set it again")

// Set stores a user's webhook, and returns it with its signing secret. That is new unless the URL is the same as before.
// Events that wait for the earlier webhook go to this one.
func (s *Service) Set(ctx context.Context, user string, request spec.WebhookRequest) (spec.Webhook, error) {
	origin, err := s.options.Hosts.check(request.URL)
	if err != nil {
		return spec.Webhook{}, spec.InvalidField("url", "%v", err)
	}
	events, err := PickEvents(request.Events, spec.UserEvents())
	if err != nil {
		return spec.Webhook{}, spec.InvalidField("events", "%v", err)
	}
	var described spec.Webhook
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		secret, err := s.secretFor(tx.Reader, user, request.URL)
		if err != nil {
			return err
		}
		plain, err := json.Marshal(target{URL: request.URL, Secret: secret})
		if err != nil {
			return err
		}
		webhook := &store.Webhook{UserName: user, Sealed: s.vault.Seal(user, sealedAs, plain), Origin: origin.String(), Events: events, UpdatedAt: tx.Now}
		if err := tx.SaveWebhook(webhook); err != nil {
			return err
		}
		if err := tx.HastenEvents(user); err != nil {
			return err
		}
		described = webhook.Describe()
		described.Secret = secret
		described.Queued, err = tx.CountEvents(user)
		return err
	})
	return described, err
}

func (s *Service) secretFor(r store.Reader, user, url string) (string, error) {
	earlier, err := r.Webhook(user)
	if errors.Is(err, store.ErrNotFound) {
		return rand.Text(), nil
	}
	if err != nil {
		return "", err
	}
	if to, err := s.open(earlier); err == nil && to.URL == url {
		return to.Secret, nil
	}
	return rand.Text(), nil
}

// Settings describes a user's webhook, if they have one, and what they may set.
func (s *Service) Settings(ctx context.Context, user string) (spec.WebhookSettings, error) {
	settings := spec.WebhookSettings{Hosts: s.options.Hosts.Strings(), Events: spec.UserEvents()}
	err := s.store.View(ctx, func(r store.Reader) error {
		webhook, err := r.Webhook(user)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		settings.Webhook = new(webhook.Describe())
		if _, err := s.open(webhook); err != nil {
			settings.Webhook.Failing = true
			settings.Webhook.FailedAt = nil
			settings.Webhook.Failure = err.Error()
		}
		settings.Webhook.Queued, err = r.CountEvents(user)
		return err
	})
	return settings, err
}

// Delete removes a user's webhook, with the events that wait for it.
func (s *Service) Delete(ctx context.Context, user string) error {
	return s.store.Write(ctx, func(tx *store.Tx) error { return tx.DeleteWebhook(user) })
}

// Test sends one event to a user's webhook now, past its queue.
func (s *Service) Test(ctx context.Context, user string) (spec.WebhookTest, error) {
	webhook, err := store.Get(ctx, s.store, func(r store.Reader) (*store.Webhook, error) { return r.Webhook(user) })
	if err != nil {
		return spec.WebhookTest{}, err
	}
	defer s.transport.CloseIdleConnections()
	event := spec.Event{ID: rand.Text(), Type: spec.EventWebhookTest, At: s.clock.Now(), Text: fmt.Sprintf("Ringside can reach the webhook of %s", user)}
	failed := s.send(ctx, webhook, event)
	if err := ctx.Err(); err != nil {
		return spec.WebhookTest{}, err
	}
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		_, err := recordOutcome(tx, webhook, failed, false)
		return err
	})
	if failed != nil {
		return spec.WebhookTest{Failure: failed.reason}, err
	}
	return spec.WebhookTest{Delivered: true}, err
}

// open decrypts a webhook, and checks it against the hosts that are allowed now.
func (s *Service) open(webhook *store.Webhook) (target, error) {
	var to target
	plain, err := s.vault.Unseal(webhook.UserName, sealedAs, webhook.Sealed)
	if err != nil || json.Unmarshal(plain, &to) != nil {
		return target{}, errOtherKey
	}
	if _, err := s.options.Hosts.check(to.URL); err != nil {
		return target{}, fmt.Errorf("its URL %w", err)
	}
	return to, nil
}

// send posts to a user's webhook, or to the server's if that is nil. Only the server's is tried again after a refusal.
func (s *Service) send(ctx context.Context, webhook *store.Webhook, event spec.Event) *failure {
	if webhook == nil {
		return s.post(ctx, target{URL: s.options.URL, Secret: s.options.Secret}, event)
	}
	to, err := s.open(webhook)
	if err != nil {
		return &failure{reason: err.Error()} // The event waits, since an admin or the user can put this right.
	}
	failed := s.post(ctx, to, event)
	if failed != nil && failed.refused() {
		failed.final = true
	}
	return failed
}

// recordOutcome notes how a delivery fared. If the webhook was set again or removed meanwhile, it notes nothing and returns false.
func recordOutcome(tx *store.Tx, tried *store.Webhook, failed *failure, givenUp bool) (current bool, err error) {
	err = changeWebhook(tx, tried.UserName, func(w *store.Webhook) {
		current = bytes.Equal(w.Sealed, tried.Sealed)
		if !current {
			return
		}
		if failed == nil {
			w.DeliveredAt = &tx.Now
			return
		}
		w.FailedAt = &tx.Now
		w.Failure = failed.reason
		if givenUp {
			w.Dropped++
		}
	})
	return current, err
}
