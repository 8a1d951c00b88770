package scheduler

import (
	"fmt"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
)

// findingsOfN1After runs a diagnosis that gives the faulty nodes a verdict. The findings have to outlast a reconnection.
func (c suspectsCluster) findingsOfN1After(keys string, verdict spec.Verdict, faulty ...string) []spec.Finding {
	doc := must(spec.Parse(fmt.Appendf(nil, "{kind: diagnose, %s}", keys)))
	id := must(store.ParseRunID(must(c.Submit(c.Context(), "ada", doc, "")).ID))
	must(c.cycle(c.Context()))
	c.answerRun(id, verdict, faulty...)
	c.join("n1", 1)
	return c.node("n1").Describe().Findings
}

func TestWhatADiagnosisFoundStandsUntilOneAsThoroughPasses(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		c := newSuspectsClusterOn(t, location, 3, 1)
		for _, step := range []struct {
			keys     string
			slow     []string
			findings int
		}{
			{"nodes: 3, diagnose: {soak: 1m}", []string{"n1"}, 1},
			{"nodes: 1, hosts: [n1], diagnose: {soak: 1m}", nil, 1},
			{"nodes: 3", nil, 1},
			{"nodes: 3, diagnose: {soak: 2m}", []string{"n2"}, 0},
		} {
			if got := c.findingsOfN1After(step.keys, spec.VerdictSlow, step.slow...); len(got) != step.findings {
				t.Fatalf("after {%s} n1 has the findings %+v, want %d", step.keys, got, step.findings)
			}
		}
		c.wantDrained()
	})
}

func TestAFireDrillSaysSoAndHidesNoRealFinding(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 1, 1)
	const drill = "nodes: 1, diagnose: {inject_wrong: 0}"
	for _, step := range []struct {
		keys    string
		isDrill bool
	}{{drill, true}, {"nodes: 1", false}, {drill, false}} {
		got := c.findingsOfN1After(step.keys, spec.VerdictWrong, "n1")
		if len(got) != 1 || strings.HasSuffix(got[0].Detail, "in a fire drill") != step.isDrill {
			t.Fatalf("after {%s} n1 has the findings %+v, want one, and a drill's: %t", step.keys, got, step.isDrill)
		}
	}
}
