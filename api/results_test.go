package api

import (
	"fmt"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestAttemptsAreJoinedOnRequest(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	for attempt, points := range map[int][]spec.Point{
		1: {{Step: 1, Value: 9}, {Step: 2, Value: 8}, {Step: 3, Value: 7}},
		2: {{Step: 2, Value: 5}},
	} {
		s.write(func(tx *store.Tx) error {
			return tx.AppendMetrics(1, attempt, []spec.Series{{Name: "loss", Points: points}})
		})
	}
	s.want(s.call(adminToken, "GET", "/runs/1/metrics", ""), 200, `"points":[[1,9],[2,8],[3,7]]`, `"points":[[2,5]]`)
	s.want(s.call(adminToken, "GET", "/runs/1/metrics?joined=true", ""), 200, `"series":[{"name":"loss","rank":null,"attempt":2,"points":[[1,9],[2,5]]}]`)
}

func TestMarksCoverTheStepsAskedFor(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	s.want(s.call(adminToken, "GET", "/runs/1/marks", ""), 200, `"marks":[]`)
	s.want(s.call(adminToken, "POST", "/runs/1/metrics", `{"series": [
		{"name": "accuracy", "points": [[2, "NaN"], [3, "-Inf"], [4, "NaN"]]},
		{"name": "skipped_steps", "points": [[2, 0], [3, 1]]}]}`), 204)
	s.want(s.call(adminToken, "GET", "/runs/1/marks?from_step=3&to_step=3", ""), 200,
		`"marks":[{"series":"accuracy","step":3,"kind":"nonfinite","value":"-Inf"},{"series":"grad_norm","step":3,"kind":"skipped"}`)
	s.want(s.call(adminToken, "GET", "/runs/1/marks?name=grad_norm", ""), 200, `"marks":[{"series":"grad_norm","step":3,"kind":"skipped"}]`)
}

func TestAPostedNaNLossGivesARunningRunAWarning(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	s.awaitAllocations(s.join(1), func(allocations []wire.Allocation) bool { return len(allocations) == 1 })
	s.want(s.call(adminToken, "POST", "/runs/1/metrics", `{"series": [{"name": "loss", "points": [[1, 0.5], [2, "NaN"]]}]}`), 204)
	testenv.Eventually(t, "the run has a warning", func() bool {
		return len(decode[spec.Run](s, s.call(adminToken, "GET", "/runs/1", "")).Warnings) > 0
	})
	s.want(s.call(adminToken, "GET", "/runs/1", ""), 200, `"code":"nonfinite-loss"`, "the loss was not finite at step 2")
}

func TestRankTimesNameAStragglerWhoseOutputLags(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec+"hosts: [a, b]\nhost_slots: [2, 1]"), 201, `"world_size":3`)
	s.want(s.call(adminToken, "GET", "/runs/1/rank-times", ""), 200, `"ranks":[],"straggler":null`)
	for rank, reported := range []struct{ step, wait int }{{9000, 3}, {9000, 3}, {8900, 1}} {
		s.want(s.call(adminToken, "POST", "/runs/1/metrics", fmt.Sprintf(`{"series": [
			{"name": "step_time", "rank": %[1]d, "points": [[1, 50], [%[2]d, 4]]},
			{"name": "comm_wait", "rank": %[1]d, "points": [[%[2]d, %[3]d]]}]}`, rank, reported.step, reported.wait)), 204)
	}
	s.want(s.call(adminToken, "GET", "/runs/1/rank-times", ""), 200,
		`"ranks":[{"world_rank":2,"working_seconds":3,"waiting_seconds":1},`, `"straggler":{"world_rank":2,"ratio":3}`)
}

func TestAnEmptyClusterOffersNoNodes(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/node-offers", `{}`), 200, `"hosts":[],"host_slots":[],"left_out":[],"gpus_per_node":0`)
	s.want(s.call(adminToken, "POST", "/node-offers", `{"device": "tpu"}`), 422, `"field":"device"`)
	s.want(s.call(adminToken, "POST", "/node-offers", `{"nodes": -1}`), 422, `"field":"nodes"`)
}
