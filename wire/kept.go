package wire

import (
	"time"

	"ringside/spec"
)

// KeptPath lies below [AttemptPath], and is how the files of work folders pass from one attempt to the next.
//
//	GET  /kept?node=NODE&folder=N   [Overlay]: what to lay over work folder N, whose blobs the worker may then read
//	PUT  /kept?node=NODE&folder=N&name=PATH&modified=TIME&executable=B&link=B   a file's bytes, or a link's target; 204
//	POST /kept?node=NODE            takes [KeptEnd] once the node has sent all its files; 204, or 409 if the next attempt has been placed
//
// All may be repeated until the allocation is done. A folder's number is its node's place or, where each rank has one, its rank.
// A file is an artifact at once. Later attempts get it only after a POST that was in time, so they get all of a node's uploads or none.
const KeptPath = "/kept"

// FileInfo is what is restored of a kept file besides its bytes.
type FileInfo struct {
	Modified   time.Time `json:"modified"`
	Executable bool      `json:"executable,omitempty"`
	Link       bool      `json:"link,omitempty"`
}

// KeptFile is a file that an earlier attempt made or changed.
type KeptFile struct {
	Name string    `json:"name"`          // within the work folder
	Ref  spec.Path `json:"ref,omitempty"` // empty if the file is held on a node
	FileInfo
}

// Overlay has one version of each kept file, by name.
type Overlay struct {
	Files []KeptFile `json:"files"`
}

// KeptEnd closes a node's uploads.
type KeptEnd struct {
	// Replaced has, by folder, the files of its overlay that the attempt changed or deleted.
	Replaced map[int][]string `json:"replaced,omitempty"`
	// Held has, by folder, the newest of the files that stay on the node, up to the number that it may upload.
	Held map[int][]KeptFile `json:"held,omitempty"`
}

// KeepLimit is how much of its work folders a node uploads for one attempt. The first node, where
// most scripts save, has a limit of its own. The others share three times as much.
func KeepLimit(place, nodes int) (bytes int64, files int) {
	const (
		mostBytes    = 16 << 30
		mostFiles    = 10_000
		othersFactor = 3
	)
	if place == 0 || nodes-1 <= othersFactor {
		return mostBytes, mostFiles
	}
	return othersFactor * mostBytes / int64(nodes-1), othersFactor * mostFiles / (nodes - 1)
}
