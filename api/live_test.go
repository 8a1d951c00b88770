package api

import (
	"testing"

	"github.com/gorilla/websocket"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSummariesFromAWorkerReachWarningsStacksAndProfiles(t *testing.T) {
	t.Parallel()
	s := serve(t)
	c := s.client()
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	s.want(s.call(adminToken, "GET", "/runs/1/stacks", ""), 409, "is queued")
	conn := s.join(1)
	attemptID := s.awaitAllocations(conn, func(allocations []wire.Allocation) bool { return len(allocations) == 1 })[0].AttemptID
	running := wire.AllocationStatus{AttemptID: attemptID, Processes: []wire.ProcessStatus{{PID: 1}}}
	must(0, conn.WriteJSON(wire.FromWorker{Report: &wire.Report{Allocations: []wire.AllocationStatus{running}}}))
	batch := wire.Batch{AttemptID: attemptID, Progress: must(wire.Pack([]wire.StreamProgress{}))}
	send := func(rank wire.RankReport) {
		batch.Version++
		batch.Summary = must(wire.Pack(wire.NodeSummary{Ranks: []wire.RankReport{rank},
			Stacks: [][]spec.StackFrame{{{File: "train.py", Line: 3, Function: "main"}}}, Off: map[string]string{"timing": "TypeError"}}))
		must(0, conn.WriteMessage(websocket.BinaryMessage, must(batch.Encode())))
	}

	send(wire.RankReport{Step: 5})
	testenv.Eventually(t, "the leader has judged the summary", func() bool { return len(must(c.Run(t.Context(), "1")).Warnings) > 0 })
	s.want(s.call(adminToken, "GET", "/runs/1", ""), 200, `"code":"probe-off"`, `"attempt":1,"probe":true`)
	if times := must(c.RankTimes(t.Context(), "1")); len(times.Ranks) != 1 || times.Ranks[0].Node != "node-1" {
		t.Errorf("got %+v, want one rank on node-1", times)
	}

	s.want(s.call(adminToken, "POST", "/runs/1/profiles", `{"steps": 101}`), 422, `"field":"steps"`)
	s.want(s.call(adminToken, "POST", "/runs/1/profiles", `{"world_ranks": [-1]}`), 422, `"field":"world_ranks"`)
	s.want(s.call(adminToken, "POST", "/runs/1/profiles", ""), 201, `"id":"1-1","steps":3`, `"done":false`)
	s.awaitAllocations(conn, func(allocations []wire.Allocation) bool { return allocations[0].Asks.Profile != nil })
	send(wire.RankReport{Step: 9, Stack: 1, Profile: &wire.ProfileProgress{Number: 1, Artifact: "trace"}})
	if profile := must(c.AwaitProfile(t.Context(), "1", "1-1")); profile.Traces[0].Artifact != "trace" {
		t.Errorf("got %+v, want its trace", profile)
	}

	running.Done = true
	running.Processes[0].Exit = &wire.Exit{}
	must(0, conn.WriteJSON(wire.FromWorker{Report: &wire.Report{Allocations: []wire.AllocationStatus{running}}}))
	must(c.Wait(t.Context(), "1"))
	s.want(s.call(adminToken, "GET", "/runs/1/stacks", ""), 200,
		`{"stacks":[{"world_ranks":[0],"frames":[{"file":"train.py","line":3,"function":"main"}]}],"missing":[]}`)
}
