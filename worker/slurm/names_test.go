package slurm

import (
	"context"
	"strings"
	"testing"
)

func TestANodeWhoseNameDoesNotResolveGoesByItsAddress(t *testing.T) {
	resolves := func(_ context.Context, name string) bool { return strings.HasPrefix(name, "known") }
	for _, c := range []struct{ nodes, addresses, want string }{
		{"known-1 other", "10.0.0.1 10.0.0.2", "known-1 10.0.0.2"},
		{"known-1 known-2", "127.0.0.1 localhost", "127.0.0.1 127.0.0.2"},
		{"a b", "10.0.0.1 10.0.0.1", "10.0.0.1 b"},
		{"a b", "fd00::1 b.lab", "a b.lab"},
	} {
		if got := strings.Join(Names(t.Context(), strings.Fields(c.nodes), strings.Fields(c.addresses), resolves), " "); got != c.want {
			t.Errorf("%s at %s gives %s, want %s", c.nodes, c.addresses, got, c.want)
		}
	}
}
