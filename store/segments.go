package store

import (
	"context"
	"encoding/json"
	"fmt"

	"gorm.io/gorm"

	"ringside/wire"
)

type segmentKind int

const (
	logSegment segmentKind = iota
	valueSegment
	// probeSegment is a valueSegment of what the probe measured.
	probeSegment
)

// segment holds what one commit stored for one band of ranks. Its migration describes the columns.
type segment struct {
	RunID               int64
	Kind                segmentKind
	FirstSeq, LastSeq   int64
	Attempt             int
	Band                int
	FirstRank, LastRank int
	Ranks               string
	EndByte             int64
	Printed             int64
	Size                int64
	Object              string
	ObjectOffset        int64
	Data                []byte
}

// Piece is one entry of a segment: a chunk of a rank's log, or some of a world rank's values.
type Piece struct {
	Rank   int    `cbor:"1,keyasint"`
	Offset int64  `cbor:"2,keyasint,omitempty"`
	Data   []byte `cbor:"3,keyasint"`
	Gap    string `cbor:"4,keyasint,omitempty"`
	// Counter is the [wire.ProbeSteps.Counter] of the probe's values.
	Counter int64 `cbor:"5,keyasint,omitempty"`
}

func (p Piece) end() int64 { return p.Offset + int64(len(p.Data)) }

// values decodes a piece of a valueSegment or a probeSegment.
func (p Piece) values() ([]wire.RankSeries, error) {
	var list []wire.RankSeries
	if err := json.Unmarshal(p.Data, &list); err != nil {
		return nil, fmt.Errorf("read rank %d's values: %w", p.Rank, err)
	}
	return list, nil
}

// bandOf groups ranks by 256. Wider bands make fewer rows, and narrower ones make one rank cheaper to read.
// Stored rows depend on the width.
func bandOf(rank int) int { return rank >> 8 }

// pieces decodes a segment. It may read the object store, so it is never called within a transaction.
func (s *Store) pieces(ctx context.Context, seg segment) ([]Piece, error) {
	if err := s.fetchSegment(ctx, &seg); err != nil {
		return nil, err
	}
	var pieces []Piece
	if err := wire.Unpack(seg.Data, &pieces); err != nil {
		return nil, fmt.Errorf("read segment %d of run %d: %w", seg.FirstSeq, seg.RunID, err)
	}
	return pieces, nil
}

// segmentsOf selects a run's segments of one kind that hold a rank, or any rank if it is nil.
func (r Reader) segmentsOf(runID int64, kind segmentKind, rank *int) *gorm.DB {
	query := r.db.Table("segments").Where("run_id = ? AND kind = ?", runID, kind)
	if rank == nil {
		return query.Where("first_rank >= 0")
	}
	return query.Where("band = ? AND first_rank <= ? AND substr(ranks, ? - first_rank + 1, 1) = '1'", bandOf(*rank), *rank, *rank)
}
