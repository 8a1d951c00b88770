package api

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/store"
)

func TestRunsAreSearchedSortedAndPaged(t *testing.T) {
	s := serve(t)
	for _, name := range []string{"Beta 50%", "alpha_x", "gamma 500", "alphaYx"} {
		s.want(s.call(adminToken, "POST", "/runs", trivialSpec+"name: "+name), 201)
	}
	s.want(s.call(adminToken, "POST", "/runs", "kind: bench\nname: delta"), 201)
	for query, want := range map[string]string{
		"q=ALPHA": "4 2", "q=alpha_": "2", "q=" + url.QueryEscape("50%"): "1", "q=500+gamma": "3", "q=%00%ff": "",
		"kind=bench": "5", "sort=oldest": "1 2 3 4 5", "sort=name": "2 4 1 5 3", "sort=longest": "5 4 3 2 1",
	} {
		if got := strings.Join(s.listRunIDs(query, 2), " "); got != want {
			t.Errorf("%s gave %q, want %q", query, got, want)
		}
	}
}

func TestEndedRunsAreListedWithoutTheOthers(t *testing.T) {
	s := serve(t)
	for range 4 {
		s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	}
	for _, id := range []string{"1", "2", "4"} {
		s.want(s.call(adminToken, "POST", "/runs/"+id+"/cancel", ""), 200)
	}
	for query, want := range map[string]string{
		"sort=ended":                       "4 2 1",
		"ended_after=2001-01-01T00:00:00Z": "4 2 1",
		"ended_after=2201-01-01T00:00:00Z": "",
	} {
		if got := strings.Join(s.listRunIDs(query, 2), " "); got != want {
			t.Errorf("%s gave %q, want %q", query, got, want)
		}
	}
	s.want(s.call(adminToken, "GET", "/runs?ended_after=yesterday", ""), 422, "ended_after")
}

func TestProgressFollowsTheLaterAttempt(t *testing.T) {
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	for attempt, points := range [][]spec.Point{{{Step: 1, Value: 9}, {Step: 2, Value: 8}, {Step: 3, Value: 7}}, {{Step: 2, Value: 5}}} {
		s.write(func(tx *store.Tx) error {
			return tx.AppendMetrics(1, attempt+1, []spec.Series{{Name: "loss", Points: points}})
		})
	}
	s.want(s.call(adminToken, "GET", "/progress?run=1,77", ""), 200, `{"runs":[{"run":"1","loss":[[1,9],[2,5]],"size":null}]}`)
}

func TestLogSearchJoinsChunksAndNumbersEachRanksLines(t *testing.T) {
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec+"nodes: 2"), 201)
	ends := map[int]int64{}
	for _, chunk := range []struct {
		rank int
		text string
	}{{0, "one\n\n\x1b[31mAn Er"}, {1, "error 1%\rerror 99%\n"}, {0, "ror\x1b[0m\nfour\n"}, {1, "open error"}} {
		s.appendLog(store.Piece{Rank: chunk.rank, Offset: ends[chunk.rank], Data: []byte(chunk.text)})
		ends[chunk.rank] += int64(len(chunk.text))
	}
	for query, want := range map[string]string{
		"q=ERROR":            "{[{1 1 error 99%} {0 3 An Error} {1 2 open error}] false false}",
		"q=error&limit=1":    "{[{1 1 error 99%}] true false}",
		"rank=0&from_line=3": "{[{0 3 An Error} {0 4 four}] false false}",
		"q=31m":              "{[] false false}",
	} {
		got := decode[spec.LogLineList](s, s.want(s.call(adminToken, "GET", "/runs/1/log-lines?"+query, ""), 200))
		if fmt.Sprint(got) != want {
			t.Errorf("%s gave %v, want %s", query, got, want)
		}
	}
	s.appendLog(store.Piece{Rank: 1, Offset: 1000, Data: []byte("late\n")})
	s.want(s.call(adminToken, "GET", "/runs/1/log-lines?q=late", ""), 200, `"number":3,"text":"late"`, `"gap":true`)
}

func TestReviewPlacesErrorsAndRunsNothing(t *testing.T) {
	s := serve(t)
	for text, want := range map[string]string{
		trivialSpec: `{"errors":[],"uploads":[]}`,
		trivialSpec + "---\nkind: bench\nnodes: -1\n": `"field":"nodes","line":5`,
		trivialSpec + "secrets: [ABSENT]\n":           `"line":3`,
		trivialSpec + "workdir: src\n":                `"uploads":["src"]`,
	} {
		s.want(s.call(adminToken, "POST", "/reviews", text), 200, want)
	}
	s.want(s.call(adminToken, "GET", "/runs", ""), 200, `"runs":[]`)
}

func TestExamplesIncludeThoseInFolders(t *testing.T) {
	s := serve(t)
	list := decode[spec.ExampleList](s, s.want(s.call(adminToken, "GET", "/examples", ""), 200))
	if !slices.ContainsFunc(list.Examples, func(e spec.Example) bool {
		return e.Name == "drills/nan_grad" && strings.Contains(e.Text, "kind: train")
	}) {
		t.Errorf("no drill among %v", list.Examples)
	}
}

// appendLog adds to the log of run 1, which is still queued.
func (s *site) appendLog(piece store.Piece) {
	s.t.Helper()
	if err := s.Store.AppendLog(s.t.Context(), 1, 0, piece); err != nil {
		s.t.Fatal(err)
	}
}
