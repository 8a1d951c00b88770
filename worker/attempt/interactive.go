package attempt

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/wire/channel"
	"ringside/wire/terminal"
	"ringside/worker/supervisor"
)

// interactiveID stands for the process id of an interactive exec session, which is not one of the attempt's listed processes.
const interactiveID = -1

// drainTimeout is how long a session's last output may still pass once its channel is ending.
const drainTimeout = 2 * time.Second

// ServeSession connects a channel to a new exec session, or to the run's shell.
func ServeSession(ctx context.Context, a *Allocation, open wire.OpenChannel, accept func() channel.Conn) error {
	var request supervisor.SessionRequest
	if err := json.Unmarshal(open.Request, &request.Start); err != nil {
		return err
	}
	if open.Kind == spec.ChannelExec {
		planned, err := a.planInteractive(open.Rank, request.Start)
		if err != nil {
			return err
		}
		request.Process = &planned
	}
	session, err := supervisor.OpenSession(a.dir, request)
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { _ = session.SetDeadline(time.Now().Add(drainTimeout)) })()
	client := accept()
	a.node.Tasks.Go(func() { // It ends with the channel, which is closed when we return.
		_, _ = io.Copy(session, client)
		_ = session.CloseWrite()
	})
	_, err = io.Copy(client, session)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (a *Allocation) planInteractive(rank int, start terminal.Start) (supervisor.Process, error) {
	current := a.current()
	if current == nil {
		return supervisor.Process{}, errors.New("the worker has only just started; try again")
	}
	want := *current
	if start.Terminal != nil && start.Terminal.Type != "" {
		want.Spec.Env = map[string]string{}
		maps.Copy(want.Spec.Env, current.Spec.Env)
		want.Spec.Env["TERM"] = start.Terminal.Type
	}
	beside, _ := findRank(current, rank) // On a node with none, the local rank is 0.
	return a.plan(&want, wire.Process{
		ID: interactiveID, Role: wire.RoleExec, Rank: rank, LocalRank: beside.LocalRank, Command: spec.Command{Args: start.Command},
	})
}
