package wire

import "ringside/spec"

// SnapshotPath lies below [AttemptPath], and takes the finished files of a node's work folders while its ranks still run.
//
//	PUT  /snapshot?node=NODE&round=N   a file's bytes, or a link's target; [spec.Blob]
//	POST /snapshot?node=NODE           takes a [Snapshot], which replaces the node's last; 204, or 409 if a blob is missing
//	POST /snapshot/keep?node=NODE      takes a [SnapshotFile], and does what a PUT to [KeptPath] with its bytes would; 204, or 404
//
// A round is one try at a snapshot, and has a higher number than the last. The server holds the blobs of the node's snapshot and of
// its latest round, until the attempt ends. If the node has not passed on its files by then, later attempts get those of its snapshot.
const SnapshotPath = "/snapshot"

// Snapshot lists the finished files that a node's ranks have made or changed so far.
type Snapshot struct {
	Files []SnapshotFile `json:"files"`
}

// SnapshotFile is a file of a work folder whose bytes the server has.
type SnapshotFile struct {
	Folder int       `json:"folder" minimum:"0" maximum:"1000000000"`
	Name   string    `json:"name"`
	Ref    spec.Path `json:"ref"`
	FileInfo
}
