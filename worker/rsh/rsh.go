// Package rsh is the ssh replacement of launch: leader. It runs a command on one
// of its run's nodes, through the control plane, under that node's supervisor.
package rsh

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

// FolderPlaceholder stands in a script for the allocation's folder, whose path differs from node to node.
const FolderPlaceholder = "@RINGSIDE_SHARE_FOLDER@"

// SocketVariable names the allocation's socket. When it is set and the program is invoked as ssh, [Main] runs.
const SocketVariable = "RINGSIDE_SSH_SOCKET"

// exitFailed is ssh's own exit code.
const exitFailed = 255

// Main takes the allocation's socket and then ssh's arguments, and returns the command's exit code.
func Main(socket string, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	code, err := execute(ctx, socket, args)
	if err != nil {
		if ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "ssh (ringside):", err)
		}
		return exitFailed
	}
	return code
}

func execute(ctx context.Context, socket string, args []string) (int, error) {
	host, script, err := parse(args)
	if err != nil {
		return 0, err
	}
	script = strings.ReplaceAll(script, filepath.Dir(socket), FolderPlaceholder)
	return newRelay(socket).run(ctx, wire.Spawn{Key: rand.Text(), Host: host, Script: script}, os.Stdout)
}

// parse skips ssh's options, which may stand on both sides of the host.
func parse(args []string) (host, script string, err error) {
	const takeValues = "BbcDEeFIiJLlmOoPpQRSWw"
	options := true // until "--"
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case options && arg == "--":
			options = false
		case options && len(arg) > 1 && arg[0] == '-':
			if strings.IndexAny(arg, takeValues) == len(arg)-1 && len(args) > 1 {
				args = args[1:]
			}
		case host == "":
			host = arg[strings.LastIndexByte(arg, '@')+1:]
		default:
			return host, strings.Join(args, " "), nil
		}
	}
	return "", "", errors.New("give a host and a command; inside a run, ssh opens no shell")
}

type relay struct{ http.Client }

func newRelay(socket string) *relay {
	return &relay{http.Client{Timeout: 2 * wire.MaxKeyWait, Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return proc.Dial(socket) },
	}}}
}

func (r *relay) run(ctx context.Context, spawn wire.Spawn, out io.Writer) (int, error) {
	request, _ := json.Marshal(spawn) // it holds only strings
	execSession, err := r.call(ctx, http.MethodPost, wire.ExecSessionsPath, request)
	if err != nil {
		return 0, err
	}
	path := wire.ExecSessionsPath + "/" + execSession.ID
	read := func(offset int64) (spec.Guest, error) {
		return r.call(ctx, http.MethodGet, fmt.Sprintf("%s?offset=%d&wait_ms=%d", path, offset, wire.MaxKeyWait.Milliseconds()), nil)
	}
	return wire.FollowExecSession(ctx, out, read, func(ctx context.Context) { _, _ = r.call(ctx, http.MethodDelete, path, nil) })
}

// call retries for as long as the worker or the server is away.
func (r *relay) call(ctx context.Context, method, path string, body []byte) (spec.Guest, error) {
	try := func() (spec.Guest, error) {
		execSession, err := r.try(ctx, method, path, body)
		if answer, answered := errors.AsType[*spec.Problem](err); answered && answer.Status < http.StatusInternalServerError {
			return execSession, backoff.Permanent(err)
		}
		return execSession, err
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: 2 * time.Second, Multiplier: 2}
	return backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
}

func (r *relay) try(ctx context.Context, method, path string, body []byte) (execSession spec.Guest, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://worker"+path, bytes.NewReader(body))
	if err != nil {
		return execSession, err
	}
	response, err := r.Do(request)
	if err != nil {
		return execSession, err
	}
	defer response.Body.Close()
	answer := json.NewDecoder(response.Body)
	switch {
	case response.StatusCode >= http.StatusBadRequest:
		problem := &spec.Problem{Status: response.StatusCode, Detail: response.Status}
		_ = answer.Decode(problem) // the status says enough
		return execSession, problem
	case response.StatusCode != http.StatusNoContent:
		err = answer.Decode(&execSession)
	}
	return execSession, err
}
