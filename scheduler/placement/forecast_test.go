package placement

import (
	"fmt"
	"testing"
	"time"
)

func TestAForecastFollowsPreemptionAndNamesNoTimeThatTheVictimMayTake(t *testing.T) {
	c := clusterOf(1)
	c.hold(Running{Run: 1, Priority: 1, Preemptible: true, Grace: time.Minute}, 8, 1)
	c.Queue = []Request{request(2, "ada", "timeout: 1h"), request(3, "ada", "ranks_per_node: 8, priority: 2, timeout: 1h")}
	got := Forecast(*c, nil)
	if len(got) != 2 || got[0] != (Turn{Run: 3, Start: epoch.Add(time.Minute)}) || got[1] != (Turn{Run: 2}) {
		t.Errorf("got %v, want run 3 after the grace and then run 2 at no known time", got)
	}
	if len(c.Nodes[0].Free) != 0 || c.Running[0].Stopping || len(c.Queue) != 2 {
		t.Errorf("the snapshot has changed to %+v", c)
	}
}

// BenchmarkForecast orders 10,000 runs of 50 users on 2,048 full nodes.
func BenchmarkForecast(b *testing.B) {
	c := clusterOf(2048)
	c.MaxPlaced = 64
	c.Recent.HalfLife = 24 * time.Hour
	for i := range c.Nodes {
		c.hold(Running{Run: int64(i + 1), User: fmt.Sprint(i % 50), Since: epoch, EndsBy: epoch.Add(time.Duration(i+1) * time.Minute)}, 8, i+1)
	}
	for i := range 10_000 {
		c.Queue = append(c.Queue, request(int64(10_000+i), fmt.Sprint(i%50), fmt.Sprintf("nodes: %d, ranks_per_node: 8, timeout: 1h", 1+i%4)))
	}
	for b.Loop() {
		if turns := Forecast(*c, nil); len(turns) != len(c.Queue) {
			b.Fatalf("got %d turns", len(turns))
		}
	}
}
