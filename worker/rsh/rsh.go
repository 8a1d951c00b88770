// Package rsh is the ssh replacement of launch: leader. It runs a command on one
// of its run's nodes, through the control plane, under that node's supervisor.
package rsh

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"ringside/spec"
	"ringside/wire"
)

// FolderPlaceholder stands in a script for the allocation's folder, whose path differs from node to node.
const FolderPlaceholder = "@RINGSIDE_SHARE_FOLDER@"

// SocketVariable names the allocation's socket. When it is set and the program is invoked as ssh, [Main] runs.
const SocketVariable = "RINGSIDE_SSH_SOCKET"

// exitFailed is ssh's own exit code.
const exitFailed = 255

// Main takes the allocation's socket and then ssh's arguments, and returns the command's exit code.
// nodeNamed gives Ringside's name for a host that the run knows by another.
func Main(socket string, args []string, nodeNamed func(socket, host string) string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	code, err := execute(ctx, socket, args, nodeNamed)
	if err != nil {
		if ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "ssh (ringside):", err)
		}
		return exitFailed
	}
	return code
}

func execute(ctx context.Context, socket string, args []string, nodeNamed func(socket, host string) string) (int, error) {
	host, script, err := parse(args)
	if err != nil {
		return 0, err
	}
	script = strings.ReplaceAll(script, filepath.Dir(socket), FolderPlaceholder)
	return NewRelay(socket).run(ctx, wire.Spawn{Key: rand.Text(), Host: nodeNamed(socket, host), Script: script}, os.Stdout)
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

func (r *Relay) run(ctx context.Context, spawn wire.Spawn, out io.Writer) (int, error) {
	var started spec.Guest
	if err := r.Call(ctx, http.MethodPost, wire.ExecSessionsPath, spawn, &started); err != nil {
		return 0, err
	}
	path := wire.ExecSessionsPath + "/" + started.ID
	read := func(offset int64) (execSession spec.Guest, err error) {
		err = r.Call(ctx, http.MethodGet, fmt.Sprintf("%s?offset=%d&wait_ms=%d", path, offset, wire.MaxKeyWait.Milliseconds()), nil, &execSession)
		return execSession, err
	}
	return wire.FollowExecSession(ctx, out, read, func(ctx context.Context) { _ = r.Call(ctx, http.MethodDelete, path, nil, nil) })
}
