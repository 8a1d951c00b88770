package shipper

import (
	"bytes"

	"ringside/wire"
	"ringside/worker/spool"
)

// stream is one process's log, events, metrics, environment, probes' steps or logged values in the spool.
type stream struct {
	process int
	name    wire.Stream
	dir     string

	// The shipper's lock guards these.
	queued bool
	err    error // of the last read

	// Only the source's current turn uses these offsets.
	next, released int64
}

// read takes the stream's next piece: about size bytes, or one line that is longer.
// A log's piece ends on a whole character unless the log has ended, and any other on a whole line.
func (st *stream) read(size int, final bool) (spool.Chunk, error) {
	chunk, err := spool.Read(st.dir, st.next, size)
	if err != nil {
		return spool.Chunk{}, err
	}
	if st.name != wire.StreamLog && chunk.More && !bytes.Contains(chunk.Data, []byte{'\n'}) {
		chunk, err = spool.Read(st.dir, st.next, wire.MaxEventBytes)
		if err != nil {
			return spool.Chunk{}, err
		}
	}
	end := chunk.End()
	whole := len(chunk.Data)
	if st.name != wire.StreamLog {
		whole = bytes.LastIndexByte(chunk.Data, '\n') + 1
	} else if chunk.More || !final {
		whole = wire.WholeCharacters(chunk.Data)
	}
	// The rest will never be completed if a gap follows it, or if it is a line over the limit.
	skipRest := chunk.Gap || whole == 0 && len(chunk.Data) >= wire.MaxEventBytes
	chunk.Data = chunk.Data[:whole]
	st.next = chunk.End()
	if skipRest {
		st.next = end
	}
	return chunk, nil
}

// confirm takes the server's word that it has all before offset, and frees the spool's files up to there.
func (st *stream) confirm(offset int64) error {
	st.next = max(st.next, offset)
	if offset/spool.SegmentBytes <= st.released/spool.SegmentBytes {
		return nil
	}
	st.released = offset
	return spool.Release(st.dir, offset)
}
