package probe_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"ringside/wire"
)

func TestTheProbeTimesStepsAndCheckpoints(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		began := wire.MomentOf(time.Now())
		run := observe(t, python, "saves.py")
		var ends []wire.StepEnd
		saves := map[int64]float64{}
		for _, line := range run.steps {
			ends = append(ends, line.Ends...)
			for _, save := range line.Saves {
				saves[save.Step] = save.Seconds
			}
		}
		if len(ends) < 2 || ends[0].Step != 1 || ends[len(ends)-1].Step != 5 || ends[0].At < began {
			t.Errorf("got the ends %v, want those of the steps 1 to 5, after %v", ends, began)
		}
		least := decodeLines[map[int64]float64](t, run.stdout)[0]
		if got, want := slices.Sorted(maps.Keys(saves)), slices.Sorted(maps.Keys(least)); !slices.Equal(got, want) {
			t.Errorf("got saves after the steps %v, want %v", got, want)
		}
		if saves[2] < least[2] {
			t.Errorf("the two files of step 2 took %v s, want at least %v", saves[2], least[2])
		}
	})
}
