package api

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// reported is the value that stands for each step of one attempt.
type reported map[int64]float64

// reportAtRandom stores a loss of up to three attempts, with gaps, spikes, values that are not finite and steps that come twice.
func reportAtRandom(s *site, random *rand.Rand, runID int64) []reported {
	attempts := make([]reported, 1+random.IntN(3))
	var step int64
	for i := range attempts {
		attempts[i] = reported{}
		step = random.Int64N(step + 20)
		var points []spec.Point
		for range 1 + random.IntN(1500) {
			value := random.NormFloat64()
			switch random.IntN(150) {
			case 0:
				value = math.NaN()
			case 1:
				value = math.Inf(-1)
			case 2:
				value *= 1000
			case 3:
				step += random.Int64N(500)
			}
			step += min(random.Int64N(20), 1)
			attempts[i][step] = value
			points = append(points, spec.Point{Step: step, Value: spec.Float(value)})
		}
		s.write(func(tx *store.Tx) error {
			return tx.AppendMetrics(runID, i+1, []spec.Series{{Name: "loss", Points: points}})
		})
	}
	return attempts
}

// historyOf is what led to the last attempt's last step.
func historyOf(attempts []reported) reported {
	history := reported{}
	for _, attempt := range attempts {
		resumed := slices.Min(slices.Collect(maps.Keys(attempt)))
		maps.DeleteFunc(history, func(step int64, _ float64) bool { return step >= resumed })
		maps.Copy(history, attempt)
	}
	return history
}

// averageAt goes by the definition: each finite value counts decay times as much as the next.
func (r reported) averageAt(steps []int64, step int64, decay float64) float64 {
	if !spec.Float(r[step]).IsFinite() {
		return r[step]
	}
	var sum, weights float64
	weight := 1.0
	for _, earlier := range slices.Backward(steps[:slices.Index(steps, step)+1]) {
		if value := r[earlier]; spec.Float(value).IsFinite() {
			sum += weight * value
			weights += weight
			weight *= decay
		}
	}
	return sum / weights
}

func isClose(got spec.Float, want float64) bool {
	if !got.IsFinite() {
		return fmt.Sprint(float64(got)) == fmt.Sprint(want)
	}
	return math.Abs(float64(got)-want) < 1e-9
}

// zoom is one request for a chart.
type zoom struct {
	from, to  int64
	maxPoints int
	smoothing float64
	joined    bool
}

func zoomAtRandom(random *rand.Rand) zoom {
	z := zoom{to: 1 << 40, maxPoints: 2 + random.IntN(120), smoothing: []float64{0, 0.6, 0.9, 0.99}[random.IntN(4)], joined: random.IntN(2) == 0}
	if random.IntN(4) > 0 {
		z.from = random.Int64N(3000)
		z.to = z.from + random.Int64N(1<<random.IntN(13))
	}
	return z
}

// check compares a curve with what was reported for it, and with the history that led to it.
func (z zoom) check(got spec.Series, own, history reported) error {
	inSight := slices.DeleteFunc(slices.Sorted(maps.Keys(own)), func(step int64) bool { return step < z.from || step > z.to })
	if len(got.Points) == 0 && len(inSight) == 0 {
		return nil
	}
	if len(got.Points) == 0 || len(got.Points) > z.maxPoints {
		return fmt.Errorf("got %d points of %d", len(got.Points), len(inSight))
	}
	drawn := reported{}
	for _, point := range got.Points {
		drawn[point.Step] = float64(point.Value)
	}
	for step, value := range drawn {
		if !slices.Contains(inSight, step) || !isClose(spec.Float(value), own[step]) {
			return fmt.Errorf("step %d has %v, want %v", step, value, own[step])
		}
	}
	needed := inSight
	if len(inSight) > z.maxPoints {
		needed = []int64{inSight[0], inSight[len(inSight)-1]}
	}
	for _, step := range needed {
		if _, isDrawn := drawn[step]; !isDrawn {
			return fmt.Errorf("step %d is left out", step)
		}
	}
	if z.smoothing == 0 {
		return nil
	}
	if len(got.Smoothed) != len(got.Points) {
		return fmt.Errorf("got %d smoothed values for %d points", len(got.Smoothed), len(got.Points))
	}
	steps := slices.Sorted(maps.Keys(history))
	for i, point := range got.Points {
		if want := history.averageAt(steps, point.Step, z.smoothing); !isClose(got.Smoothed[i], want) {
			return fmt.Errorf("step %d is smoothed to %v, want %v", point.Step, got.Smoothed[i], want)
		}
	}
	return nil
}

func TestAChartHasTheStoredPointsAndTheirAverageAtAnyZoom(t *testing.T) {
	t.Parallel()
	s := serve(t)
	random := rand.New(rand.NewPCG(1024, 0))
	for runID := int64(1); runID <= 20; runID++ {
		s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
		attempts := reportAtRandom(s, random, runID)
		for range 20 {
			z := zoomAtRandom(random)
			path := fmt.Sprintf("/runs/%d/metrics?name=loss&from_step=%d&to_step=%d&max_points=%d&smoothing=%v&joined=%v",
				runID, z.from, z.to, z.maxPoints, z.smoothing, z.joined)
			byAttempt := map[int]spec.Series{}
			for _, each := range decode[spec.Metrics](s, s.call(adminToken, "GET", path, "")).Series {
				byAttempt[each.Attempt] = each
			}
			for i, own := range attempts {
				history := historyOf(attempts[:i+1])
				if z.joined && i < len(attempts)-1 {
					continue
				}
				if z.joined {
					own = history
				}
				if err := z.check(byAttempt[i+1], own, history); err != nil {
					t.Fatalf("%s, attempt %d: %v", path, i+1, err)
				}
			}
		}
	}
}

func TestSmoothingIsAWeightBelowOne(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	for _, weight := range []string{"1", "-0.1", "99", "NaN", "much"} {
		s.want(s.call(adminToken, "GET", "/runs/1/metrics?smoothing="+weight, ""), 422, "smoothing")
	}
}

func TestSmoothingKeepsAFlatLineFlatAndHugeValuesFinite(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	s.want(s.call(adminToken, "POST", "/runs/1/metrics", `{"series": [
		{"name": "flat", "points": [[1, 0.7], [2, 0.7], [3, 0.7], [4, 0.7]]},
		{"name": "huge", "points": [[1, 1.5e308], [2, -1.5e308]]}]}`), 204)
	s.want(s.call(adminToken, "GET", "/runs/1/metrics?smoothing=0.5", ""), 200, `"smoothed":[0.7,0.7,0.7,0.7]`, `"smoothed":[1.5e+308,-`, `e+307]`)
}

func TestPointsAreTimedByTheirStepsUnlessTheyCountSomethingElse(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec), 201)
	s.awaitAllocations(s.join(1), func(allocations []wire.Allocation) bool { return len(allocations) == 1 })
	s.write(func(tx *store.Tx) error {
		run, err := tx.Run(1)
		if err != nil {
			return err
		}
		attempt, err := tx.CurrentAttempt(run)
		if err != nil {
			return err
		}
		start := run.StartedAt.Moment()
		ends := []wire.StepEnd{{Step: 1, At: start + 2}, {Step: 11, At: start + 7}, {Step: 21, At: start + 107}}
		if err := tx.AddStepTimes(attempt.ID, []wire.StepEnds{{From: wire.StepSource{Loss: "loss"}, Ends: ends}}, nil); err != nil {
			return err
		}
		return tx.AppendMetrics(1, 1, []spec.Series{
			{Name: "lr", Points: []spec.Point{{Step: 1}, {Step: 5}, {Step: 12}, {Step: 21}}},
			{Name: "by_epoch", Points: []spec.Point{{Step: 1}, {Step: 2}}},
			{Name: "beyond", Points: []spec.Point{{Step: 20}, {Step: 22}}},
		})
	})
	for name, want := range map[string][]float64{"lr": {2, 4, 17, 107}, "by_epoch": nil, "beyond": nil} {
		got := decode[spec.Metrics](s, s.call(adminToken, "GET", "/runs/1/metrics?timed=true&name="+name, "")).Series[0].Seconds
		if !slices.Equal(got, want) {
			t.Errorf("%s is timed at %v, want %v", name, got, want)
		}
	}
}
