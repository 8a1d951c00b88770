package runlog

import (
	"fmt"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

// BenchmarkPrintedLine reads typical lines, each at rising steps.
func BenchmarkPrintedLine(b *testing.B) {
	for _, c := range []struct{ name, format string }{
		{"short", "step %d loss 2.4135\n"},
		{"usual", "step %d | loss 2.4135 | lr 3.00e-04 | grad_norm 0.871 | 51234 tokens/s\n"},
		{"torchtitan", "[rank0]:[titan] 2026-01-02 03:04:05,101 - root - INFO - step: %d  loss: 11.9021  memory: 31.20GiB(39.41%%)  tps: 5,102  tflops: 280.11  mfu: 28.32%%\n"},
		{"bar", "\r 12%%|█▏        | %d/10000 [05:08<36:31,  4.00it/s]"},
		{"bar with loss", "\rEpoch 0:  12%%|█▏        | %d/10000 [05:08<36:31,  4.00it/s, v_num=0, train_loss=0.512]"},
		{"no values", "node-1:%d:4242 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read\n"},
	} {
		b.Run(c.name, func(b *testing.B) {
			const lines = 1000
			var log strings.Builder
			for step := range lines {
				fmt.Fprintf(&log, c.format, step+1)
			}
			text := []byte(log.String())
			w := watchOf(spec.LaunchPerRank)
			b.ReportAllocs()
			for b.Loop() {
				var reading Reading
				reading.Write(text, w, func(string, wire.Origin, spec.Point) {})
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lines), "ns/line")
		})
	}
}
