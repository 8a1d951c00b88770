package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"ringside/scheduler"
	"ringside/scheduler/lifecycle"
	"ringside/server"
	"ringside/server/access"
	"ringside/server/live"
	"ringside/spec"
	"ringside/store"
)

const problemType = "application/problem+json"

// problem is a [spec.Problem] that huma can send.
type problem struct{ spec.Problem }

func (p *problem) GetStatus() int            { return p.Status }
func (p *problem) ContentType(string) string { return problemType }

func newProblem(status int, format string, args ...any) *problem {
	return &problem{spec.Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}}
}

func invalidProblem(status int, invalid spec.Invalid) *problem {
	p := newProblem(status, "%v", invalid)
	p.Errors = invalid
	return p
}

func tooLarge(err *http.MaxBytesError) *problem {
	return newProblem(http.StatusRequestEntityTooLarge, "the body is larger than this route's limit of %d bytes (%viB)", err.Limit, spec.Size(err.Limit))
}

func writeProblem(w http.ResponseWriter, p *problem) {
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // It fails only if the client has gone.
}

// translate gives an error its status. The cause of one that is the server's own
// fault goes to the log, and not to the client.
func (e *edge) translate(ctx context.Context, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if p, ok := errors.AsType[*spec.Problem](err); ok {
		return &problem{*p}
	}
	if forbidden, ok := errors.AsType[server.ForbiddenError](err); ok {
		return newProblem(http.StatusForbidden, "%v", forbidden)
	}
	if invalid, ok := errors.AsType[spec.Invalid](err); ok {
		return invalidProblem(http.StatusUnprocessableEntity, invalid)
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(large)
	}
	if broken, ok := errors.AsType[brokenBody](err); ok {
		return newProblem(http.StatusBadRequest, "the body broke off: %v", broken)
	}
	if why, ok := errors.AsType[live.UnavailableError](err); ok {
		return newProblem(http.StatusConflict, "%v", why)
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		return newProblem(http.StatusNotFound, "%v", err)
	case errors.Is(err, store.ErrAttemptEnded), errors.Is(err, store.ErrConflict), errors.Is(err, scheduler.ErrKeyReused):
		return newProblem(http.StatusConflict, "%v", err)
	case errors.Is(err, lifecycle.ErrNeedsAdmin):
		return newProblem(http.StatusForbidden, "%v", err)
	case errors.Is(err, access.ErrUnknown):
		return newProblem(http.StatusUnauthorized, "%v", err)
	case errors.Is(err, access.ErrTooManyGuesses):
		return newProblem(http.StatusTooManyRequests, "%v", err)
	case errors.Is(err, store.ErrObjectMissing):
		return newProblem(http.StatusNotFound, "%v", err)
	case errors.Is(err, store.ErrObjectsAway):
		return newProblem(http.StatusServiceUnavailable, "%v; try again", err)
	case store.IsFull(err):
		return newProblem(http.StatusInsufficientStorage, "the disk of the server's database is full, so nothing was changed; free some space there")
	case ctx.Err() == nil && store.IsAway(err):
		return newProblem(http.StatusServiceUnavailable, "the server cannot reach its database; try again")
	case ctx.Err() != nil:
		return newProblem(http.StatusServiceUnavailable, "the server is shutting down; try again")
	}
	e.server.Log.Error("request failed", "error", err)
	return newProblem(http.StatusInternalServerError, "the server could not do that; its log has the cause")
}

var errClientGone = errors.New("the client has gone")

// failAnswer ends an answer that a handler writes itself. Once the status has
// gone out, only a broken connection can say that the answer is not whole.
func (e *edge) failAnswer(ctx context.Context, w http.ResponseWriter, err error) {
	if errors.Is(err, errClientGone) {
		return
	}
	problem := e.translate(ctx, err)
	if started, ok := w.(gin.ResponseWriter); ok && !started.Written() {
		writeProblem(w, problem)
		return
	}
	panic(http.ErrAbortHandler)
}

// huma makes its own errors, for parameters and bodies that fail validation, through this variable.
func init() {
	huma.NewError = func(status int, message string, errs ...error) huma.StatusError {
		var invalid spec.Invalid
		for _, err := range errs {
			if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
				return tooLarge(large)
			}
			if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
				_, field, _ := strings.Cut(detail.Location, ".") // as in query.limit
				invalid = append(invalid, spec.FieldError{Field: field, Message: "is not valid: " + detail.Message})
			}
		}
		if invalid == nil {
			return newProblem(status, "%s", message)
		}
		return invalidProblem(status, invalid)
	}
}
