package train

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"ringside/internal/testenv"
	"ringside/rank/collective/collectivetest"
	"ringside/rank/collective/host"
	"ringside/rank/device/cpu"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Small models, as the inside of a train block.
const (
	tinyMLP        = "model: repeated_mlp"
	tinyResNet     = "model: resnet18, config: {width: 4}, data: {image_size: 16}, batch_size: 8"
	tinyClassifier = "model: bert_classifier"
	tinyBERT       = "model: bert, config: {vocab_size: 67, hidden_size: 16, num_attention_heads: 2, max_position_embeddings: 16}, batch_size: 4"
)

// trial is a run whose ranks are goroutines, on the real CPU device and host transport.
type trial struct {
	t    testing.TB
	spec spec.Spec
	// dir is what relative paths start from.
	dir     string
	attempt int
	// prepare may change a rank's session before it runs.
	prepare func(*session.Session)
}

// newTrial takes a train block's inside, and settings as KEY=VALUE.
func newTrial(t testing.TB, train string, settings ...string) *trial {
	t.Helper()
	return trialOf(t, fmt.Appendf(nil, "{kind: train, train: {%s}}", train), settings...)
}

func trialOf(t testing.TB, text []byte, settings ...string) *trial {
	t.Helper()
	var overrides []spec.Override
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		overrides = append(overrides, spec.Override{Key: key, Value: value})
	}
	doc, err := spec.Parse(text, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	return &trial{t: t, spec: doc.Spec, attempt: 1}
}

type lockedBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

// outcome is what a trial left.
type outcome struct {
	t      testing.TB
	err    error // the first error that is not caused by another rank's
	errs   []error
	log    string // rank 0's
	series map[string][]spec.Point
	checks map[string]spec.Check
	model  []byte
}

func (tr *trial) sessions() []*session.Session {
	inputs := map[spec.Path]string{}
	for _, in := range tr.spec.Inputs() {
		if in.Path.IsRelative() {
			inputs[*in.Path] = filepath.Join(tr.dir, string(*in.Path))
		}
	}
	rendezvous := new(collectivetest.Rendezvous)
	artifacts := tr.t.TempDir()
	sessions := make([]*session.Session, tr.spec.Ranks())
	for rank := range sessions {
		node := fmt.Sprint("node-", rank/tr.spec.RanksPerNode)
		sessions[rank] = &session.Session{
			Job:    &wire.Job{RunID: "7", Attempt: tr.attempt, Spec: tr.spec, Rank: rank, Node: node, Inputs: inputs, Artifacts: artifacts},
			Device: cpu.New(), Transport: host.New(rendezvous, node, "127.0.0.1"), Log: new(lockedBuffer), Events: new(lockedBuffer),
		}
		if tr.prepare != nil {
			tr.prepare(sessions[rank])
		}
	}
	return sessions
}

func (tr *trial) run() *outcome {
	tr.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*testenv.Patience)
	defer cancel()
	sessions := tr.sessions()
	o := &outcome{t: tr.t, series: map[string][]spec.Point{}, checks: map[string]spec.Check{}}
	o.errs = collectivetest.Each(len(sessions), func(rank int) error {
		defer sessions[rank].Device.Close()
		return Run(ctx, sessions[rank])
	})
	for rank, s := range sessions {
		if cause, ok := errors.AsType[*spec.Cause](o.errs[rank]); !ok || cause.Code != spec.CausePeerUnreachable {
			o.err = cmp.Or(o.err, o.errs[rank])
		}
		for line := range bytes.Lines(s.Events.(*lockedBuffer).Bytes()) {
			o.take(line)
		}
	}
	o.err = cmp.Or(o.err, cmp.Or(o.errs...))
	o.log = sessions[0].Log.(*lockedBuffer).String()
	o.model, _ = os.ReadFile(filepath.Join(sessions[0].Job.Artifacts, modelFile))
	return o
}

// take records a rank's series under "name@rank".
func (o *outcome) take(line []byte) {
	var event wire.Event
	if err := json.Unmarshal(line, &event); err != nil {
		o.t.Fatal(err)
	}
	for _, s := range event.Series {
		if s.Rank != nil {
			s.Name += fmt.Sprint("@", *s.Rank)
		}
		o.series[s.Name] = append(o.series[s.Name], s.Points...)
	}
	if event.Check != nil {
		o.checks[event.Check.Name] = *event.Check
	}
}

func (tr *trial) succeed() *outcome {
	tr.t.Helper()
	o := tr.run()
	if o.err != nil || o.model == nil {
		tr.t.Fatalf("the run left %d bytes of model, and failed with: %v\n%s", len(o.model), o.err, o.log)
	}
	return o
}

// fail returns the cause, which must have the code and all the texts.
func (tr *trial) fail(code string, texts ...string) spec.Cause {
	tr.t.Helper()
	o := tr.run()
	cause, ok := errors.AsType[*spec.Cause](o.err)
	if !ok || cause.Code != code || cause.Advice == "" || o.model != nil {
		tr.t.Fatalf("the run ended with %v, want %s with advice and no model", o.err, code)
	}
	wantText(tr.t, cause.Evidence+"\n"+cause.Advice, texts...)
	return *cause
}

func wantText(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func (o *outcome) values(name string) (values []float64) {
	for _, p := range o.series[name] {
		values = append(values, float64(p.Value))
	}
	return values
}

func mean(values []float64) float64 { return total(values) / float64(len(values)) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func ranks(n int) string { return fmt.Sprint("ranks_per_node=", n) }

func stage(zero int) string { return fmt.Sprint("train.zero=", zero) }

func skipLong(t *testing.T) {
	if testing.Short() {
		t.Skip("long arithmetic")
	}
}
