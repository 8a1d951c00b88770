package wire

// CheckpointPath is where built-in ranks keep their run's checkpoint: below
// [AttemptPath] on the server, and at the root of an allocation's socket.
//
//	PUT  /checkpoint?step=N&name=NAME   stages one file of step N; 204
//	POST /checkpoint?step=N&files=K     publishes step N's K files, in place of the checkpoint before; 204
//	GET  /checkpoint[?run=ID]           [Checkpoint]: the run's own or, if it has none, that of run ID
//	GET  /checkpoint/file?name=NAME[&run=ID]   a file of that checkpoint; Range requests work
//
// All may be repeated. Publishing is atomic, and answers 422 unless K files are
// staged. Published files are the run's artifacts, under [CheckpointFolder].
const CheckpointPath = "/checkpoint"

// CheckpointFolder starts the name of each artifact that is a checkpoint's file.
const CheckpointFolder = "checkpoint/"

// Checkpoint lists the files of a checkpoint. There are none if there is no checkpoint.
type Checkpoint struct {
	Files []CheckpointFile `json:"files"`
}

// CheckpointFile is one file, of at most [MaxArtifactBytes].
type CheckpointFile struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}
