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
func (c *NodeCache) List(ctx context.Context, s *store.Store) (nodes []spec.Node, cursor int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := s.View(ctx, c.refresh); err != nil {
		c.nodes = nil
		return nil, 0, err
	}
	return slices.Clone(c.nodes), c.cursor, nil
}

func (c *NodeCache) refresh(r store.Reader) error {
	if c.nodes == nil {
		c.cursor = store.NoCursor
	}
	changes, err := r.Changes(c.cursor)
	if err != nil {
		return err
	}
	c.cursor = changes.Cursor
	if changes.Afresh {
		c.nodes = []spec.Node{}
	}
	for _, node := range changes.Nodes {
		place, known := slices.BinarySearchFunc(c.nodes, node.Name, func(n spec.Node, name string) int { return strings.Compare(n.Name, name) })
		if !known {
			c.nodes = slices.Insert(c.nodes, place, spec.Node{})
		}
		c.nodes[place] = node.Describe()
	}
	// Heartbeats make no frames.
	seen, err := r.LastSeen()
	if err != nil {
		return err
	}
	for i := range c.nodes {
		c.nodes[i].LastSeen = seen[c.nodes[i].Name].Time()
	}
	return nil
}
