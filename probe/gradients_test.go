package probe_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/verdict/nonfinite"
	"ringside/verdict/ranks"
	"ringside/wire"
)

type valuesByStep map[int64]map[string]spec.Float

// nanTrial is one rank's line for one case of plant_nans.py. Run and Own are what the series should be.
type nanTrial struct {
	Case      string
	FirstStep int64 `json:"first_step"`
	Report    wire.RankReport
	Run, Own  valuesByStep
}

// plantedNaN is the verdict that a case must get. Its step counts from the case's start, and is 0 if nothing is wrong.
type plantedNaN struct {
	step             int64
	rank             int
	tensor, evidence string
}

const (
	noRank     = -1
	faulty     = "blocks.1.up.weight"
	lastTensor = "blocks.2.down.bias"
	inGradient = "in the gradient of "
	inLoss     = "in the loss"
)

var plantedNaNs = map[string]plantedNaN{
	"alone_gradient_clipped": {2, 0, faulty, inGradient},
	"alone_series":           {2, 0, faulty, inGradient},
	"alone_sparse":           {2, 0, "weight", inLoss},

	"ddp_gradient":                  {2, 2, faulty, inGradient},
	"ddp_first_step":                {1, 2, faulty, inGradient},
	"ddp_batch":                     {2, 2, lastTensor, inLoss},
	"ddp_gradient_clipped":          {2, 2, faulty, inGradient},
	"ddp_series":                    {2, 2, faulty, inGradient},
	"ddp_accumulation":              {2, 2, faulty, "no other rank"},
	"ddp_accumulation_that_reduces": {2, 2, faulty, "ranks 0-1, 3 had it only later"},
	"ddp_bucket_views":              {2, 2, faulty, inGradient},
	"ddp_reentrant_checkpoints":     {2, 2, faulty, inGradient},
	"ddp_overflows_for_ever":        {50, 2, faulty, "skipped 50 steps in a row"},
	"ddp_read_late":                 {3, 2, faulty, inGradient},
	"all_reduce_by_hand":            {2, 2, faulty, inGradient},

	"fsdp_gradient_clipped": {2, 2, faulty, inGradient},
	"fsdp_batch":            {2, 2, lastTensor, inLoss},
	"fsdp_accumulation":     {2, 2, faulty, inGradient},

	"alone_skips_by_norm_then_gradient": {2, 0, faulty, inGradient},
	"ddp_skips_by_norm_then_gradient":   {2, 2, faulty, inGradient},
	"ddp_replaces_nans_then_gradient":   {2, 2, faulty, inGradient},
	"fsdp_skips_by_norm_then_gradient":  {2, 2, faulty, inGradient},
	"fsdp_replaces_nans_then_gradient":  {2, 2, faulty, inGradient},

	"mesh_gradient":   {2, 2, faulty, inGradient},
	"mesh_batch":      {2, 2, lastTensor, "first tensor-parallel layer"},
	"mesh_loss":       {2, 2, lastTensor, inLoss},
	"mesh_activation": {2, noRank, lastTensor, "ranks 2-3 had NaN or Inf in the loss"},

	"pipeline_gradient":                {2, 2, "stage2.up.weight", inGradient},
	"pipeline_activation":              {2, 2, "stage2.down.bias", "stage's output"},
	"pipeline_masked_activation":       {2, 2, "stage2.down.bias", "stage's output"},
	"pipeline_looped_activation":       {2, 2, "stage6.down.bias", "stage's output"},
	"pipeline_split_backward_gradient": {2, 2, "stage2.up.bias", inGradient},
	"pipeline_by_hand_activation":      {2, 2, "down.bias", "stage's output"},
}

func TestFirstNaNAndSeriesOfOneProcess(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		run := observe(t, python, "plant_nans.py", "1")
		checkNaNTrials(t, run)
		checkLastNaN(t, run, 0)
	})
}

func TestFirstNaNAndSeriesOfFourRanks(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		run := observe(t, python, "plant_nans.py", "4")
		checkNaNTrials(t, run)
		checkLastNaN(t, run, 2)
	})
}

func TestANaNInASkippedLastBatchIsNotReported(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		run := observe(t, python, "skip_last_batch.py")
		if !slices.ContainsFunc(run.states, func(s wire.ProbeState) bool { return s.CheckedStep == 3 }) {
			t.Error("no rank checked the last batch")
		}
		for _, state := range run.states {
			if state.Nonfinite != nil {
				t.Errorf("rank %d reported %+v, want nothing", state.WorldRank, state.Nonfinite)
			}
		}
	})
}

// checkLastNaN judges the state files. The script ends at a NaN: one process by dying, and four before their update.
func checkLastNaN(t *testing.T, run observed, want int) {
	var node ranks.Node
	for _, state := range run.states {
		if state.Trains {
			node.Summary.Ranks = append(node.Summary.Ranks, state.RankReport)
		}
	}
	cause := nonfinite.Judge(ranks.Join([]ranks.Node{node}))
	if cause == nil || cause.WorldRank == nil || *cause.WorldRank != want || !strings.Contains(cause.Evidence, inLoss) {
		t.Errorf("at the end got the cause %v, want one that names rank %d's loss", cause, want)
	}
}

func checkNaNTrials(t *testing.T, run observed) {
	if len(run.stderr) > 0 {
		t.Errorf("it printed %s", run.stderr)
	}
	byCase := map[string][]nanTrial{}
	for _, trial := range decodeLines[nanTrial](t, run.stdout) {
		byCase[trial.Case] = append(byCase[trial.Case], trial)
	}
	if len(byCase) == 0 {
		t.Fatal("no case ran")
	}
	for _, name := range slices.Sorted(maps.Keys(byCase)) {
		t.Run(name, func(t *testing.T) {
			checkNaNVerdict(t, byCase[name], plantedNaNs[name])
			for _, trial := range byCase[name] {
				checkGradientSeries(t, trial, run.steps)
			}
		})
	}
}

func checkNaNVerdict(t *testing.T, trials []nanTrial, want plantedNaN) {
	var node ranks.Node
	for _, trial := range trials {
		node.Summary.Ranks = append(node.Summary.Ranks, trial.Report)
		if trial.Report.CheckedStep < trial.FirstStep {
			t.Errorf("rank %d checked no step", trial.Report.WorldRank)
		}
	}
	cause := nonfinite.Judge(ranks.Join([]ranks.Node{node}))
	if (cause == nil) != (want.step == 0) {
		t.Fatalf("got the cause %v, want %+v", cause, want)
	}
	if cause == nil {
		return
	}
	got := plantedNaN{*cause.Step - trials[0].FirstStep + 1, noRank, cause.Tensor, cause.Evidence}
	if cause.WorldRank != nil {
		got.rank = *cause.WorldRank
	}
	if got.step != want.step || got.rank != want.rank || got.tensor != want.tensor || !strings.Contains(got.evidence, want.evidence) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func checkGradientSeries(t *testing.T, trial nanTrial, lines []wire.ProbeSteps) {
	rank := trial.Report.WorldRank
	run, own := valuesByStep{}, valuesByStep{}
	for _, line := range lines {
		if line.WorldRank == rank {
			run.add(line.Steps, line.Run)
			own.add(line.Steps, map[string][]*spec.Float{"local_grad_norm": line.Own["local_grad_norm"]})
		}
	}
	for step, want := range trial.Run {
		if rank != 0 {
			want = nil
		}
		if !maps.EqualFunc(run[step], want, nearlyEqual) {
			t.Errorf("step %d: rank %d reported %v for the run, want %v", step-trial.FirstStep+1, rank, run[step], want)
		}
	}
	for step, want := range trial.Own {
		if !maps.EqualFunc(own[step], want, nearlyEqual) {
			t.Errorf("step %d: rank %d reported %v of its own, want %v", step-trial.FirstStep+1, rank, own[step], want)
		}
	}
}

func (v valuesByStep) add(steps []int64, series map[string][]*spec.Float) {
	for name, values := range series {
		for i, value := range values {
			if value == nil {
				continue
			}
			if v[steps[i]] == nil {
				v[steps[i]] = map[string]spec.Float{}
			}
			v[steps[i]][name] = *value
		}
	}
}

func nearlyEqual(a, b spec.Float) bool {
	if !a.IsFinite() || !b.IsFinite() {
		return a.IsFinite() == b.IsFinite()
	}
	return math.Abs(float64(a-b)) <= 1e-5*math.Abs(float64(b))
}
