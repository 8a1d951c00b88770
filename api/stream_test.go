package api

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"

	"ringside/client"
	"ringside/spec"
	"ringside/store"
)

// relay passes connections on to a site, and counts the bytes that come back.
type relay struct {
	client   *client.Client
	received atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
}

func (s *site) relay() *relay {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	r := &relay{}
	r.client, err = client.New(client.Config{Server: listener.Addr().String(), Token: adminToken})
	if err != nil {
		s.t.Fatal(err)
	}
	var copying sync.WaitGroup
	copying.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
			if err != nil {
				s.t.Error(err)
				return
			}
			r.mu.Lock()
			r.conns = append(r.conns, near, far)
			r.mu.Unlock()
			copying.Go(func() { _, _ = io.Copy(far, near) })
			copying.Go(func() { _, _ = io.Copy(io.MultiWriter(r, near), far) })
		}
	})
	s.t.Cleanup(func() {
		_ = listener.Close()
		r.cut()
		copying.Wait()
	})
	return r
}

func (r *relay) Write(data []byte) (int, error) {
	r.received.Add(int64(len(data)))
	return len(data), nil
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		_ = conn.Close()
	}
}

// printer stores output for run 1, as if it had been placed.
type printer struct {
	*site
	offsets map[int]int64
}

func (s *site) submitPrinter(text string) *printer {
	s.t.Helper()
	s.want(s.call(adminToken, "POST", "/runs", text), 201)
	return &printer{s, map[int]int64{}}
}

// print stores a chunk for each of the first ranks.
func (p *printer) print(texts ...string) {
	p.t.Helper()
	var pieces []store.Piece
	for rank, text := range texts {
		pieces = append(pieces, store.Piece{Rank: rank, Offset: p.offsets[rank], Data: []byte(text)})
		p.offsets[rank] += int64(len(text))
	}
	packed, err := p.Store.PackSegments(p.t.Context(), 1, 1, pieces, nil, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	err = p.Store.WriteOutput(p.t.Context(), 1, func(tx *store.Tx) error { return tx.AddLogs(packed, store.DefaultRunLogQuota) })
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *printer) end() { p.want(p.call(adminToken, "POST", "/runs/1/cancel", ""), 200) }

func TestFollowingOneRankMovesAtMostTwiceTheBytesShown(t *testing.T) {
	t.Parallel()
	for _, size := range []int{200, 800} {
		s := serve(t)
		// The large spec would show in the count if a run frame were sent.
		p := s.submitPrinter(trivialSpec + "ranks_per_node: 8\nenv: {PAD: " + randomText(40_000) + "}\n")
		var want string
		for step := range 50 {
			var text string
			for len(text) < size { // with the colours and redrawing that JSON has to escape
				text += fmt.Sprintf("\r\x1b[32m%d%%\x1b[0m|██ | [%d<%d] {\"loss\": %f}\n", step, rand.IntN(99), rand.IntN(99), rand.Float64())
			}
			want += text
			p.print(slices.Repeat([]string{text}, 8)...)
			s.want(s.call(adminToken, "POST", "/runs/1/metrics", fmt.Sprintf(`{"series": [{"name": "loss", "points": [[%d, 1]]}]}`, step)), 204)
		}
		p.end()

		r := s.relay()
		var shown string
		err := r.client.FollowLog(t.Context(), "1", client.LogQuery{Rank: new(0)}, func(chunk spec.LogChunk) error {
			shown += chunk.Text
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if shown != want {
			t.Errorf("showed %d bytes, which differ from rank 0's %d", len(shown), len(want))
		}
		moved := r.received.Load()
		t.Logf("chunks of %d bytes: moved %d to show %d", size, moved, len(shown))
		if moved > 2*int64(len(shown)) {
			t.Errorf("chunks of %d bytes: moved %d bytes to show %d, want at most twice as many", size, moved, len(shown))
		}
	}
}

func randomText(length int) string {
	letters := make([]byte, length)
	for i := range letters {
		letters[i] = 'a' + byte(rand.IntN(26))
	}
	return string(letters)
}

func TestAFollowerOfAWorldRanksTailGetsEachLineOnceThroughCutConnections(t *testing.T) {
	t.Parallel()
	s := serve(t)
	p := s.submitPrinter(trivialSpec + "nodes: 2\nlaunch: per_node\n")
	p.print("[rank0]: a\n", "[rank3]: too early\n[rank3]: 0\n[ra")
	r := s.relay()
	var got []string
	err := r.client.FollowLog(t.Context(), "1", client.LogQuery{WorldRank: new(3), Tail: new(1)}, func(chunk spec.LogChunk) error {
		got = append(got, chunk.Text)
		if len(got) > 5 {
			return fmt.Errorf("got %q, want only 5 lines", got)
		}
		if len(got)%2 == 1 {
			r.cut()
		}
		if len(got) < 5 {
			p.print("[rank0]: a\n", fmt.Sprintf("nk3]: %d\n[rank2]: b\n[ra", len(got)))
		} else {
			p.end()
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"[rank3]: 0\n", "[rank3]: 1\n", "[rank3]: 2\n", "[rank3]: 3\n", "[rank3]: 4\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// rawFrames reads an ended run's stream with a plain websocket.
func (s *site) rawFrames(query string) []spec.Frame {
	s.t.Helper()
	conn := s.dialAs(adminToken, Prefix+"/stream?run=1&until_end=true&"+query)
	defer conn.Close()
	var frames []spec.Frame
	for {
		var frame spec.Frame
		err := conn.ReadJSON(&frame)
		if websocket.IsCloseError(err, spec.CloseRunEnded) {
			return frames
		}
		if err != nil {
			s.t.Fatal(err)
		}
		frames = append(frames, frame)
	}
}

func TestOnlyFollowersThatAskForChangesGetThem(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	for _, state := range []spec.State{spec.Queued, spec.Queued, spec.Cancelled} {
		err := s.Store.Write(t.Context(), func(tx *store.Tx) error {
			run, err := tx.Run(1)
			if err != nil {
				return err
			}
			run.State = state
			run.Reason += "!"
			return tx.SaveRun(run)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for query, want := range map[string]string{
		"after=1":                      "run run ",
		"after=1&types=run_change":     "run_change run_change ",
		"after=1&types=run,run_change": "run run_change ",
	} {
		var got string
		for _, frame := range s.rawFrames(query)[:2] {
			got += string(frame.Type) + " "
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}

	whole := s.rawFrames("after=1")
	c := s.relay().client
	var streamed []spec.Frame
	for frame, err := range c.Stream(t.Context(), "1", "1") {
		if err != nil {
			t.Fatal(err)
		}
		streamed = append(streamed, frame)
		if len(streamed) == len(whole) {
			break
		}
	}
	if got, want := fmt.Sprintf("%s", streamed), fmt.Sprintf("%s", whole); got != want {
		t.Errorf("the client streamed\n%s, want\n%s", got, want)
	}
	followed, err := c.Follow(t.Context(), "1", "1", client.Follower{})
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(followed)
	if want := strings.TrimSpace(s.call(adminToken, "GET", "/runs/1", "").body); string(got) != want {
		t.Errorf("the client followed to\n%s, want\n%s", got, want)
	}
}

func TestABadFilterIsRefusedWithItsField(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec+"ranks_per_node: 2\n"), 201)
	for path, want := range map[string]string{
		"/stream?run=1&rank=2":             "use 0 to 1",
		"/stream?run=1&world_rank=2":       "not one of the run's world ranks",
		"/stream?run=1&attempt=2":          "has not happened",
		"/stream?run=1&types=logs":         `"field":"types`,
		"/stream?rank=0":                   "run is needed",
		"/runs/1/logs?tail=-1":             "not a number of lines",
		"/runs/1/logs?world_rank=-1":       "count from 0",
		"/runs/1/logs?rank=0&world_rank=1": "leave rank out",
	} {
		s.want(s.call(adminToken, "GET", path, ""), 422, want)
	}
}

func TestASearchAnswersWithOneReportOnEachLine(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.submitPrinter(trivialSpec).print(strings.Repeat("some hay\n", 200_000) + "a Needle\n")
	reports := slices.Collect(strings.Lines(s.want(s.call(adminToken, "GET", "/runs/1/log-search?q=needle&attempt=1", ""), 200).body))
	if len(reports) != 2 {
		t.Fatalf("got the reports %q, want one of progress and the result", reports)
	}
	if want := `"lines":[{"rank":0,"number":200001,"text":"a Needle"}]`; !strings.Contains(reports[1], want) {
		t.Errorf("the result is %s, want %s", reports[1], want)
	}
}
