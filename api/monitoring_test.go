package api

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
)

// getRoot requests a path that is not below Prefix.
func (s *site) getRoot(token, path string) answer {
	s.t.Helper()
	request, err := http.NewRequest(http.MethodGet, s.url+path, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return s.do(request)
}

func (s *site) scrapeValue(name string) float64 {
	s.t.Helper()
	body := s.want(s.getRoot(adminToken, "/metrics"), http.StatusOK).body
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (.+)$`).FindStringSubmatch(body)
	if match == nil {
		s.t.Fatalf("no %s in %s", name, body)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		s.t.Fatal(err)
	}
	return value
}

func TestQueueAgeIsThatOfTheOldestQueuedRun(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const metric = "ringside_queue_age_seconds"
	if age := s.scrapeValue(metric); age != 0 {
		t.Errorf("an empty queue is %v s old, want 0", age)
	}
	first := decode[spec.Run](s, s.call(adminToken, http.MethodPost, "/runs", trivialSpec))
	second := decode[spec.Run](s, s.call(adminToken, http.MethodPost, "/runs", trivialSpec))
	atLeast := s.Store.Now().Time().Sub(first.CreatedAt).Seconds()
	if age := s.scrapeValue(metric); age < atLeast {
		t.Errorf("the queue is %v s old, want at least the first run's %v s", age, atLeast)
	}
	for _, run := range []spec.Run{first, second} {
		s.call(adminToken, http.MethodPost, "/runs/"+run.ID+"/cancel", "")
	}
	if age := s.scrapeValue(metric); age != 0 {
		t.Errorf("after its runs were cancelled the queue is %v s old, want 0", age)
	}
}

func TestSchedulingCyclesAreTimed(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const metric = "ringside_cycle_seconds_count"
	before := s.scrapeValue(metric)
	s.call(adminToken, http.MethodPost, "/runs", trivialSpec)
	testenv.Eventually(t, "a cycle to be counted", func() bool { return s.scrapeValue(metric) > before })
}

func TestOnlyAdminsGetProfiles(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const goroutines = "/debug/pprof/goroutine?debug=1"
	s.want(s.getRoot(adminToken, goroutines), http.StatusOK, "goroutine profile")
	if cpu := s.getRoot(adminToken, "/debug/pprof/profile?seconds=1"); !strings.HasPrefix(cpu.body, "\x1f\x8b") {
		t.Errorf("got %d and %.80q, want a gzipped CPU profile", cpu.status, cpu.body)
	}
	if got := s.getRoot(adminToken, "/debug/pprof/cmdline"); got.status != http.StatusNotFound {
		t.Errorf("the command line got %d, want 404", got.status)
	}
	s.want(s.getRoot("", goroutines), http.StatusUnauthorized)
	for _, role := range []spec.Role{spec.RoleViewer, spec.RoleMember, spec.RoleWorker} {
		s.want(s.getRoot(s.token(string(role), role), goroutines), http.StatusForbidden)
	}
}
