package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/spec"
)

func TestAnInvalidSpecNamesItsFieldAndCreatesNothing(t *testing.T) {
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", "kind: bench\nnodez: 2"), 422, `"field":"nodez","line":2`, "did you mean nodes?")
	s.want(s.call(adminToken, "POST", "/runs", "kind: train\ntrain: {model: repeated_mlp, init: w.safetensors}"), 422, "train.init", "POST /api/v1/blobs")
	s.want(s.call(adminToken, "POST", "/runs", "kind: train\ntrain: {model: repeated_mlp, init: 'sha256:"+strings.Repeat("0", 64)+"'}"), 422, "does not have")
	s.want(s.call(adminToken, "GET", "/runs", ""), 200, `"runs":[]`)
}

func TestAnIdempotencyKeyMakesOneRun(t *testing.T) {
	s := serve(t)
	for range 2 {
		s.want(s.call(adminToken, "POST", "/runs", trivialSpec, "Idempotency-Key", "k"), 201, `"id":"1"`)
	}
	s.want(s.call(adminToken, "POST", "/runs", "kind: bench", "Idempotency-Key", "k"), 409, "run 1")
	s.want(s.call(s.token("ada", spec.RoleMember), "POST", "/runs", trivialSpec, "Idempotency-Key", "k"), 201, `"id":"2"`)
}

// listRunIDs reads every page of a list of runs, limit runs at a time.
func (s *site) listRunIDs(query string, limit int) []string {
	s.t.Helper()
	var ids []string
	cursor := ""
	for {
		page := decode[spec.RunList](s, s.want(s.call(adminToken, "GET", fmt.Sprintf("/runs?limit=%d&cursor=%s&%s", limit, cursor, query), ""), 200))
		for _, run := range page.Runs {
			ids = append(ids, run.ID)
		}
		if page.Next == "" {
			return ids
		}
		cursor = page.Next
	}
}

func TestRunsArePagedNewestFirst(t *testing.T) {
	s := serve(t)
	for range 5 {
		s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	}
	want := []string{"5", "4", "3", "2", "1"}
	if got := s.listRunIDs("", 2); !slices.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
	s.want(s.call(adminToken, "GET", "/runs?limit=0", ""), 422, `"field":"limit"`)
	s.want(s.call(adminToken, "GET", "/runs?cursor=x", ""), 422, `"field":"cursor"`)
	s.want(s.call(adminToken, "GET", "/runs/x", ""), 404, "does not exist")
}

func TestPostedMetricsComeBackAndBadOnesStoreNothing(t *testing.T) {
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	const points = `[[1,0.5],[2,"NaN"],[3,"-Inf"]]`
	s.want(s.call(adminToken, "POST", "/runs/1/metrics", `{"series": [{"name": "loss", "points": `+points+`}]}`), 204)
	for body, want := range map[string]string{
		`{"series": [{"name": "loss", "points": [[4, 1]]}, {"name": "", "points": []}]}`: "series[1].name",
		`{"series": [{"name": "loss", "rank": 1, "points": [[4, 1]]}]}`:                  "series[0].rank",
		`{"series": [{"name": "loss", "points": [[4.5, 1]]}]}`:                           "not a whole number",
		`{"series": [{"name": "loss", "points": [[4, NaN]]}]}`:                           "not JSON",
		`{}`: "series is required",
	} {
		s.want(s.call(adminToken, "POST", "/runs/1/metrics", body), 422, want)
	}
	s.want(s.call(adminToken, "GET", "/runs/1/metrics?name=loss", ""), 200, `"rank":null`, `"points":`+points+"}")
}

func TestAStreamTakesOverFromARestCursorWithNoGapOrRepeat(t *testing.T) {
	s := serve(t)
	c := s.client()
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	post := func(step int) {
		s.want(s.call(adminToken, "POST", "/runs/1/metrics", fmt.Sprintf(`{"series": [{"name": "loss", "points": [[%d, 1]]}]}`, step)), 204)
	}
	post(1)
	cursor := decode[spec.Metrics](s, s.call(adminToken, "GET", "/runs/1/metrics", "")).Cursor
	post(2)
	follow := func(after string) (steps []int64) {
		_, err := c.Follow(t.Context(), "1", after, client.Follower{Metrics: func(m spec.Metrics) error {
			steps = append(steps, m.Series[0].Points[0].Step)
			if after != "" && len(steps) == 1 {
				post(3)
				s.want(s.call(adminToken, "POST", "/runs/1/cancel", ""), 200)
			}
			return nil
		}})
		if err != nil {
			t.Fatal(err)
		}
		return steps
	}
	if got, want := follow(cursor), []int64{2, 3}; !slices.Equal(got, want) {
		t.Errorf("followed steps %v, want %v", got, want)
	}
	if got, want := follow(""), []int64{1, 2, 3}; !slices.Equal(got, want) {
		t.Errorf("replayed steps %v, want %v", got, want)
	}
}
