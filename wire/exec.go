package wire

import (
	"context"
	"io"
	"time"

	"ringside/spec"
)

// ExecSessionsPath is how the ssh replacement starts a command on one of its attempt's
// nodes. It lies below [AttemptPath] on the server, and at the root of an allocation's socket.
//
//	POST   /guests                         takes a [Spawn]; answers a spec.Guest with only its ID
//	GET    /guests/ID?offset=N&wait_ms=MS  a spec.Guest, once it has output from N on or has ended, or after the wait
//	DELETE /guests/ID                      stops it; 204
//
// All may be repeated. A host that is none of the attempt's is answered with 422,
// and an attempt that is stopping with 409. The wait is at most [MaxKeyWait].
const ExecSessionsPath = "/guests"

// Spawn asks for an exec session.
type Spawn struct {
	// Key makes the request safe to repeat: one key starts one process.
	Key string `json:"key"`
	// Host is a node's name, that name up to its first dot, or its address.
	Host string `json:"host"`
	// Script is run by the shell, as sshd would.
	Script string `json:"script"`
}

// FollowExecSession copies an exec session's output to out, and returns its exit code. read waits for
// the output from an offset on. If that fails or ctx ends, stop gets two seconds to end the exec session.
func FollowExecSession(ctx context.Context, out io.Writer, read func(offset int64) (spec.Guest, error), stop func(context.Context)) (int, error) {
	code, err := copyUntilExit(out, read)
	if err != nil {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		stop(stopping) // if this fails, the exec session ends with its run
		return 0, err
	}
	return code, nil
}

func copyUntilExit(out io.Writer, read func(offset int64) (spec.Guest, error)) (int, error) {
	var offset int64
	for {
		execSession, err := read(offset)
		if err != nil {
			return 0, err
		}
		if _, err := out.Write(execSession.Output); err != nil {
			return 0, err
		}
		if execSession.ExitCode != nil {
			return *execSession.ExitCode, nil
		}
		offset = execSession.Next
	}
}
