package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"

	"ringside/rank/collective"
)

// endpoint is the address that a member publishes at the rendezvous.
type endpoint struct {
	Node   string `json:"node"`
	TCP    string `json:"tcp"`
	Local  string `json:"local,omitempty"` // a Unix socket; empty where there is no shared memory
	Secret []byte `json:"secret"`          // a dialler must present it
}

// mesh is a member's links to the others. Of each pair, the earlier member dials.
type mesh struct {
	group     collective.Group
	endpoints []endpoint
	links     []link
	// arrivals has one channel for each lane of each earlier member. The listeners fill them.
	arrivals [][lanes]chan arrival

	stopListening context.CancelFunc
	listening     sync.WaitGroup
}

type arrival struct {
	link link
	err  error
}

func joinMesh(ctx context.Context, rv collective.Rendezvous, group collective.Group, node, address string) (*mesh, error) {
	own := endpoint{Node: node, Secret: make([]byte, secretBytes)}
	rand.Read(own.Secret)

	address = cmp.Or(address, "127.0.0.1")
	remote, err := listenTCP(address)
	if err != nil {
		return nil, fmt.Errorf("listen for other nodes: %w", err)
	}
	own.TCP = net.JoinHostPort(address, strconv.Itoa(remote.Addr().(*net.TCPAddr).Port))
	listeners := []net.Listener{remote}
	switch local, err := listenLocal(); {
	case err == nil:
		own.Local = local.Addr().String()
		listeners = append(listeners, local)
	case !errors.Is(err, errors.ErrUnsupported):
		remote.Close()
		return nil, fmt.Errorf("listen for this node's ranks: %w", err)
	}

	m := &mesh{group: group, links: make([]link, len(group.Members)), arrivals: make([][lanes]chan arrival, group.Rank)}
	for i := range m.arrivals {
		for lane := range lanes {
			m.arrivals[i][lane] = make(chan arrival, 1)
		}
	}
	// The listeners run until close, even if Join's context ends.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.stopListening = stop
	for _, l := range listeners {
		m.listening.Go(func() { m.serve(serving, l, own.Secret) })
	}
	m.endpoints, err = exchangeEndpoints(ctx, rv, group, own)
	if err != nil {
		return nil, errors.Join(err, m.close())
	}
	return m, nil
}

// listenTCP listens only on address if it can. It falls back to all interfaces for a host
// name, which may resolve differently on other nodes, and for an IP behind NAT.
func listenTCP(address string) (net.Listener, error) {
	if net.ParseIP(address) != nil || address == "localhost" {
		if l, err := net.Listen("tcp", net.JoinHostPort(address, "0")); err == nil {
			return l, nil
		}
	}
	return net.Listen("tcp", ":0")
}

func exchangeEndpoints(ctx context.Context, rv collective.Rendezvous, group collective.Group, own endpoint) ([]endpoint, error) {
	encoded, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	all, err := collective.MeetAll(ctx, rv, group, encoded)
	if err != nil {
		return nil, err
	}
	endpoints := make([]endpoint, len(all))
	for i := range endpoints {
		if err := json.Unmarshal(all[i], &endpoints[i]); err != nil {
			return nil, fmt.Errorf("read the address of rank %d: %w", group.Members[i], err)
		}
	}
	return endpoints, nil
}

func (m *mesh) sharesMemory(peer int) bool {
	return m.endpoints[peer].Node == m.endpoints[m.group.Rank].Node && m.endpoints[peer].Local != ""
}

// connect makes the link to a peer, or waits for the peer to make it.
func (m *mesh) connect(ctx context.Context, peer int) error {
	ctx, cancel := context.WithTimeout(ctx, m.group.Timeout)
	defer cancel()
	open := m.await
	if peer > m.group.Rank {
		open = m.dial
	}
	first, err := open(ctx, peer, 0)
	if err != nil || m.sharesMemory(peer) {
		m.links[peer] = first
		return err
	}
	second, err := open(ctx, peer, 1)
	if err != nil {
		return errors.Join(err, first.close())
	}
	m.links[peer] = joinLanes(first.(*tcpLink), second.(*tcpLink), peer > m.group.Rank)
	return nil
}

func (m *mesh) await(ctx context.Context, peer, lane int) (link, error) {
	select {
	case a := <-m.arrivals[peer][lane]:
		return a.link, a.err
	case <-ctx.Done():
		return nil, errSilent
	}
}

// close ends every link, which the peers see at once. It may be called again.
func (m *mesh) close() error {
	m.stopListening()
	m.listening.Wait()
	var err error
	for _, member := range m.arrivals {
		for _, waiting := range member {
			if len(waiting) == 0 {
				continue
			}
			if a := <-waiting; a.link != nil {
				err = errors.Join(err, a.link.close())
			}
		}
	}
	for _, l := range m.links {
		if l != nil {
			err = errors.Join(err, l.close())
		}
	}
	clear(m.links)
	return err
}
