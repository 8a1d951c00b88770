package worker

import (
	"context"
	"slices"

	"ringside/wire"
)

// setMarkers takes the files that the server asks this node to look for.
func (w *worker) setMarkers(markers []wire.Marker) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.markers = markers
	w.markersChanged.Raise()
}

// answerMarkers looks for each marker once, until ctx ends.
func (w *worker) answerMarkers(ctx context.Context) {
	var before []wire.Marker
	for {
		select {
		case <-w.markersChanged:
		case <-ctx.Done():
			return
		}
		w.mu.Lock()
		markers := w.markers
		w.mu.Unlock()
		for _, marker := range markers {
			if !slices.Contains(before, marker) {
				w.answerMarker(ctx, marker)
			}
		}
		before = markers
	}
}

func (w *worker) answerMarker(ctx context.Context, marker wire.Marker) {
	seen, err := w.node.Sees(ctx, marker)
	if err != nil {
		w.log.Warn("cannot tell whether this node shares a submitter's folder", "path", marker.Path, "error", err)
		return
	}
	select {
	case w.markersSeen <- map[string]bool{marker.Path: seen}:
	case <-ctx.Done():
	}
}
