package placement

import (
	"fmt"
	"testing"
	"time"
)

// benchmarkPlan plans 10,000 runs of 96 shapes for 2,048 nodes that are nearly full. keys adds to the spec of a shape.
func benchmarkPlan(b *testing.B, c *Cluster, keys func(shape int) string) {
	for i := range c.Nodes {
		run := Running{Run: int64(i + 1), Preemptible: i%64 == 0}
		if i%2 == 0 {
			run.EndsBy = epoch.Add(time.Duration(i) * time.Minute)
		}
		c.hold(run, 7+min(i%100, 1), i+1)
	}
	shapes := make([]Request, 96)
	for i := range shapes {
		shapes[i] = request(0, "", fmt.Sprintf("nodes: %d, ranks_per_node: %d, priority: %d, timeout: %dh%s", 1<<(i%4), 1<<(i/4%4), i/16%2, 1+i/32, keys(i)))
	}
	for i := range 10_000 {
		r := shapes[i%len(shapes)]
		r.Run = int64(10_000 + i)
		r.User = fmt.Sprint("user-", i%20)
		c.Queue = append(c.Queue, r)
	}
	for b.Loop() {
		Plan(*c)
	}
}

func BenchmarkPlanOfSlots(b *testing.B) {
	benchmarkPlan(b, clusterOf(2048), func(int) string { return "" })
}

func BenchmarkPlanOfResources(b *testing.B) {
	benchmarkPlan(b, clusterWithResources(2048), func(shape int) string { return fmt.Sprintf(", cpus: 4, memory: %dG", 1+shape%16) })
}
