package wire

import (
	"net/url"
	"time"
)

// The routes that take a worker's token. Errors are [ringside/spec.Problem]s.
const (
	// ConnectPath is the worker's websocket.
	ConnectPath = "/api/v1/worker/connect"
	// BlobPath, with a reference appended, answers GET with the blob's bytes.
	BlobPath = "/api/v1/blobs/"
)

// WorkerHeader carries NAME/ID, as in the hello, on the routes of attempts and blobs. They answer 404 for what is not that worker's.
const WorkerHeader = "Ringside-Worker"

// AttemptPath is the root of one attempt's routes:
//
//	PUT {root}/artifacts?node=NODE&name=NAME     the file's bytes; 204
//	PUT {root}/keys?key=KEY                      the value's bytes; 204
//	GET {root}/keys?prefix=P&count=N&wait_ms=MS  [Keys]
//
// The GET answers as soon as N keys start with P, and otherwise after the wait,
// with those that there are. All three may be repeated. Those of keys answer 409 once
// the attempt has ended, and that of artifacts once the node has reported its allocation done.
func AttemptPath(attemptID string) string {
	return "/api/v1/worker/attempts/" + url.PathEscape(attemptID)
}

// KeysPath is the rendezvous route, below [AttemptPath] on the server and at the
// root of an allocation's socket, where the worker relays it.
const KeysPath = "/keys"

// ArtifactsPath is the upload route below [AttemptPath].
const ArtifactsPath = "/artifacts"

// Limits on the attempt's routes.
const (
	MaxKeyBytes   = 256
	MaxValueBytes = 64 << 10
	MaxKeyWait    = 25 * time.Second
	// MaxArtifactBytes bounds one artifact.
	MaxArtifactBytes = 4 << 30
)

// Keys is a part of an attempt's rendezvous space.
type Keys struct {
	Values map[string][]byte `json:"values"`
}
