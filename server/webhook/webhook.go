// Package webhook delivers the store's events to the server's webhook and to users' own:
// signed, in order for each receiver, and at least once.
package webhook

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"ringside/server/secrets"
	"ringside/spec"
	"ringside/store"
)

// Options is what an operator chooses.
type Options struct {
	// URL is the server's own webhook, or empty. Secret signs what it is sent.
	URL, Secret string
	// Events is the types that the server's webhook gets. Empty means all.
	Events []string
	// Hosts is where users' webhooks may point.
	Hosts Hosts
}

// Clock is the time that retries go by.
type Clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

// Service keeps users' webhooks, and sends events. Any server may call its methods, but only the leader calls Run.
type Service struct {
	options   Options
	store     *store.Store
	vault     *secrets.Vault
	clock     Clock
	log       *slog.Logger
	transport *http.Transport
}

// New has the store queue events from now on, if any webhook can exist.
func New(db *store.Store, vault *secrets.Vault, options Options, clock Clock, log *slog.Logger) *Service {
	audience := store.Audience{Users: len(options.Hosts) > 0}
	if options.URL != "" {
		audience.ServerEvents = options.Events
		if len(options.Events) == 0 {
			audience.ServerEvents = spec.ServerEvents()
		}
	}
	db.KeepEvents(audience)
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 64 << 10}
	return &Service{options: options, store: db, vault: vault, clock: clock, log: log, transport: transport}
}

// PickEvents returns the chosen types of event in the order of known, and refuses any that is not among them.
func PickEvents(chosen, known []string) ([]string, error) {
	for _, event := range chosen {
		if !slices.Contains(known, event) {
			return nil, fmt.Errorf("has %.40q, which is not one of %s", event, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(event string) bool { return !slices.Contains(chosen, event) }), nil
}
