package nodes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

func TestNodesThatAreLostTogetherMakeOneEventForEachWhomTheyConcern(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		r := newRegistry(t, location, "sound")
		r.store.KeepEvents(store.Audience{ServerEvents: []string{spec.EventNodeLost}, Users: true})
		write := func(apply func(tx *store.Tx)) {
			must(0, r.store.Write(t.Context(), func(tx *store.Tx) error {
				apply(tx)
				return nil
			}))
		}
		write(func(tx *store.Tx) {
			must(0, tx.SaveServer(store.Server{ID: "server", Leads: true}))
			for i := range 60 {
				must(0, tx.SaveNode(&store.Node{Name: fmt.Sprintf("n%02d", i), Device: spec.DeviceCPU, Slots: 2, LastSeen: tx.Now.Add(-time.Minute)}))
			}
			startRun(tx, "ada", "n59", 0)
			startRun(tx, "bob", "n59", 1)
			startRun(tx, "bob", "n01", 0)
			startRun(tx, "eve", "sound", 0)
		})
		for range 2 {
			must(0, r.LoseAbsentNodes(t.Context(), r.store.Now()))
		}

		got := map[string]spec.Event{}
		write(func(tx *store.Tx) {
			for _, backlog := range must(tx.Backlogs()) {
				got[fmt.Sprint(backlog.Receiver, backlog.Events)] = must(tx.NextEvent(backlog.Receiver, tx.Now)).Body
			}
		})
		if len(got) != 3 {
			t.Fatalf("got %v, want one event each for the server, ada and bob", got)
		}
		wantText := func(event spec.Event, start, end string) {
			t.Helper()
			if !strings.HasPrefix(event.Text, start) || !strings.HasSuffix(event.Text, end) {
				t.Errorf("got %q, want %q … %q", event.Text, start, end)
			}
		}
		wantText(got["1"], "60 nodes are lost (n00, n01, n02, n03, n04, n05, n06, n07 and 52 more); n00: no word", "runs 1, 2, 3 were there")
		wantText(got["ada1"], "n59 is lost: no word from its worker for 1m", "run 1 was there")
		if runs := got["ada1"].Node.Runs; len(runs) != 1 || runs[0].Run != "1" {
			t.Errorf("ada is told of the runs %v, want only her own", runs)
		}
		if nodes := got["bob1"].Nodes; !slices.Equal(nodes, []string{"n01", "n59"}) {
			t.Errorf("bob is told of %v, want n01 and n59", nodes)
		}
	})
}

// startRun also gives its user a webhook.
func startRun(tx *store.Tx, user, node string, slot int) {
	must(0, tx.SaveWebhook(&store.Webhook{UserName: user, Sealed: []byte("x"), Events: []string{spec.EventNodeLost}}))
	doc := must(spec.Parse([]byte("{kind: command, command: [true]}")))
	run := &store.Run{Kind: doc.Spec.Kind, UserName: user, State: spec.Queued, Spec: doc.Spec}
	must(0, tx.AddRun(run))
	must(0, lifecycle.Start(tx, run, lifecycle.Placement{
		Device: spec.DeviceCPU, Nodes: []*store.Node{must(tx.Node(node))}, Allocations: []placement.Allocation{{Node: node, Slots: []int{slot}}},
	}))
}
