package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// caseAnswer is what one of the reference data's cases must give. What is absent is not compared.
type caseAnswer struct {
	Cause, Node, Warning string
	Rank                 *int

	FirstLoss *spec.Float `json:"first_loss"`
	LastLoss  *spec.Float `json:"last_loss"`
	LastStep  *int64      `json:"last_step"`
	Series    string      // the series that Points counts, if not the loss
	Points    int
	Also      []string

	Rows      int
	LastBusBW *spec.Float `json:"last_busbw_in"`
	LastAlgBW *spec.Float `json:"last_algbw"`
}

// caseForm is a way in which a log reaches Ringside.
type caseForm struct {
	name, prefix, lineEnd string
	// labelsRank says that the prefix states a rank or a host of its own, which may then be named where the log names none.
	labelsRank bool
	quick      bool
}

var caseForms = []caseForm{
	{name: "plain", lineEnd: "\n", quick: true},
	{name: "CRLF", lineEnd: "\r\n", quick: true},
	{name: "kubectl", prefix: "[pod/job-0/main] 2026-08-11T09:14:10.123456789Z ", lineEnd: "\n"},
	{name: "torchrun", prefix: "[default0]:", lineEnd: "\n", quick: true},
	{name: "ray", prefix: "\x1b[2m(Worker pid=12)\x1b[0m ", lineEnd: "\n"},
	{name: "srun", prefix: " 0: ", lineEnd: "\n", labelsRank: true, quick: true},
	{name: "mpirun", prefix: "[1,0]<stdout>:", lineEnd: "\n", labelsRank: true},
	{name: "pdsh", prefix: "10.0.0.7: ", lineEnd: "\r\n"},
}

func (f caseForm) apply(log []byte) string {
	var text bytes.Buffer
	for line := range bytes.Lines(log) {
		text.WriteString(f.prefix)
		text.Write(bytes.TrimSuffix(line, []byte("\n")))
		text.WriteString(f.lineEnd)
	}
	return text.String()
}

func TestEveryCaseGivesItsAnswerLiveAndImported(t *testing.T) {
	t.Parallel()
	read := func(name string) []byte { return testcluster.Must(os.ReadFile(testenv.NeedData(t, "cases", name)))(t) }
	answers := decode[map[string]caseAnswer](t, string(read("expected.json")))
	if len(answers) == 0 {
		t.Fatal("expected.json has no cases")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 1, Slots: 8})
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		t.Run(name, func(t *testing.T) {
			want := answers[name]
			exit := 0
			if want.Cause != "" {
				exit = 1
			}
			forms := slices.DeleteFunc(slices.Clone(caseForms), func(f caseForm) bool { return !f.quick && !testenv.Full() })
			paths := make([]string, len(forms))
			live := make([]spec.Run, len(forms))
			for i, form := range forms {
				paths[i] = write(c.Machine, form.name+"/"+name, form.apply(read(name)))
				live[i] = c.Submit("kind: command\nlaunch: per_node\nprobe: false\ncommand: cat %s; exit %d", paths[i], exit)
			}
			for i, form := range forms {
				t.Run(form.name+"/live", func(t *testing.T) {
					want.compare(t, c, testcluster.Must(c.Client.Wait(c.Context(), live[i].ID))(t), form)
				})
				t.Run(form.name+"/imported", func(t *testing.T) {
					ref := testcluster.Must(c.Client.UploadFile(c.Context(), paths[i]))(t)
					want.compare(t, c, testcluster.Must(c.Client.Import(c.Context(), spec.Import{Name: name, Log: ref}))(t), form)
				})
			}
		})
	}
}

func (want caseAnswer) compare(t *testing.T, c *testcluster.Cluster, run spec.Run, form caseForm) {
	want.compareCause(t, run, form)
	var warned []string
	for _, warning := range run.Warnings {
		warned = append(warned, warning.Code)
	}
	if want.Warning != "" && !slices.Contains(warned, want.Warning) || want.Warning == "" && want.Cause == "" && warned != nil {
		t.Errorf("the warnings are %v, want %q", warned, want.Warning)
	}
	series := map[string][]spec.Point{}
	for _, s := range testcluster.Must(c.Client.Metrics(c.Context(), run.ID, client.MetricQuery{Rank: new(-1)}))(t).Series {
		series[s.Name] = s.Points
	}
	want.compareSeries(t, series)
	if want.Rows > 0 {
		want.compareRows(t, testcluster.Must(c.Client.Sweeps(c.Context(), run.ID))(t).Sweeps)
	}
}

func (want caseAnswer) compareCause(t *testing.T, run spec.Run, form caseForm) {
	if want.Cause == "" {
		if run.State != spec.Succeeded {
			t.Errorf("the run %s: %s", run.State, run.Reason)
		}
		return
	}
	got := run.Cause
	if got == nil || got.Code != want.Cause || got.Advice == "" {
		t.Errorf("want the cause %s with advice, got: %s", want.Cause, run.Reason)
		return
	}
	labelled := form.labelsRank && want.Rank == nil && orNone(got.WorldRank) == "0"
	if orNone(got.WorldRank) != orNone(want.Rank) && !labelled {
		t.Errorf("the world rank is %s, want %s: %s", orNone(got.WorldRank), orNone(want.Rank), run.Reason)
	}
	// A live cause names one of the cluster's nodes, whichever host the played log has.
	if run.Imported && want.Node != "" && got.Node != want.Node {
		t.Errorf("the node is %q, want %q", got.Node, want.Node)
	}
}

func (want caseAnswer) compareSeries(t *testing.T, series map[string][]spec.Point) {
	names := slices.Sorted(maps.Keys(series))
	if want.Cause != "" || want.Rows > 0 {
		if len(names) > 0 {
			t.Errorf("a log without training gives the series %v", names)
		}
		return
	}
	for _, name := range want.Also {
		if len(series[name]) == 0 {
			t.Errorf("the series are %v, want %s among them", names, name)
		}
	}
	name := spec.SeriesLoss
	if want.Series != "" {
		name = want.Series
	}
	points := series[name]
	if len(points) == 0 {
		t.Errorf("the series are %v, want %s among them", names, name)
		return
	}
	first, last := points[0], points[len(points)-1]
	if want.Points > 0 && len(points) != want.Points {
		t.Errorf("%s is %v, want %d points", name, points, want.Points)
	}
	wantIfGiven(t, "the first loss", first.Value, want.FirstLoss)
	wantIfGiven(t, "the last loss", last.Value, want.LastLoss)
	wantIfGiven(t, "the last step", last.Step, want.LastStep)
}

func (want caseAnswer) compareRows(t *testing.T, sweeps []spec.Sweep) {
	if len(sweeps) != 1 || len(sweeps[0].Rows) != want.Rows {
		t.Errorf("the sweeps are %+v, want one of %d rows", sweeps, want.Rows)
		return
	}
	halves := sweeps[0].Rows[want.Rows-1].Measurements()
	last := halves[len(halves)-1]
	wantIfGiven(t, "the last algorithm bandwidth", last.AlgBW, want.LastAlgBW)
	wantIfGiven(t, "the last bus bandwidth", last.BusBW, want.LastBusBW)
	if want.LastBusBW == nil && (last.HasBusBW() || sweeps[0].AvgBusBW != nil) {
		t.Errorf("the last bus bandwidth is %v and the mean %s, want none", last.BusBW, orNone(sweeps[0].AvgBusBW))
	}
}

func wantIfGiven[T comparable](t *testing.T, what string, got T, want *T) {
	t.Helper()
	if want != nil && got != *want {
		t.Errorf("%s is %v, want %v", what, got, *want)
	}
}

func orNone[T any](p *T) string {
	if p == nil {
		return "none"
	}
	return fmt.Sprint(*p)
}
