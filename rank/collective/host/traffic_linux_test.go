package host

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
)

// received is the bytes that have come over a link. For TCP it is the kernel's count.
func received(t *testing.T, l link) uint64 {
	tcp, ok := l.(*tcpLink)
	if !ok {
		return l.(*shmLink).read * chunkBytes
	}
	var bytes uint64
	for _, fd := range []int{tcp.longOut, tcp.longIn} {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			t.Fatal(err)
		}
		bytes += info.Bytes_received
	}
	return bytes
}

func TestWithHierarchyOnlyLeadersTalkAcrossGroupsAndEveryCopyCarriesTraffic(t *testing.T) {
	const copies, groupSize, count = 3, 3, 3 << 16
	for _, nodes := range []string{"aaabbbccc", "abcdefghi"} {
		for _, hierarchical := range []bool{true, false} {
			members := joinWorld(t, nodes, spec.Comm{Count: copies, Hierarchical: hierarchical, GroupSize: groupSize})
			mustAll(t, len(nodes), func(rank int) error {
				mean := sum(count)
				mean.Type = device.Int32
				mean.Op = collective.Avg
				return members[rank].do(t, sum(count), mean, sum(count))
			})

			carried, followersAcross := map[string]uint64{}, uint64(0)
			for rank, m := range members {
				for name, c := range m.joined {
					for i, l := range c.links {
						if l == nil {
							continue
						}
						peer, bytes := c.group.Members[i], received(t, l)
						carried[name] += bytes
						if rank/groupSize != peer/groupSize && (rank%groupSize != 0 || peer%groupSize != 0) {
							followersAcross += bytes
						}
					}
				}
			}
			if (followersAcross == 0) != hierarchical {
				t.Errorf("%s, hierarchical %v: %d bytes crossed groups other than between leaders", nodes, hierarchical, followersAcross)
			}
			names := "world"
			if hierarchical {
				names = "group-0 group-1 group-2 leaders"
			}
			for name := range strings.FieldsSeq(names) {
				for i := range copies {
					// An all-reduce among n ranks moves its size 2(n-1) times, and n is at least 3.
					if bytes := carried[fmt.Sprint(name, ".", i)]; bytes < 4*4*count {
						t.Errorf("%s: copy %d of %s carried %d bytes", nodes, i, name, bytes)
					}
				}
			}
		}
	}
}
