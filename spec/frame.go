package spec

import "encoding/json"

// FrameType says what a frame's data is.
type FrameType string

// The types of frame.
const (
	FrameRun      FrameType = "run"       // a [Run]
	FrameNode     FrameType = "node"      // a [Node]
	FrameLog      FrameType = "log"       // a [LogChunk]
	FrameMetrics  FrameType = "metrics"   // [Metrics], holding only the new points
	FrameSweepRow FrameType = "sweep_row" // a [SweepRow]
)

// Frame is one message of the stream.
type Frame struct {
	Cursor string          `json:"cursor" doc:"Pass it as after to resume behind this frame."`
	Type   FrameType       `json:"type" enum:"run,node,log,metrics,sweep_row"`
	Run    string          `json:"run" doc:"Empty in a node frame."`
	Data   json.RawMessage `json:"data"`
}

// LogChunk is a stretch of what one rank wrote. It may end in the middle of a line.
type LogChunk struct {
	Attempt int    `json:"attempt"`
	Rank    int    `json:"rank"`
	Offset  int64  `json:"offset" doc:"Where it starts in the rank's output. Beyond the end of the chunk before, it marks a gap."`
	Size    int    `json:"size" doc:"Its length in bytes."`
	Text    string `json:"text" doc:"Its bytes, with any that are not UTF-8 replaced."`
}

// LogChunkList is the end of a run's log, oldest first.
type LogChunkList struct {
	Chunks []LogChunk `json:"chunks"`
	Next   string     `json:"next" doc:"The until parameter that gives the chunks before these; empty at the start of the log."`
	Cursor string     `json:"cursor" doc:"Where the run's stream takes over from this answer."`
}

// CloseStaleCursor is the websocket close code for a cursor that the stream
// cannot go on from. The client loads the state by REST again.
const CloseStaleCursor = 4410
