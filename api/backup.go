package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"ringside/server"
	"ringside/spec"
	"ringside/store"
)

// errorTrailer is the HTTP trailer that says why a response broke off after its headers were sent.
const errorTrailer = "Ringside-Error"

// backupHeaderDelay is how long the headers wait for the copy, so that a failure can have its own status.
// It is less than the minute for which proxies commonly wait.
const backupHeaderDelay = 45 * time.Second

func (e *edge) addBackupRoute() {
	add(e, route{id: "backup", method: http.MethodGet, path: "/backup", summary: "Download the whole database", policy: policy{roles: admins},
		response: &huma.Response{
			Description: "A SQLite file. If it fails after the headers were sent, the connection is broken; with TE: trailers, the trailer " + errorTrailer + " says why instead.",
			Content:     bytesContent(),
		},
	}, e.backup)
}

type backupInput struct {
	WithoutObjects bool `query:"without_objects" doc:"Leave out the logs and files that are in the object store."`
}

func (e *edge) backup(ctx context.Context, in *backupInput) (*huma.StreamResponse, error) {
	return raw(func(w http.ResponseWriter, _ *http.Request) {
		e.sendBackup(ctx, w, backupHeaderDelay, func() (*server.Backup, error) { return e.makeBackup(ctx, in) })
	})
}

// makeBackup records the backup or its failure, before any of it leaves the server.
func (e *edge) makeBackup(ctx context.Context, in *backupInput) (*server.Backup, error) {
	backup, err := e.server.Backup(ctx, !in.WithoutObjects)
	if err != nil {
		problem := e.backupProblem(ctx, err)
		e.recordBackup(ctx, "failed: "+problem.Detail)
		return nil, problem
	}
	detail := fmt.Sprintf("%viB", spec.Memory(backup.Size))
	if in.WithoutObjects {
		detail += ", without objects"
	}
	e.recordBackup(ctx, detail)
	return backup, nil
}

func (e *edge) backupProblem(ctx context.Context, err error) *problem {
	if store.IsFull(err) {
		return newProblem(http.StatusInsufficientStorage, "the server's data folder has no room for a copy of the database; free some space there")
	}
	if errors.Is(err, server.ErrDataFolder) {
		return newProblem(http.StatusInternalServerError, "%v", err)
	}
	return e.translate(ctx, err)
}

// recordBackup only logs its own failure, since a database that takes no writes is the one that most needs a backup.
func (e *edge) recordBackup(ctx context.Context, detail string) {
	token := callOf(ctx).token
	change := store.Change{UserName: token.UserName, TokenName: token.Name, Action: "backup", Target: "/backup", Detail: detail}
	if err := e.server.Store.Record(ctx, change); err != nil && ctx.Err() == nil {
		e.server.Log.Warn("a backup is missing from the audit record", "user", token.UserName, "token", token.Name, "error", err)
	}
}

// sendBackup answers so that no client can take a failed backup for a whole one.
func (e *edge) sendBackup(ctx context.Context, w http.ResponseWriter, headerDelay time.Duration, prepare func() (*server.Backup, error)) {
	w.Header().Set("Content-Type", bytesType)
	stopDelay := sendHeadersAfter(w, headerDelay)
	backup, err := prepare()
	headersSent := stopDelay()
	if err != nil && headersSent && readsTrailers(callOf(ctx)) {
		w.Header().Set(errorTrailer, e.translate(ctx, err).Detail)
		return
	}
	if err != nil {
		e.failAnswer(ctx, w, err)
		return
	}
	defer backup.Close()
	if !headersSent {
		w.Header().Set("Content-Length", strconv.FormatInt(backup.Size, 10))
	}
	if _, err := io.Copy(w, backup); err != nil {
		e.server.Log.Warn("a backup broke off while it was sent", "error", err)
		panic(http.ErrAbortHandler)
	}
}

// sendHeadersAfter keeps a client from giving up on a slow answer. Nothing else may use w until stop has returned.
func sendHeadersAfter(w http.ResponseWriter, delay time.Duration) (stop func() (sent bool)) {
	flushed := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		defer close(flushed)
		w.Header().Set("Trailer", errorTrailer)
		_ = http.NewResponseController(w).Flush() // a client that has gone ends the request's context
	})
	return func() bool {
		if timer.Stop() {
			return false
		}
		<-flushed
		return true
	}
}

// readsTrailers is false for a browser, which may announce trailers but saves a download whatever they say.
func readsTrailers(c *call) bool {
	return c.cookie() == "" && strings.Contains(c.request.Header.Get("TE"), "trailers")
}
