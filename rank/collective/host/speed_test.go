package host

import (
	"testing"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/spec"
)

// With two ranks, the MB/s shown is bus bandwidth.
func BenchmarkAllReduce(b *testing.B) {
	for _, layout := range []struct{ name, nodes string }{{"shm", "aa"}, {"tcp", "ab"}, {"shm8", "aaaaaaaa"}} {
		for _, size := range []spec.Size{8, 8 << 10, 1 << 20, 64 << 20} {
			b.Run(layout.name+"/"+size.String(), func(b *testing.B) {
				members := joinWorld(b, layout.nodes, spec.Comm{})
				dev := cpu.New()
				defer dev.Close()
				buffer := func() device.Buffer {
					buffer, err := dev.Alloc(int(size))
					if err != nil {
						b.Fatal(err)
					}
					dev.Zero(buffer)
					return buffer
				}
				calls := make([][]collective.Call, len(members))
				for rank := range calls {
					calls[rank] = []collective.Call{{Kind: collective.AllReduce, Type: device.Float32, Count: int(size / 4), Send: buffer(), Recv: buffer()}}
				}
				loop := func(n int) {
					mustAll(b, len(members), func(rank int) error {
						m, ctx := members[rank], b.Context()
						for range n {
							if err := m.Start(ctx, calls[rank]...); err != nil {
								return err
							}
						}
						return nil
					})
				}
				loop(1)
				b.SetBytes(int64(size))
				b.ReportAllocs()
				b.ResetTimer()
				loop(b.N)
			})
		}
	}
}
