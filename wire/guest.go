package wire

import (
	"context"
	"io"
	"time"

	"ringside/spec"
)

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

// FollowGuest copies a guest's output to out, and returns its exit code. read waits for
// the output from an offset on. If that fails or ctx ends, stop has a moment to end the guest.
func FollowGuest(ctx context.Context, out io.Writer, read func(offset int64) (spec.Guest, error), stop func(context.Context)) (int, error) {
	var guest spec.Guest
	var err error
	for err == nil && guest.ExitCode == nil {
		if guest, err = read(guest.Next); err == nil {
			_, err = out.Write(guest.Output)
		}
	}
	if err == nil {
		return *guest.ExitCode, nil
	}
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	stop(farewell) // if this fails, the guest ends with its run
	return 0, err
}
