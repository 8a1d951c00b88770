// Package roster lists the nodes from memory, since reading and decoding thousands of them takes too long for each request.
package roster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"ringside/spec"
	"ringside/store"
)

// Roster is every node, kept current from the cluster's stream. The zero value is ready.
type Roster struct {
	mu     sync.Mutex
	cursor int64
	nodes  []spec.Node // by name; nil until they are read
}

// List returns every node by name, and the cursor as of which it is. The nodes' maps and lists are shared.
func (ro *Roster) List(ctx context.Context, s *store.Store) (nodes []spec.Node, cursor int64, err error) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	if err := s.View(ctx, ro.refresh); err != nil {
		ro.nodes = nil
		return nil, 0, err
	}
	return slices.Clone(ro.nodes), ro.cursor, nil
}

func (ro *Roster) refresh(r store.Reader) error {
	if ro.nodes == nil {
		return ro.load(r)
	}
	changes, err := r.Changes(ro.cursor)
	if errors.Is(err, store.ErrCursor) {
		return ro.load(r)
	} else if err != nil {
		return err
	}
	changed, err := r.NodesNamed(changes.Nodes)
	if err != nil {
		return err
	} else if len(changed) < len(changes.Nodes) { // one was removed
		return ro.load(r)
	}
	ro.cursor = changes.Cursor
	ro.take(changed)
	// Heartbeats make no frames.
	seen, err := r.LastSeen()
	for i := range ro.nodes {
		ro.nodes[i].LastSeen = seen[ro.nodes[i].Name].Time()
	}
	return err
}

func (ro *Roster) load(r store.Reader) (err error) {
	if ro.cursor, err = r.Cursor(store.ClusterStream); err != nil {
		return err
	}
	nodes, err := r.Nodes("", -1)
	ro.nodes = []spec.Node{}
	ro.take(nodes)
	return err
}

func (ro *Roster) take(nodes []store.Node) {
	for i := range nodes {
		place, known := slices.BinarySearchFunc(ro.nodes, nodes[i].Name, func(n spec.Node, name string) int { return strings.Compare(n.Name, name) })
		if !known {
			ro.nodes = slices.Insert(ro.nodes, place, spec.Node{})
		}
		ro.nodes[place] = nodes[i].Describe()
	}
}
