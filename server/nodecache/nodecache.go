// Package nodecache lists the nodes from memory, since reading and decoding thousands of them takes too long for each request.
package nodecache

import (
	"context"
	"slices"
	"strings"
	"sync"

	"ringside/spec"
	"ringside/store"
)

// NodeCache is every node, kept current from the cluster's stream. The zero value is ready.
type NodeCache struct {
	mu     sync.Mutex
	cursor int64
	nodes  []spec.Node // by name; nil until they are read
}

// List returns every node by name, and the cursor as of which it is. The nodes' maps and lists are shared.
func (ro *NodeCache) List(ctx context.Context, s *store.Store) (nodes []spec.Node, cursor int64, err error) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	if err := s.View(ctx, ro.refresh); err != nil {
		ro.nodes = nil
		return nil, 0, err
	}
	return slices.Clone(ro.nodes), ro.cursor, nil
}

func (ro *NodeCache) refresh(r store.Reader) error {
	if ro.nodes == nil {
		ro.cursor = store.NoCursor
	}
	changes, err := r.Changes(ro.cursor)
	if err != nil {
		return err
	}
	if ro.cursor = changes.Cursor; changes.Afresh {
		ro.nodes = []spec.Node{}
	}
	for _, node := range changes.Nodes {
		place, known := slices.BinarySearchFunc(ro.nodes, node.Name, func(n spec.Node, name string) int { return strings.Compare(n.Name, name) })
		if !known {
			ro.nodes = slices.Insert(ro.nodes, place, spec.Node{})
		}
		ro.nodes[place] = node.Describe()
	}
	// Heartbeats make no frames.
	seen, err := r.LastSeen()
	for i := range ro.nodes {
		ro.nodes[i].LastSeen = seen[ro.nodes[i].Name].Time()
	}
	return err
}
