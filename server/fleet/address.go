package fleet

import (
	"maps"
	"net"
	"net/netip"
	"slices"
)

// A worker on the server's own machine often connects by loopback, and so offers an address
// that means nothing to other nodes. Once one of those has joined, the worker is known by
// the address at which that one reached the server.

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

// reachedAt is the server's own address on a link.
func (l *link) reachedAt() string {
	host, _, _ := net.SplitHostPort(l.conn.LocalAddr().String())
	return host
}

// Address is where workers on other machines reach this one. It is empty until one has.
func (f *Fleet) Address() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.address
}

// local reports whether a link's worker is on this machine, and known by an address that holds only here.
func (l *link) local() bool { return isLoopback(l.reachedAt()) && isLoopback(l.hello.Address) }

// learnAddress notes where the first worker from outside reached the server. It returns once
// the local workers are hung up, so that no run pairs one's old address with the newcomer.
func (f *Fleet) learnAddress(l *link) {
	var stale []*link
	f.mu.Lock()
	if address := l.reachedAt(); f.address == "" && !isLoopback(address) {
		f.address = address
		stale = slices.DeleteFunc(slices.Collect(maps.Values(f.links)), func(other *link) bool { return !other.local() })
	}
	f.mu.Unlock()
	for _, other := range stale {
		f.log.Info("other machines have joined, so a worker on this one rejoins under an address that they can reach", "node", other.hello.Name, "address", l.reachedAt())
		_ = other.conn.Close()
		<-other.done
	}
}
