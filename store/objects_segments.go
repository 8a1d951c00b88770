package store

import (
	"context"
	"iter"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// A quiet run has an object for every few lines, so reading its log costs round trips and not bytes.
// Two things hide them: segments are fetched many at a time, and small ones stay in memory.
const (
	firstSegmentFetch   = 4
	largestSegmentFetch = 32
	segmentFetchBytes   = 8 << 20

	cachedSegments        = 32 << 10
	maxCachedSegmentBytes = 2 << 10
)

// segmentCache has small segments that were lately written or read. Objects never change, so it is never stale.
type segmentCache = lru.Cache[segmentPlace, []byte]

type segmentPlace struct {
	object string
	offset int64
}

func (s *Store) cacheSegment(seg *segment, data []byte) {
	if len(data) <= maxCachedSegmentBytes {
		// The copy keeps a larger buffer from staying alive.
		s.segmentCache.Add(segmentPlace{seg.Object, seg.ObjectOffset}, append([]byte(nil), data...))
	}
}

// fetchSegment makes a segment inline.
func (s *Store) fetchSegment(ctx context.Context, seg *segment) error {
	if seg.Object == "" {
		return nil
	}
	data, cached := s.segmentCache.Get(segmentPlace{seg.Object, seg.ObjectOffset})
	if !cached {
		var err error
		data, err = s.ReadObject(ctx, seg.Object, seg.ObjectOffset, seg.Size)
		if err != nil {
			return err
		}
		s.cacheSegment(seg, data)
	}
	seg.Data = data
	seg.Object = ""
	return nil
}

// fetched yields rows with their segments made inline. It starts with few at a time, for callers that want little.
func fetched[T any](ctx context.Context, s *Store, rows iter.Seq2[T, error], segmentOf func(*T) *segment) iter.Seq2[T, error] {
	if !s.HasObjects() {
		return rows
	}
	return func(yield func(T, error) bool) {
		for group, err := range fetchGroups(rows, segmentOf) {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			failures := make([]error, len(group))
			var fetches sync.WaitGroup
			for i := range group {
				fetches.Go(func() { failures[i] = s.fetchSegment(ctx, segmentOf(&group[i])) })
			}
			fetches.Wait()
			for i, row := range group {
				if !yield(row, failures[i]) || failures[i] != nil {
					return
				}
			}
		}
	}
}

// fetchGroups yields rows in the groups that are fetched together.
func fetchGroups[T any](rows iter.Seq2[T, error], segmentOf func(*T) *segment) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		var group []T
		var size int64
		limit := firstSegmentFetch
		for row, err := range rows {
			if err != nil {
				yield(nil, err)
				return
			}
			group = append(group, row)
			size += segmentOf(&row).Size
			if len(group) < limit && size < segmentFetchBytes {
				continue
			}
			if !yield(group, nil) {
				return
			}
			group = nil
			size = 0
			limit = min(2*limit, largestSegmentFetch)
		}
		yield(group, nil)
	}
}
