package slurm

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	lookUpTime    = 3 * time.Second
	lookUpsAtOnce = 32
)

// Names chooses what a node list calls each node. Scripts make MASTER_ADDR of those names, so a node whose own name
// does not resolve goes by its address. Nodes on loopback each get an address of their own there, and are not looked up.
func Names(ctx context.Context, nodes, addresses []string, resolves func(context.Context, string) bool) []string {
	ctx, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	usable := make([]bool, len(nodes))
	var lookUps errgroup.Group
	lookUps.SetLimit(lookUpsAtOnce)
	for place, node := range nodes {
		lookUps.Go(func() error {
			usable[place] = node == addresses[place] || !isLoopback(addresses[place]) && resolves(ctx, node)
			return nil
		})
	}
	_ = lookUps.Wait() // none returns an error

	names := slices.Clone(nodes)
	taken := map[string]bool{}
	for _, node := range nodes {
		taken[node] = true
	}
	spare := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	for place, address := range addresses {
		if usable[place] {
			continue
		}
		if isLoopback(address) {
			for taken[spare.String()] {
				spare = spare.Next()
			}
			address = spare.String()
		}
		// A node list cannot hold an IPv6 address, nor one name twice.
		if parsed, _ := netip.ParseAddr(address); !parsed.Is6() && !taken[address] {
			names[place] = address
			taken[address] = true
		}
	}
	return names
}

func isLoopback(address string) bool {
	parsed, _ := netip.ParseAddr(address) // A host's name is no address.
	return parsed.IsLoopback() || address == "localhost"
}
