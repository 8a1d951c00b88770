package spec

import "encoding/json"

// FrameType says what a frame's data is.
type FrameType string

// The types of frame.
const (
	FrameRun       FrameType = "run"        // a [Run]
	FrameRunChange FrameType = "run_change" // a [RunChange], for followers that ask for these
	FrameNode      FrameType = "node"       // a [Node]
	FrameLog       FrameType = "log"        // a [LogChunk]
	FrameMetrics   FrameType = "metrics"    // [Metrics], holding only the new points
	FrameSweepRow  FrameType = "sweep_row"  // a [SweepRow]
	FrameGroup     FrameType = "group"      // a [Group] without its runs, for followers that ask for these
)

// Frame is one message of the stream.
type Frame struct {
	Cursor string          `json:"cursor" doc:"Pass it as after to resume behind this frame."`
	Type   FrameType       `json:"type" enum:"run,run_change,node,log,metrics,sweep_row,group"`
	Run    string          `json:"run" doc:"Empty in a node frame and a group frame."`
	Data   json.RawMessage `json:"data"`
}

// CloseStaleCursor is the websocket close code for a cursor that the stream
// cannot go on from. The client loads the state by REST again.
const CloseStaleCursor = 4410

// CloseRunEnded is the websocket close code that tells a follower, which asked
// for it with until_end, that the run has ended and that it has every frame.
const CloseRunEnded = 4200
