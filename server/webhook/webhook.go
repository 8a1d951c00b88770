// Package webhook delivers the store's events to an operator's URL, signed, and at least once.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"ringside/spec"
	"ringside/store"
)

const (
	timeout     = 10 * time.Second
	firstPause  = time.Second
	lastPause   = 10 * time.Minute
	giveUpAfter = 24 * time.Hour
)

// Sender posts to one URL.
type Sender struct {
	URL, Secret string
	Store       *store.Store
	Log         *slog.Logger
}

// Run delivers events until ctx ends. Only the leader runs it.
func (s *Sender) Run(ctx context.Context) {
	changed, stop := s.Store.Watch(store.EventTopic)
	defer stop()
	client := &http.Client{Timeout: timeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	defer client.CloseIdleConnections()
	for ctx.Err() == nil {
		wait, err := s.deliverNext(ctx, client)
		if err != nil {
			wait = firstPause // the database is away, which is logged elsewhere
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// deliverNext returns how long until another event may be due.
func (s *Sender) deliverNext(ctx context.Context, client *http.Client) (time.Duration, error) {
	event, err := store.Get(ctx, s.Store, store.Reader.NextEvent)
	if errors.Is(err, store.ErrNotFound) {
		return time.Hour, nil
	}
	if err != nil {
		return 0, err
	}
	if wait := event.NextAt.Time().Sub(s.Store.Now().Time()); wait > 0 {
		return wait, nil
	}
	failure := s.post(ctx, client, event.Body)
	return 0, s.Store.Write(ctx, func(tx *store.Tx) error {
		again := failure != nil && tx.Now.Time().Sub(event.Body.At) < giveUpAfter
		if failure != nil {
			s.Log.Warn("the webhook was not delivered", "event", event.Body.Type, "again", again, "error", failure)
		}
		if !again {
			return tx.DeleteEvent(event)
		}
		pause := min(firstPause<<min(event.Tries, 16), lastPause)
		event.NextAt = tx.Now.Add(pause)
		event.Tries++
		return tx.DelayEvent(event)
	})
}

func (s *Sender) post(ctx context.Context, client *http.Client, event spec.Event) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	stamp := fmt.Sprint(time.Now().Unix())
	signature := hmac.New(sha256.New, []byte(s.Secret))
	fmt.Fprintf(signature, "%s.%s", stamp, body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Ringside-Timestamp", stamp)
	request.Header.Set("Ringside-Signature", fmt.Sprintf("sha256=%x", signature.Sum(nil)))
	response, err := client.Do(request)
	if failed, is := errors.AsType[*url.Error](err); is {
		return failed.Err // the URL itself is often a secret
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}
