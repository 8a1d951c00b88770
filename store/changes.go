package store

import "slices"

// NoCursor is the cursor of a reader that holds nothing yet.
const NoCursor int64 = -1

// Changes brings a reader that caches the cluster up to date.
type Changes struct {
	// Afresh says that the reader's whole cache is stale. Nodes then has every node, and Runs is empty.
	Afresh bool
	Nodes  []Node
	Runs   []int64 // the ids of those that have changed, or were deleted
	Cursor int64
}

// Changes lists, once each, the nodes and runs that have a frame in the cluster's stream after a cursor.
func (r Reader) Changes(after int64) (Changes, error) {
	if after == NoCursor {
		return r.afresh()
	}
	frames, err := all[frame](r.db.Select("seq, run_id, node").Where("stream = ? AND seq > ?", ClusterStream, after).Order("seq"))
	if err != nil {
		return Changes{}, err
	}
	if len(frames) > 0 && frames[0].Seq != after+1 { // those between have been tidied away
		return r.afresh()
	}
	var runs []int64
	var names []string
	for _, f := range frames {
		if f.RunID != 0 {
			runs = append(runs, f.RunID)
		} else if f.Node != "" {
			names = append(names, f.Node)
		}
	}
	slices.Sort(runs)
	slices.Sort(names)
	names = slices.Compact(names)
	nodes, err := r.NodesNamed(names)
	if err != nil {
		return Changes{}, err
	}
	if len(nodes) < len(names) { // one was removed
		return r.afresh()
	}
	return Changes{Nodes: nodes, Runs: slices.Compact(runs), Cursor: after + int64(len(frames))}, nil
}

func (r Reader) afresh() (Changes, error) {
	cursor, err := r.Cursor(ClusterStream)
	if err != nil {
		return Changes{}, err
	}
	nodes, err := r.Nodes()
	return Changes{Afresh: true, Nodes: nodes, Cursor: cursor}, err
}
