package nodes

import (
	"slices"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func describe(t *testing.T, r *Registry, name string) spec.Node {
	return must(store.Get(t.Context(), r.store, func(reader store.Reader) (*store.Node, error) { return reader.Node(name) })).Describe()
}

func TestNoReasonForADrainIsLost(t *testing.T) {
	t.Parallel()
	r := newRegistry(t, testdb.SQLite(t), "a")
	must(r.Drain(t.Context(), "a", "ada", "a cable"))
	must(r.Drain(t.Context(), "a", "bob", " "))
	must(r.Drain(t.Context(), "a", "ada", "a cable"))
	must(r.Drain(t.Context(), "a", "bob", "a fan"))
	must(r.Resume(t.Context(), "a", "eve"))

	history := must(store.Get(t.Context(), r.store, func(reader store.Reader) (spec.NodeHistory, error) { return reader.NodeHistory("a", 10) }))
	var got []string
	for _, event := range slices.Backward(history.Events) {
		got = append(got, event.Text)
	}
	want := []string{"a cable, drained by ada", "a fan, drained by bob (in place of: a cable, drained by ada)", "resumed by eve"}
	if !slices.Equal(got, want) {
		t.Errorf("the history is %q, want %q", got, want)
	}
}

func TestAResumeSettlesEarlierEventsButNoConditionAndNoLaterEvent(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		r := newRegistry(t, location)
		rejoinWith := func(health ...spec.Finding) (codes []string) {
			must(0, r.Register(t.Context(), wire.Hello{Name: "a", Device: spec.DeviceCPU, Slots: 1, Condition: wire.Condition{Health: health}}))
			for _, finding := range describe(t, r, "a").Findings {
				codes = append(codes, finding.Code)
			}
			return codes
		}
		port := spec.Finding{Code: spec.FindingPortDown}
		xid := spec.Finding{Code: "xid-79", At: new(time.Unix(1, 0))}
		rejoinWith(port, xid)
		if !describe(t, r, "a").DrainDue {
			t.Error("the only node's drain is not due")
		}

		if must(r.Resume(t.Context(), "a", "ada")).DrainDue {
			t.Error("the drain is still due after the resume")
		}
		if got, want := rejoinWith(port, xid), []string{port.Code}; !slices.Equal(got, want) {
			t.Errorf("after the resume the findings are %v, want %v", got, want)
		}
		xid.At = new(time.Unix(2, 0))
		if got, want := rejoinWith(port, xid), []string{port.Code, xid.Code}; !slices.Equal(got, want) {
			t.Errorf("after another Xid the findings are %v, want %v", got, want)
		}
	})
}
