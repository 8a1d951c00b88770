package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/server/secrets"
	"ringside/spec"
	"ringside/store"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// secretPath is the part of every receiver's URL that nothing may show.
const secretPath = "/services/T0/B0/s3cr3t"

// steppedClock runs ahead of real time by as much as a test says, and cuts every wait short.
type steppedClock struct{ ahead atomic.Int64 }

func (c *steppedClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

func (c *steppedClock) After(time.Duration) <-chan time.Time { return time.After(5 * time.Millisecond) }

func (c *steppedClock) pass(d time.Duration) { c.ahead.Add(int64(d)) }

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// site is a service over a real database. It fails its test if the log ever has a URL's secret part.
type site struct {
	*Service
	t      *testing.T
	clock  *steppedClock
	logged *lockedBuffer
}

func newSite(t *testing.T, location string, options Options) *site {
	db := must(store.Open(t.Context(), location))
	s := &site{t: t, clock: &steppedClock{}, logged: &lockedBuffer{}}
	s.Service = New(db, must(secrets.New(db, "key")), options, s.clock, slog.New(slog.NewTextHandler(s.logged, nil)))
	t.Cleanup(func() {
		db.Close()
		if strings.Contains(s.logged.String(), "s3cr3t") {
			t.Errorf("the log has a URL:\n%s", s.logged)
		}
	})
	return s
}

// lead delivers events until the test ends.
func (s *site) lead() {
	var running sync.WaitGroup
	running.Go(func() { s.Run(s.t.Context()) })
	s.t.Cleanup(running.Wait)
}

func (s *site) set(user string, to *receiver, events ...string) spec.Webhook {
	return must(s.Set(s.t.Context(), user, spec.WebhookRequest{URL: to.url(), Events: events}))
}

func (s *site) webhook(user string) *spec.Webhook {
	return must(s.Settings(s.t.Context(), user)).Webhook
}

// announce queues an event about a user's run for each text.
func (s *site) announce(user, kind string, texts ...string) {
	must(0, s.store.Write(s.t.Context(), func(tx *store.Tx) error {
		for _, text := range texts {
			must(0, tx.Announce(spec.Event{Type: kind, Text: text, Run: &spec.Run{User: user}}))
		}
		return nil
	}))
}

// deliver sends what is due now.
func (s *site) deliver(receiver string) { s.deliverDue(s.t.Context(), receiver) }

func (s *site) queued(receiver string) int {
	return must(store.Get(s.t.Context(), s.store, func(r store.Reader) (int, error) { return r.CountEvents(receiver) }))
}

// receiver stands in for a Slack incoming webhook, with the rules that Slack documents.
type receiver struct {
	*httptest.Server
	t *testing.T

	mu sync.Mutex
	// refuse may answer a request in the receiver's place, and returns whether it did.
	refuse func(w http.ResponseWriter, text string) bool
	tries  int
	shown  []string // as a channel's members would read it
	last   signed
}

type signed struct{ stamp, signature, body string }

func (s signed) by(secret string) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%s.%s", s.stamp, s.body)
	return s.signature == fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{t: t}
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) url() string { return r.URL + secretPath }

func allow(receivers ...*receiver) Hosts {
	var entries []string
	for _, r := range receivers {
		entries = append(entries, r.Listener.Addr().String())
	}
	return must(ParseHosts(entries))
}

var (
	slackControls  = regexp.MustCompile(`[<>]`)
	slackUnescaper = strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">")
	slackReserved  = []string{"attachments", "blocks", "channel", "icon_emoji", "icon_url", "link_names", "metadata", "parse", "thread_ts", "token", "username"}
)

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	var fields map[string]any
	err := json.Unmarshal(body, &fields)
	text, _ := fields["text"].(string)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tries++
	switch {
	case r.refuse != nil && r.refuse(w, text):
	case request.URL.Path != secretPath:
		http.Error(w, "no_service", http.StatusNotFound)
	case err != nil || request.Method != http.MethodPost || request.Header.Get("Content-Type") != "application/json":
		http.Error(w, "invalid_payload", http.StatusBadRequest)
	case text == "":
		http.Error(w, "no_text", http.StatusBadRequest)
	default:
		r.checkShownAsWritten(text, fields)
		r.shown = append(r.shown, slackUnescaper.Replace(text))
		r.last = signed{request.Header.Get("Ringside-Timestamp"), request.Header.Get("Ringside-Signature"), string(body)}
	}
}

func (r *receiver) checkShownAsWritten(text string, fields map[string]any) {
	if slackControls.MatchString(text) || fields["mrkdwn"] != false || fields["unfurl_links"] != false {
		r.t.Errorf("Slack would format %q", text)
	}
	if len(text) > 4000 {
		r.t.Errorf("Slack may split a text of %d bytes", len(text))
	}
	for _, name := range slackReserved {
		if _, has := fields[name]; has {
			r.t.Errorf("Slack would act on the field %s", name)
		}
	}
}

// answer has the receiver refuse the texts that have a prefix. A status of 0 ends that. header is a name and a value.
func (r *receiver) answer(prefix string, status int, body string, header ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refuse = func(w http.ResponseWriter, text string) bool {
		if status == 0 || !strings.HasPrefix(text, prefix) {
			return false
		}
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		http.Error(w, body, status)
		return true
	}
}

func (r *receiver) seen() (shown []string, tries int, last signed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.shown), r.tries, r.last
}

func (r *receiver) want(wantTries int, want ...string) {
	r.t.Helper()
	if shown, tries, _ := r.seen(); !slices.Equal(shown, want) || tries != wantTries {
		r.t.Errorf("got %q in %d tries, want %q in %d", shown, tries, want, wantTries)
	}
}

func (r *receiver) await(count int) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("%d events arrive", count), func() bool {
		shown, _, _ := r.seen()
		return len(shown) >= count
	})
}

// newSilentReceiver takes requests, and answers none until the test ends.
func newSilentReceiver(t *testing.T) (_ *receiver, reached context.Context) {
	reached, reach := context.WithCancel(context.Background())
	r := newReceiver(t)
	r.refuse = func(http.ResponseWriter, string) bool {
		reach()
		<-t.Context().Done()
		return true
	}
	return r, reached
}
