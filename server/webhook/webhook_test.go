package webhook

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"ringside/internal/testenv/testdb"
	"ringside/server/secrets"
	"ringside/spec"
	"ringside/store"
)

const (
	ended  = spec.EventRunEnded
	server = store.ServerReceiver
)

func TestEachWebhookGetsWhatItChoseUnderItsOwnSignature(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		admin, ada, bob := newReceiver(t), newReceiver(t), newReceiver(t)
		s := newSite(t, location, Options{URL: admin.url(), Secret: "the server's", Events: []string{spec.EventRunHang}, Hosts: allow(ada, bob)})
		secrets := map[*receiver]string{admin: "the server's", ada: s.set("ada", ada).Secret, bob: s.set("bob", bob, ended).Secret}
		s.announce("ada", ended, "ada's ended")
		s.announce("ada", spec.EventRunHang, "ada's hangs")
		s.announce("bob", spec.EventRunHang, "bob's hangs")
		s.announce("bob", ended, "bob's ended")
		s.announce("eve", ended, "eve's ended")
		for _, receiver := range must(s.waitingReceivers(t.Context())) {
			s.deliver(receiver)
		}
		admin.want(2, "ada's hangs", "bob's hangs")
		ada.want(2, "ada's ended", "ada's hangs")
		bob.want(1, "bob's ended")
		for r := range secrets {
			for owner, secret := range secrets {
				if _, _, last := r.seen(); last.by(secret) != (owner == r) {
					t.Errorf("the signature at %s fits the secret of %s: %v", r.URL, owner.URL, last.by(secret))
				}
			}
		}
	})
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	t.Parallel()
	slack := newReceiver(t)
	s := newSite(t, testdb.SQLite(t), Options{URL: slack.url()})
	texts := []string{"run 1 (<!channel>) failed", "<http://x|y> &lt; *a* <@U1>", "in <module>\n\x00é"}
	s.announce("ada", ended, texts...)
	s.deliver(server)
	slack.want(3, texts...)
}

func TestALongTextKeepsItsStartAndItsEnd(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	letters := []rune("a&<>é😀")
	for range 100 {
		text := make([]rune, random.IntN(3000))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		sent := chatText(string(text))
		if len(sent) > maxText || !utf8.ValidString(sent) || slackControls.MatchString(sent) {
			t.Fatalf("%d letters were sent as %d bytes: %q", len(text), len(sent), sent)
		}
		head, tail, cut := strings.Cut(slackUnescaper.Replace(sent), "…")
		if !cut && head != string(text) || !strings.HasPrefix(string(text), head) || !strings.HasSuffix(string(text), tail) {
			t.Fatalf("%q is shown as %q … %q", string(text), head, tail)
		}
	}
}

func TestLaterEventsWaitForAsLongAsSlackAsks(t *testing.T) {
	t.Parallel()
	slack := newReceiver(t)
	s := newSite(t, testdb.SQLite(t), Options{Hosts: allow(slack)})
	s.set("ada", slack)
	slack.answer("", http.StatusTooManyRequests, "rate_limited", "Retry-After", "1800")
	s.announce("ada", ended, "1", "2", "3")
	s.deliver("ada")
	slack.answer("", 0, "")
	s.clock.pass(20 * time.Minute)
	s.deliver("ada")
	slack.want(1)
	if got := s.webhook("ada"); !got.Failing || got.Failure != "it answered 429 Too Many Requests" || got.Queued != 3 {
		t.Errorf("got %+v, want it failing with a 429 and 3 events queued", got)
	}
	s.clock.pass(10 * time.Minute)
	s.deliver("ada")
	slack.want(4, "1", "2", "3")
	if got := s.webhook("ada"); got.Failing || got.Failure == "" || got.DeliveredAt == nil {
		t.Errorf("got %+v, want it sound, with its last failure", got)
	}
}

func TestWhatBecomesOfAnEventThatIsNotTaken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, receiver string
		status         int
		body           string
		passes, kept   bool
	}{
		{"Slack's lasting error", server, http.StatusGone, "channel_is_archived", true, false},
		{"a refusal of the server's", server, http.StatusForbidden, "", true, true},
		{"a refusal of a user's", "ada", http.StatusNotFound, "Cannot POST " + secretPath, true, false},
		{"an error that only it causes", server, http.StatusInternalServerError, "", true, true},
		{"an outage", server, http.StatusServiceUnavailable, "", false, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newReceiver(t)
			s := newSite(t, testdb.SQLite(t), Options{URL: r.url(), Hosts: allow(r)})
			s.set("ada", r)
			r.answer("bad", c.status, c.body)
			s.announce("ada", ended, "bad", "good")
			for range maxErrorsInLine {
				s.clock.pass(lastPause)
				s.deliver(c.receiver)
			}
			if shown, _, _ := r.seen(); slices.Contains(shown, "good") != c.passes {
				t.Errorf("got %q; want the next event to pass: %v", shown, c.passes)
			}
			if queued := s.queued(c.receiver); (queued > 0) != c.kept {
				t.Errorf("%d events are queued; want it kept: %v", queued, c.kept)
			}
			s.clock.pass(giveUpAfter)
			s.deliver(c.receiver)
			if shown, _, _ := r.seen(); s.queued(c.receiver) > 0 || len(shown) != 1 {
				t.Errorf("after a day %q arrived and %d are queued, want only the good one and none", shown, s.queued(c.receiver))
			}
		})
	}
}

func TestASilentReceiverDelaysNoOther(t *testing.T) {
	t.Parallel()
	silent, reached := newSilentReceiver(t)
	ada := newReceiver(t)
	s := newSite(t, testdb.SQLite(t), Options{URL: silent.url(), Hosts: allow(ada)})
	s.set("ada", ada)
	s.lead()
	s.announce("ada", ended, "1")
	<-reached.Done()
	s.announce("ada", ended, "2", "3")
	ada.await(3)
	ada.want(3, "1", "2", "3")
	if logged := s.logged.String(); logged != "" {
		t.Errorf("they arrived only after the silent receiver's try had ended: %s", logged)
	}
}

func TestAFullQueueDropsItsOldestAndSaysSo(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		r := newReceiver(t)
		s := newSite(t, location, Options{URL: r.url(), Hosts: allow(r)})
		s.set("ada", r)
		r.answer("", http.StatusServiceUnavailable, "")
		s.announce("ada", ended, "1", "2", "3", "4", "5", "6")
		s.deliver("ada")
		must(0, s.trim(t.Context(), "ada", 3))
		r.answer("", 0, "")
		s.clock.pass(firstPause)
		s.deliver("ada")
		r.want(4, "1", "5", "6")
		if got := s.webhook("ada").Dropped; got != 3 {
			t.Errorf("%d are counted as dropped, want 3", got)
		}
		if got := s.queued(server); got != 6 {
			t.Errorf("the server's queue has %d events, want all 6", got)
		}
	})
}

func TestAUsersQueueIsBounded(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	s := newSite(t, testdb.SQLite(t), Options{Hosts: allow(r)})
	s.set("ada", r)
	s.announce("ada", ended, slices.Repeat([]string{"x"}, maxUserQueue+1)...)
	must(s.waitingReceivers(t.Context()))
	if got := s.queued("ada"); got > maxUserQueue {
		t.Errorf("%d events are queued, want at most %d", got, maxUserQueue)
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	allowed, other := newReceiver(t), newReceiver(t)
	s := newSite(t, testdb.SQLite(t), Options{Hosts: allow(allowed)})
	s.set("ada", allowed)
	allowed.answer("", http.StatusTemporaryRedirect, "", "Location", other.url())
	if got := must(s.Test(t.Context(), "ada")); got.Delivered || !strings.Contains(got.Failure, "redirects are not followed") {
		t.Errorf("got %+v, want a failure that names the redirect", got)
	}
	other.want(0)
}

func TestAWebhookIsCheckedAgainAtEachDelivery(t *testing.T) {
	t.Parallel()
	r, other := newReceiver(t), newReceiver(t)
	s := newSite(t, testdb.SQLite(t), Options{Hosts: allow(r)})
	s.set("ada", r)
	s.announce("ada", ended, "1")

	s.options.Hosts = allow(other)
	s.deliver("ada")
	must(s.Test(t.Context(), "ada"))
	r.want(0)
	if got := s.webhook("ada"); !got.Failing || !strings.Contains(got.Failure, "an admin must add") {
		t.Errorf("got %+v, want it failing for its host", got)
	}

	s.options.Hosts = allow(r)
	s.vault = must(secrets.New(s.store, "another key"))
	if got := s.webhook("ada"); !strings.Contains(got.Failure, "set it again") {
		t.Errorf("got %+v, want it failing for its key", got)
	}
	s.set("ada", r)
	s.deliver("ada")
	r.want(1, "1")
}

func TestTheSigningSecretChangesOnlyWithTheURL(t *testing.T) {
	t.Parallel()
	r, other := newReceiver(t), newReceiver(t)
	s := newSite(t, testdb.SQLite(t), Options{Hosts: allow(r, other)})
	first := s.set("ada", r).Secret
	if got := s.set("ada", r, ended).Secret; got != first {
		t.Error("choosing other events changed the secret")
	}
	if got := s.set("ada", other).Secret; got == first {
		t.Error("another URL has the same secret")
	}
}

func TestAReceiverThatRepeatsTheURLDoesNotGetItShown(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{"POST %s HTTP/1.1\r\n\r\n", "HTTP/1.1 404 No %s\r\n\r\n", "HTTP/1.1 302 Found\r\nLocation: :%s\r\n\r\n"} {
		echo := &receiver{Server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, answer, r.URL.Path)
			conn.Close()
		}))}
		t.Cleanup(echo.Close)
		s := newSite(t, testdb.SQLite(t), Options{Hosts: allow(echo)})
		secret := s.set("ada", echo).Secret
		s.announce("ada", ended, "1")
		s.deliver("ada")
		stored := must(store.Get(t.Context(), s.store, func(r store.Reader) (*store.Webhook, error) { return r.Webhook("ada") }))
		shown := string(must(json.Marshal(s.webhook("ada")))) + string(stored.Sealed)
		if stored.Failure == "" || strings.Contains(shown, "s3cr3t") || strings.Contains(shown, secret) {
			t.Errorf("after %q got %q, want a failure without the URL or the secret", answer, shown)
		}
	}
}

func TestTheServersURLMayHaveAPassword(t *testing.T) {
	t.Parallel()
	credentials := make(chan string, 1)
	r := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		credentials <- user + ":" + password
	}))
	defer r.Close()
	s := newSite(t, testdb.SQLite(t), Options{URL: "http://me:s3cr3t@" + r.Listener.Addr().String()})
	s.announce("ada", ended, "1")
	s.deliver(server)
	if got := <-credentials; got != "me:s3cr3t" {
		t.Errorf("got the credentials %q, want me:s3cr3t", got)
	}
}
