package host

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"ringside/rank/collective"
	"ringside/rank/collective/collectivetest"
	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/spec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient is a timeout that no healthy test reaches.
const patient = spec.Duration(time.Minute)

// member is a rank of a test.
type member struct {
	collective.Communicator
	joined map[string]*communicator // by group name
}

// recorder keeps the communicators that a world is made of.
type recorder struct {
	*Transport
	joined map[string]*communicator
}

func (r recorder) Join(ctx context.Context, group collective.Group) (collective.Communicator, error) {
	c, err := r.Transport.Join(ctx, group)
	if err == nil {
		r.joined[group.Name] = c.(*communicator)
	}
	return c, err
}

// joinWorld has a rank for each letter of nodes, on the node of that name. With a
// comm.Timeout it also links the ring, and only then applies that timeout, which
// a busy machine could miss.
func joinWorld(t testing.TB, nodes string, comm spec.Comm) []member {
	t.Helper()
	var rv collectivetest.Rendezvous
	members := make([]member, len(nodes))
	timeout := time.Duration(comm.Timeout)
	comm.Count = max(comm.Count, 1)
	comm.Timeout = patient
	mustAll(t, len(nodes), func(rank int) (err error) {
		m, memory := &members[rank], cpu.New()
		t.Cleanup(func() { memory.Close() })
		m.joined = map[string]*communicator{}
		transport := recorder{New(&rv, nodes[rank:rank+1], "127.0.0.1"), m.joined}
		m.Communicator, err = collective.JoinWorld(t.Context(), transport, memory, rank, len(nodes), comm)
		if err == nil {
			t.Cleanup(func() { m.Close() })
		}
		return err
	})
	if timeout > 0 {
		mustAll(t, len(nodes), func(rank int) error { return members[rank].do(t, sum(1<<16)) })
	}
	if timeout > 0 && timeout < time.Duration(patient) {
		for _, m := range members {
			for _, c := range m.joined {
				c.stopListening()
				c.listening.Wait()
				c.group.Timeout = timeout
			}
		}
	}
	return members
}

func mustAll(t testing.TB, n int, work func(rank int) error) {
	t.Helper()
	if err := errors.Join(collectivetest.Each(n, work)...); err != nil {
		t.Fatal(err)
	}
}

func (m member) do(t testing.TB, calls ...collective.Call) error {
	return collective.Perform(t.Context(), m, calls...)
}

// sum is an all-reduce of count zeros, in place.
func sum(count int) collective.Call {
	b := device.HostBuffer(aligned(4 * count))
	return collective.Call{Kind: collective.AllReduce, Send: b, Recv: b, Count: count, Type: device.Float32}
}
