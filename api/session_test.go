package api

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

// signIn returns the admin's cookie. headers are names and values in turn.
func (s *site) signIn(headers ...string) string {
	s.t.Helper()
	set := s.want(s.call("", "POST", "/session", `{"token": "`+adminToken+`"}`, headers...), 200).header.Get("Set-Cookie")
	cookie, _, _ := strings.Cut(set, ";")
	return cookie
}

func (s *site) streamWithCookie(cookie string) *websocket.Conn {
	s.t.Helper()
	conn := s.dial(Prefix+"/stream", http.Header{"Cookie": {cookie}})
	_ = conn.SetReadDeadline(time.Now().Add(30 * time.Second))
	return conn
}

func TestEndingASessionClosesItsStreamsAndNoOthers(t *testing.T) {
	t.Parallel()
	s := serve(t)
	signedOut, replaced := s.signIn(), s.signIn()
	ended := map[string]*websocket.Conn{"signed out": s.streamWithCookie(signedOut), "replaced": s.streamWithCookie(replaced)}
	other := s.streamWithCookie(s.signIn())

	s.want(s.call("", "DELETE", "/session", "", "Cookie", signedOut), 204)
	s.signIn("Cookie", replaced)
	for name, conn := range ended {
		if _, frame, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseGoingAway) {
			t.Errorf("the stream of the session that was %s gave %q, %v; want it closed", name, frame, err)
		}
	}
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	if _, _, err := other.ReadMessage(); err != nil {
		t.Errorf("another browser's stream gave %v, want a frame", err)
	}
}

func TestACookieWorksFromTheHostThatAProxyForwards(t *testing.T) {
	t.Parallel()
	s := serve(t)
	cookie := s.signIn()
	for origin, status := range map[string]int{"https://127.0.0.1:8443": 200, "https://127.0.0.1:1": 403, "null": 403} {
		s.want(s.call("", "GET", "/runs", "", "Cookie", cookie, "Origin", origin, "X-Forwarded-Host", "127.0.0.1:8443, 127.0.0.1:2"), status)
	}
	s.want(s.call("", "GET", "/runs", "", "Cookie", cookie, "Origin", "null"), 403)
}
