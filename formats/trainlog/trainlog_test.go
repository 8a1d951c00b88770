package trainlog

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"ringside/formats/internal/sample"
	"ringside/formats/textfile"
	"ringside/spec"
)

// feed reads a whole log, and passes the reader through JSON after each line.
func feed(t *testing.T, log io.Reader, pattern *regexp.Regexp, emit Emit) {
	t.Helper()
	var r Reader
	err := textfile.Scan(log, func(line textfile.Line) {
		r.Line(line.Text, pattern, emit)
		saved, _ := json.Marshal(r)
		r = Reader{}
		if json.Unmarshal(saved, &r) != nil {
			t.Fatalf("cannot load %s", saved)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	r.Flush(emit)
}

func read(t *testing.T, log io.Reader, pattern *regexp.Regexp) (words []string, losses []spec.Point) {
	t.Helper()
	feed(t, log, pattern, func(name string, _ spec.Source, p spec.Point) {
		words = append(words, fmt.Sprintf("%s@%d=%v", name, p.Step, float64(p.Value)))
		if name == spec.SeriesLoss {
			losses = append(losses, p)
		}
	})
	return words, losses
}

func TestRealLogs(t *testing.T) {
	type want struct {
		First *spec.Float `json:"first_loss"`
		Last  *spec.Float `json:"last_loss"`
	}
	sample.Corpus(t, "train-logs", sample.Logged, func(t *testing.T, log io.Reader, want want) {
		words, losses := read(t, log, nil)
		if len(words) == 0 || (want.First == nil) != (len(losses) == 0) {
			t.Fatalf("read %v", words)
		}
		if want.First != nil && fmt.Sprint(losses[0].Value, losses[len(losses)-1].Value) != fmt.Sprint(*want.First, *want.Last) {
			t.Errorf("want %v to %v, read %v", *want.First, *want.Last, losses)
		}
		for i := 1; i < len(losses); i++ {
			if losses[i].Step < losses[i-1].Step {
				t.Fatalf("steps go back: %v", losses[i-1:i+1])
			}
		}
	})
}

func TestSpellingsAndTraps(t *testing.T) {
	for log, want := range map[string]string{
		"step 3 loss 0.5 lr 1e-3 grad_norm=2":                                                      "loss@3=0.5 lr@3=0.001 grad_norm@3=2",
		"epoch: 1 step: 1875, loss is 0.25":                                                        "loss@1875=0.25",
		"iteration 7/ 90 | lm-loss: 1.5E+01 | loss scale: 8.0 |":                                   "loss@7=15 lm-loss@7=15 loss_scale@7=8",
		"step 2: train loss 4.2, val loss 4.4":                                                     "loss@2=4.2 train_loss@2=4.2 val_loss@2=4.4",
		"Step 12,000 | Loss: tensor(0.125, device='cuda:0')":                                       "loss@12000=0.125",
		"Epoch: [0][ 10/5005]\tTime 0.2 (0.3)\tLoss 6.9 (7.0)":                                     "loss@10=6.9",
		"2025/03/04 12:00:01 loss=-nan":                                                            "loss@1=NaN",
		"{'loss': 0.5, 'grad_norm': nan, 'learning_rate': 0.0}":                                    "loss@1=0.5 grad_norm@1=NaN lr@1=0 learning_rate@1=0",
		"loss: 3\nloss: 2\nloss: inf":                                                              "loss@1=3 loss@2=2 loss@3=+Inf",
		"Epoch 5 loss 3\nEpoch 10 loss 2":                                                          "loss@5=3 loss@10=2",
		"epoch 0 iter 0 loss 3\nepoch 0 iter 9 loss 2\nepoch 1 iter 0 loss 1":                      "loss@0=3 loss@9=2 loss@10=1",
		"Epoch 1/2\n9/9 [==] - loss: 3\nEpoch 2/2\n9/9 [==] - loss: 2":                             "loss@9=3 loss@18=2",
		"step 1 loss 3\nstep 2 loss 2\nstep 3 loss 1\nstep 2 loss 2":                               "loss@1=3 loss@2=2 loss@3=1 loss@2=2",
		"10/80 [00:01, 9it/s]\r{'loss': 3}\n1/4 [00:01, 9it/s]\n20/80 [00:02, 9it/s]\r{'loss': 2}": "loss@10=3 loss@20=2",
		"Loading 4/4 [00:01, 9it/s]\nloss 3\nloss 2":                                               "loss@1=3 loss@2=2",
		`:::MLLOG {"key": "eval_accuracy", "value": NaN, "metadata": {"epoch_num": 4}}`:            "eval_accuracy@4=NaN",

		"eval_loss: 1 val_loss=2 final_loss 3 loss_mask: 4 best loss: inf": "eval_loss@0=1 val_loss@0=2 final_loss@0=3 loss_mask@0=4 best_loss@0=+Inf",
		"Validation | step 5 | loss 0.3":                                   "val_loss@5=0.3",
		"Namespace(lr=0.1, loss='mse', max_grad_norm=1.0, loss_scale=8)":   "",
		"number of nan iterations: 0 | loss information | loss 3x":         "",
		"Epoch 0: 0%| | 0/100 [00:00<?, ?it/s, loss=nan, v_num=1]":         "",
		"{'train_runtime': 9.1, 'train_loss': 0.9}":                        "",
		`:::MLLOG {"key": "seed", "value": 4}`:                             "",
	} {
		if words, _ := read(t, strings.NewReader(log), nil); strings.Join(words, " ") != want {
			t.Errorf("%q gives %v, want %s", log, words, want)
		}
	}
}

func TestAPatternTakesThePlaceOfTheSpellings(t *testing.T) {
	words, _ := read(t, strings.NewReader("it 1,200 nll 0.5 loss 9\nloss 8\nit 1300 nll oops"), regexp.MustCompile(`it (?P<step>\S+) nll (?P<loss>\S+)`))
	if got := strings.Join(words, " "); got != "loss@1200=0.5" {
		t.Errorf("got %s", got)
	}
}

func readRecord(r *Records, line string, emit Emit) (problem string) {
	record, problem := ParseRecord([]byte(line))
	if problem != "" {
		return problem
	}
	step := r.Advance(record, false)
	for name, value := range record.Values {
		emit(name, spec.SourceRecorded, spec.Point{Step: step, Value: spec.Float(value)})
	}
	return ""
}

func TestRecords(t *testing.T) {
	var r Records
	var got []string
	for _, line := range []string{`{"step": 3, "loss": NaN, "note": "a NaN", "acc": 1}`, `{"loss": -Infinity}`, `{"step": -1}`, `loss 3`} {
		problem := readRecord(&r, line, func(name string, _ spec.Source, p spec.Point) {
			got = append(got, fmt.Sprint(name, "@", p.Step, "=", float64(p.Value)))
		})
		got = append(got, problem)
	}
	want := "acc@3=1|loss@3=NaN||loss@4=-Inf||has a step that is not a whole number from 0 to 4503599627370495|is not a JSON object"
	if strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func FuzzStepsAndNamesCanBeStored(f *testing.F) {
	f.Add("step 99999999999999999999 loss 1e999\nepoch 3 iter 1,000 loss -\n5/ [it/s]\n[7] loss: .5e")
	f.Add(`:::MLLOG {"key": "tracked_stats", "value": {"a,b": 1, "": 2, "loss": "NaN"}, "metadata": {"step": -1}}` + "\n" + `{"step": 1e30}`)
	f.Add("Epoch 1: 5%|#| 1/9 [00:01<00:02, 9it/s, loss=1, val_acc=2]x\n      \n{'loss': -1, 'epoch': 1}\n2/9 [00:01, 9it/s]\n[step=2]\n  a/b (ms)=1,000.5 5 tok/s")
	f.Add("Epoch  a_loss  b:\n1/2  3  4: 100% 2/2\nClass  Box(P  R)\nall  1  2\nval  loss 2 acc 1/2\n08/11 09:10:10 step 3 x=1\nstep 4 x=2")
	f.Add("step 1/9 loss 2\nVal:\n  loss 1.e-5 (2)\nTest [2/2] loss 1 (val)\nsize=1 epochs=2 loss=3 step_time=1ms\n| a/ | |\n| b | 1 |\n| step | 2 |\n--------\n(AP) @[ IoU=0.5 | area=all | maxDets=1 ] = 1")
	f.Add("INFO:test:batch=3 a loss 1\ntest:fit:4 - batch=3 x loss 2\nepoch 1 3 / 4 loss 1 num_updates 3\nstep 1 foo 2\neval:")
	f.Fuzz(func(t *testing.T, log string) {
		check := func(name string, _ spec.Source, p spec.Point) {
			if !spec.ValidSeriesName(name) || p.Step < 0 || p.Step >= 1<<53 {
				t.Fatalf("emitted %q at %d", name, p.Step)
			}
		}
		var r Reader
		var records Records
		for line := range strings.Lines(log) {
			r.Line([]byte(strings.TrimSuffix(line, "\n")), nil, check)
			readRecord(&records, line, check)
		}
		r.Flush(check)
	})
}
