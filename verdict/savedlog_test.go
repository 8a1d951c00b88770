package verdict

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ringside/internal/testenv"
	"ringside/spec"
)

func readText(t *testing.T, text string) *SavedLog {
	t.Helper()
	log, err := ReadLog(strings.NewReader(text), &spec.Spec{})
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestRealLogsGiveTheirCausesAndLosses(t *testing.T) {
	for _, folder := range []string{"failures", "train-logs"} {
		var expected map[string]struct {
			Cause     string
			Nonfinite bool
			Last      *spec.Float `json:"last_loss"`
		}
		data, _ := os.ReadFile(testenv.NeedData(t, "corpus", folder, "expected.json"))
		if err := json.Unmarshal(data, &expected); err != nil || len(expected) == 0 {
			t.Fatalf("%s has no answers: %v", folder, err)
		}
		for name, want := range expected {
			if want.Nonfinite {
				want.Cause = spec.CauseNonfiniteLoss
			}
			plain, _ := os.ReadFile(testenv.NeedData(t, "corpus", folder, name))
			windows, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(plain), "\n", "\r\n"))
			for _, text := range []string{string(plain), windows} {
				log := readText(t, text)
				var last *spec.Float
				for _, s := range log.Series {
					if s.Name == spec.SeriesLoss {
						last = &s.Points[len(s.Points)-1].Value
					}
				}
				if log.Empty() {
					t.Errorf("%s gives nothing", name)
				}
				if got := orZero(log.Cause).Code; got != want.Cause {
					t.Errorf("%s gives the cause %q, want %q", name, got, want.Cause)
				}
				if folder == "train-logs" && fmt.Sprint(orZero(last)) != fmt.Sprint(orZero(want.Last)) {
					t.Errorf("%s gives a last loss of %v, want %v", name, orZero(last), orZero(want.Last))
				}
			}
		}
	}
}

func TestAStepThatEveryRankPrintsIsTheLowestRanksPoint(t *testing.T) {
	log := readText(t, "0: loss 3\n1: loss 3.1\n1: loss 2\n0: loss 2.1\n")
	if got := fmt.Sprint(log.Series[0].Points); got != "[{1 3} {2 2.1}]" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyAGradientThatStaysNonfiniteIsACause(t *testing.T) {
	const overflow, fine = "{'loss': 1.5, 'grad_norm': nan}\n", "{'loss': 1.5, 'grad_norm': 2.0}\n"
	if cause := readText(t, strings.Repeat(strings.Repeat(overflow, 33)+fine, 4)).Cause; cause != nil {
		t.Errorf("routine overflows gave %v", cause)
	}
	if cause := readText(t, strings.Repeat(overflow, 60)).Cause; cause == nil || cause.Code != spec.CauseNonfiniteGradient || *cause.Step != 50 {
		t.Errorf("got %v", cause)
	}
}

func TestAnErrorThatTrainingOutlivedIsNoCause(t *testing.T) {
	const tried = "RuntimeError: CUDA out of memory.\nloss 3\n"
	if cause := readText(t, tried).Cause; cause == nil || cause.Code != spec.CauseCUDAOOM {
		t.Errorf("got %v", cause)
	}
	if cause := readText(t, tried+"loss 2\nloss 1\n").Cause; cause != nil {
		t.Errorf("got %v", cause)
	}
}
