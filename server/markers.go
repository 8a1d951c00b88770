package server

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const (
	// mostAsked bounds the nodes that look for one marker.
	mostAsked = 64
	// markerPatience is how long they have to answer.
	markerPatience = 5 * time.Second
)

// findMarker asks nodes, busy or not, whether they see a file. Its folder is shared if some do, and none says that it does not.
func (s *Server) findMarker(ctx context.Context, user, path string, nodes []spec.Node) (shared bool, evidence string, err error) {
	asked, err := store.Get(ctx, s.Store, func(r store.Reader) ([]string, error) { return nodesToAsk(r, nodes) })
	if err != nil {
		return false, "", err
	}
	if len(asked) == 0 {
		return false, "no node that the job may use is connected", nil
	}
	answered, stop := s.Store.Watch(store.MarkerTopic)
	defer stop()
	if err := s.Store.Write(ctx, func(tx *store.Tx) error { return tx.AskForMarker(asked, user, path) }); err != nil {
		return false, "", err
	}
	defer func() {
		err = errors.Join(err, s.Store.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error { return tx.DeleteMarkers(path) }))
	}()
	timeout := time.After(markerPatience)
	late := false
	for {
		select {
		case <-answered:
		case <-timeout:
			late = true
		case <-ctx.Done():
			return false, "", ctx.Err()
		}
		markers, err := store.Get(ctx, s.Store, func(r store.Reader) ([]store.Marker, error) { return r.Markers(path) })
		if err != nil {
			return false, "", err
		}
		seeing, blind := tally(markers)
		switch {
		case blind != "":
			return false, blind + " does not see a file that was just made there", nil
		case seeing < len(asked) && !late:
			// The other nodes may yet answer.
		case seeing == 0:
			return false, fmt.Sprintf("no node said within %v whether it sees that folder", markerPatience), nil
		default:
			return true, fmt.Sprintf("%d of the %s asked saw a file that was just made there", seeing, spec.Count(len(asked), "node")), nil
		}
	}
}

// nodesToAsk draws from the connected ones. It leaves out those whose workers are too old to answer, or to run the job.
func nodesToAsk(r store.Reader, nodes []spec.Node) (asked []string, err error) {
	var names []string
	for _, node := range nodes {
		if node.Connected {
			names = append(names, node.Name)
		}
	}
	rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for batch := range slices.Chunk(names, mostAsked) {
		drawn, err := r.NodesNamed(batch)
		if err != nil {
			return nil, err
		}
		for _, node := range drawn {
			if node.Revision >= wire.RevisionSlurm {
				asked = append(asked, node.Name)
			}
		}
		if len(asked) >= mostAsked {
			return asked[:mostAsked], nil
		}
	}
	return asked, nil
}

// tally counts the nodes that see a marker, and names one that does not.
func tally(markers []store.Marker) (seeing int, blind string) {
	for _, marker := range markers {
		switch {
		case marker.Seen == nil:
		case *marker.Seen:
			seeing++
		default:
			blind = marker.Node
		}
	}
	return seeing, blind
}
