package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"ringside/spec"
)

// ErrStaleCursor ends a stream whose cursor the server cannot go on from.
var ErrStaleCursor = errors.New("the stream cannot go on from its cursor")

// Stream yields a run's frames that come after a cursor; with no cursor, all of
// them. With no run it yields the cluster's. It reconnects by itself, with no
// frame missed or repeated, and ends only with an error or when the loop is left.
// Each run frame holds the whole run.
func (c *Client) Stream(ctx context.Context, run, after string) iter.Seq2[spec.Frame, error] {
	if run == "" {
		return c.frames(ctx, params{}.text("after", after))
	}
	return func(yield func(spec.Frame, error) bool) {
		var builder spec.RunBuilder
		for frame, err := range c.frames(ctx, runStream(run, after, spec.FrameLog, spec.FrameMetrics, spec.FrameSweepRow)) {
			if err != nil {
				yield(spec.Frame{}, err)
				return
			}
			whole, err := makeWhole(&builder, frame)
			if !yield(whole, err) || err != nil {
				return
			}
		}
	}
}

// runStream asks for the whole run once and then its changes, and for frames of the other types.
func runStream(id, after string, others ...spec.FrameType) params {
	types := []string{string(spec.FrameRun), string(spec.FrameRunChange)}
	for _, kind := range others {
		types = append(types, string(kind))
	}
	return params{}.text("run", id).text("after", after).text("types", strings.Join(types, ","))
}

// makeWhole turns a run_change frame into a run frame.
func makeWhole(builder *spec.RunBuilder, frame spec.Frame) (spec.Frame, error) {
	if frame.Type != spec.FrameRun && frame.Type != spec.FrameRunChange {
		return frame, nil
	}
	if err := builder.Apply(frame.Type, frame.Data); err != nil {
		return spec.Frame{}, err
	}
	if frame.Type == spec.FrameRun {
		return frame, nil
	}
	data, err := builder.JSON()
	return spec.Frame{Cursor: frame.Cursor, Type: spec.FrameRun, Run: frame.Run, Data: data}, err
}

// Follower is told of a run as it goes. Any of its functions may be nil, and the server then leaves those frames out.
type Follower struct {
	Run     func(spec.Run) error
	Log     func(spec.LogChunk) error
	Metrics func(spec.Metrics) error
	Row     func(spec.SweepRow) error
	// Patient makes the first connection wait for a server that is away, as later ones always do.
	Patient bool
}

// types lists what the follower wants besides the run.
func (f Follower) types() []spec.FrameType {
	var types []spec.FrameType
	if f.Log != nil {
		types = append(types, spec.FrameLog)
	}
	if f.Metrics != nil {
		types = append(types, spec.FrameMetrics)
	}
	if f.Row != nil {
		types = append(types, spec.FrameSweepRow)
	}
	return types
}

// Follow replays a run from a cursor, or with none from its start, and returns the run once it has ended.
func (c *Client) Follow(ctx context.Context, id, after string, f Follower) (spec.Run, error) {
	followed := followedRun{follower: f}
	dial := c.dial
	if f.Patient {
		dial = c.redial
	}
	for frame, err := range c.framesFrom(ctx, dial, runStream(id, after, f.types()...)) {
		if err != nil {
			return followed.run, err
		}
		if err := followed.take(frame); err != nil {
			return followed.run, err
		}
		if followed.run.State.Ended() {
			return followed.run, nil
		}
	}
	return followed.run, ctx.Err()
}

// followedRun is the state of one call of [Client.Follow].
type followedRun struct {
	follower Follower
	builder  spec.RunBuilder
	run      spec.Run
}

func (f *followedRun) take(frame spec.Frame) error {
	switch frame.Type {
	case spec.FrameRun, spec.FrameRunChange:
		return f.takeRun(frame)
	case spec.FrameLog:
		return deliver(frame, f.follower.Log)
	case spec.FrameMetrics:
		return deliver(frame, f.follower.Metrics)
	case spec.FrameSweepRow:
		return deliver(frame, f.follower.Row)
	default:
		return nil
	}
}

func (f *followedRun) takeRun(frame spec.Frame) error {
	if err := f.builder.Apply(frame.Type, frame.Data); err != nil {
		return err
	}
	run, err := f.builder.Run()
	if err != nil {
		return err
	}
	run.Cursor = frame.Cursor
	f.run = run
	if f.follower.Run == nil {
		return nil
	}
	return f.follower.Run(run)
}

func deliver[T any](frame spec.Frame, to func(T) error) error {
	if to == nil {
		return nil
	}
	var data T
	if err := json.Unmarshal(frame.Data, &data); err != nil {
		return fmt.Errorf("read a %s frame: %w", frame.Type, err)
	}
	return to(data)
}

// Wait returns a run once it has ended.
func (c *Client) Wait(ctx context.Context, id string) (spec.Run, error) {
	run, err := c.Run(ctx, id)
	if err != nil || run.State.Ended() {
		return run, err
	}
	return c.Follow(ctx, id, run.Cursor, Follower{})
}

// FollowLog calls each with the chunks that a query selects, until the run has ended. The server
// sends nothing else. With no Attempt in the query it follows every attempt, from the first or from its Tail.
func (c *Client) FollowLog(ctx context.Context, id string, q LogQuery, each func(spec.LogChunk) error) error {
	query := q.params().text("run", id).text("types", string(spec.FrameLog)).text("until_end", "true")
	for frame, err := range c.frames(ctx, query) {
		if err != nil {
			return err
		}
		// An older server knows no filters. It sends every frame, and does not close at the run's end.
		switch frame.Type {
		case spec.FrameLog:
			err = deliver(frame, func(chunk spec.LogChunk) error {
				if !q.selects(chunk) {
					return nil
				}
				return each(chunk)
			})
		case spec.FrameRun:
			err = deliver(frame, q.checkOlderServer)
		}
		if errors.Is(err, errRunEnded) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q LogQuery) selects(chunk spec.LogChunk) bool {
	return (q.Rank == nil || chunk.Rank == *q.Rank) && (q.Attempt == 0 || chunk.Attempt == q.Attempt)
}

// checkOlderServer takes a run frame that only a server without filters sends.
func (q LogQuery) checkOlderServer(run spec.Run) error {
	switch {
	case q.WorldRank != nil || q.Tail != nil:
		return errors.New("the server is too old to select a world rank or the last lines; upgrade it")
	case run.State.Ended():
		return errRunEnded
	default:
		return nil
	}
}
