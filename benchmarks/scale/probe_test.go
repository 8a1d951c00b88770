package scale

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"ringside/internal/cputime"
	"ringside/internal/testcluster"
	"ringside/verdict/hang"
	"ringside/verdict/nonfinite"
	"ringside/verdict/pace"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const summaryEverySeconds = 2

// probeLine is what a rank's probe appends in a second: its own series for each step, and on rank 0 the run's.
func probeLine(rank, firstStep int) []byte {
	random := rand.New(rand.NewPCG(uint64(rank), uint64(firstStep)+1<<32))
	column := func(value func(step int) any) string {
		values := make([]string, stepsPerSecond)
		for i := range values {
			values[i] = fmt.Sprint(value(firstStep + i))
		}
		return "[" + strings.Join(values, ",") + "]"
	}
	// The probe keeps three digits of a time.
	around := func(typical float64) string {
		return column(func(int) any { return fmt.Sprintf("%.3g", typical*(0.9+random.Float64()/5)) })
	}
	always := func(value any) string { return column(func(int) any { return value }) }
	line := fmt.Appendf(nil, `{"world_rank":%d,"steps":%s,"own":{"step_time":%s,"comm_wait":%s,"data_wait":%s,"comm_bytes":%s}`,
		rank, column(func(step int) any { return step }), around(0.25), around(0.04), around(0.002), always(1_342_177_280))
	if rank == 0 {
		line = fmt.Appendf(line, `,"run":{"grad_norm":%s,"nonfinite_grads":%s,"lr":%s}`, around(1), always(0), always(0.0003))
	}
	return append(line, "}\n"...)
}

// nodeSummary is that of a healthy node whose ranks have trained long enough to fill every window. No two ranks have the same times.
// The job has a tensor-parallel group on each node, and a data-parallel group for each local rank.
func nodeSummary(firstRank, worldSize, step int) wire.NodeSummary {
	var summary wire.NodeSummary
	for rank := firstRank; rank < firstRank+gpusPerNode; rank++ {
		random := rand.New(rand.NewPCG(uint64(rank), uint64(step)+2<<32))
		around := func(typical float32) float32 { return typical * (0.98 + random.Float32()/25) }
		work := func(steps int) *wire.Spread {
			return &wire.Spread{Steps: steps, Low: around(0.19), Median: around(0.21), High: around(0.23)}
		}
		position := func(group, size, perStep int) wire.GroupPosition {
			calls := int64((1000+step)*perStep + random.IntN(perStep))
			name := fmt.Sprintf("%016x", rand.New(rand.NewPCG(uint64(group), 0)).Uint64())
			return wire.GroupPosition{Group: name, Size: size, Issued: calls, Completed: calls - 1}
		}
		summary.Ranks = append(summary.Ranks, wire.RankReport{
			WorldRank: rank, WorldSize: worldSize, Process: new(rank), Step: int64(step), CheckedStep: int64(step - 1),
			StillSeconds: random.Float32(), Waiting: random.IntN(6) == 0,
			Groups: []wire.GroupPosition{
				position(0, worldSize, 1),
				position(1+rank%gpusPerNode, worldSize/gpusPerNode, 20),
				position(1+gpusPerNode+firstRank, gpusPerNode, 128),
			},
			Pace: &wire.Pace{Steps: 20, StepTime: around(0.25), CommWait: around(0.04), DataWait: around(0.002), Between: around(0.001),
				RunDelay: around(0.0001), DataPercent: 1, Short: work(20), Medium: work(80), Long: work(400)},
		})
	}
	return summary
}

// BenchmarkJudging is the processor time of the leader's look at 16,384 healthy ranks, from their packed summaries to the verdicts.
func BenchmarkJudging(b *testing.B) {
	const worldSize = 16384
	packed := make([][]byte, worldSize/gpusPerNode)
	for place := range packed {
		packed[place] = testcluster.Must(wire.Pack(nodeSummary(place*gpusPerNode, worldSize, 100)))(b)
	}
	took := cputime.Of(func() {
		nodes := make([]ranks.Node, len(packed))
		for place := range nodes {
			nodes[place].Name = fmt.Sprint("node-", place)
			testcluster.Must(0, wire.Unpack(packed[place], &nodes[place].Summary))(b)
		}
		snapshot := ranks.Join(nodes)
		if hang.Judge(snapshot, hang.Patience(snapshot)) != nil || pace.Judge(snapshot) != nil || nonfinite.Judge(snapshot) != nil {
			b.Error("the healthy job has a verdict")
		}
	})
	b.ReportMetric(took.Seconds()*1000, "ms-judged")
	b.ReportMetric(float64(len(packed[0])), "B/summary")
}
