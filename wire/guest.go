package wire

// GuestsPath is how the ssh replacement starts a command on one of its attempt's
// nodes. It lies below [AttemptPath] on the server, and at the root of a share's socket.
//
//	POST   /guests                         takes a [Spawn]; answers a spec.Guest with only its ID
//	GET    /guests/ID?offset=N&wait_ms=MS  a spec.Guest, once it has output from N on or has ended, or after the wait
//	DELETE /guests/ID                      stops it; 204
//
// All may be repeated. A host that is none of the attempt's is answered with 422,
// and an attempt that is stopping with 409. The wait is at most [MaxKeyWait].
const GuestsPath = "/guests"

// Spawn asks for a guest.
type Spawn struct {
	// Key makes the request safe to repeat: one key starts one process.
	Key string `json:"key"`
	// Host is a node's name, that name up to its first dot, or its address.
	Host string `json:"host"`
	// Script is run by the shell, as sshd would.
	Script string `json:"script"`
}
