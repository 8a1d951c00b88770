package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"ringside/formats/worldlog"
)

// ErrNoWorldRanks ends the reading of a world rank's lines from output in which no line names a world rank.
var ErrNoWorldRanks = errors.New("no line of the output names a world rank")

// worldRankLog picks one world rank's lines out of a run's chunks. What it picks from
// a chunk does not depend on where it started, so a follower may resume anywhere.
type worldRankLog struct {
	store     *Store
	worldRank int
	processes map[processKey]*processLines
}

type processKey struct{ attempt, rank int }

type processLines struct {
	selector *worldlog.Selector
	next     int64 // the offset that follows the last chunk
}

func (s *Store) newWorldRankLog(worldRank int) *worldRankLog {
	return &worldRankLog{store: s, worldRank: worldRank, processes: map[processKey]*processLines{}}
}

// pick returns the chunk with only the world rank's part of its data, which may be none.
func (w *worldRankLog) pick(ctx context.Context, chunk LogChunk) (LogChunk, error) {
	key := processKey{chunk.Attempt, chunk.Rank}
	process := w.processes[key]
	if process == nil {
		task, err := w.store.reader(ctx).taskOf(chunk.RunID, chunk.Attempt, chunk.Rank)
		if err != nil {
			return LogChunk{}, err
		}
		process = &processLines{selector: worldlog.NewSelector(w.worldRank)}
		if own := task.WorldRank(); own != nil {
			process.selector = worldlog.NewTaskSelector(w.worldRank, *own)
		}
		if err := w.catchUp(ctx, process, chunk); err != nil {
			return LogChunk{}, err
		}
		w.processes[key] = process
	}
	chunk.Data = process.pick(chunk)
	return chunk, nil
}

func (p *processLines) pick(chunk LogChunk) []byte {
	var notice []byte
	if missing := chunk.FirstByte - p.next; missing > 0 {
		text := fmt.Sprintf("%d bytes of rank %d's output dropped here", missing, chunk.Rank)
		if chunk.Gap != "" {
			text += ", " + chunk.Gap
		}
		notice = fmt.Appendf(nil, "\n[ringside: %s]\n", text)
		p.selector.SkipLine()
	}
	p.next = chunk.FirstByte + int64(len(chunk.Data))
	return append(notice, p.selector.Select(chunk.Data)...)
}

// catchUp shows a process's selector the line that is open at the start of chunk.
func (w *worldRankLog) catchUp(ctx context.Context, process *processLines, chunk LogChunk) error {
	if chunk.FirstByte == 0 {
		return nil
	}
	before := chunk.before()
	newest := true
	for earlier, err := range w.store.logBackwards(ctx, before, 1) {
		if err != nil {
			return err
		}
		if newest && bytes.HasSuffix(earlier.Data, []byte("\n")) {
			process.next = earlier.FirstByte + int64(len(earlier.Data))
			return nil
		}
		newest = false
		if bytes.Contains(earlier.Data, []byte("\n")) {
			before.After = earlier.Seq - 1
			process.next = earlier.FirstByte
			process.selector.SkipLine()
			break
		}
	}
	for earlier, err := range w.store.Log(ctx, before) {
		if err != nil {
			return err
		}
		process.pick(earlier)
	}
	return nil
}

// sawOnlyPlainLines reports whether there was output, and none of it named a world rank.
func (w *worldRankLog) sawOnlyPlainLines() bool {
	for _, process := range w.processes {
		if process.selector.SawWorldRank {
			return false
		}
	}
	return len(w.processes) > 0
}

// worldRankLines yields a world rank's part of each chunk that has one.
func (s *Store) worldRankLines(ctx context.Context, f LogFilter, worldRank int) iter.Seq2[LogChunk, error] {
	return func(yield func(LogChunk, error) bool) {
		log := s.newWorldRankLog(worldRank)
		empty := true
		for chunk, err := range s.Log(ctx, f) {
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			picked, err := log.pick(ctx, chunk)
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			if len(picked.Data) == 0 {
				continue
			}
			empty = false
			if !yield(picked, nil) {
				return
			}
		}
		if f.After == 0 && empty && log.sawOnlyPlainLines() {
			yield(LogChunk{}, ErrNoWorldRanks)
		}
	}
}

// lastWorldRankLines yields a world rank's last lines. Whose line is whose can only
// be told by reading forwards, so it counts the lines in ever longer ends of the log.
func (s *Store) lastWorldRankLines(ctx context.Context, f LogFilter, worldRank, lines int) iter.Seq2[LogChunk, error] {
	return func(yield func(LogChunk, error) bool) {
		found := 0
		// One line more than is wanted, since the first may lack its start.
		for span := int64(1024); found <= lines; span *= 4 {
			f.After = max(f.Until-span, 0)
			var err error
			found, err = countLines(s.worldRankLines(ctx, f, worldRank))
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			if f.After == 0 {
				break
			}
		}
		skip := found - lines
		for chunk, err := range s.worldRankLines(ctx, f, worldRank) {
			for ; skip > 0 && len(chunk.Data) > 0; skip-- {
				var ended bool
				_, chunk.Data, ended = bytes.Cut(chunk.Data, []byte("\n"))
				if !ended {
					break
				}
			}
			if (err != nil || len(chunk.Data) > 0) && !yield(chunk, err) {
				return
			}
		}
	}
}

// countLines counts the lines of one text, a last one without a newline included.
func countLines(chunks iter.Seq2[LogChunk, error]) (int, error) {
	ended, open := 0, false
	for chunk, err := range chunks {
		if err != nil {
			return 0, err
		}
		ended += bytes.Count(chunk.Data, []byte("\n"))
		open = !bytes.HasSuffix(chunk.Data, []byte("\n"))
	}
	if open {
		return ended + 1, nil
	}
	return ended, nil
}
