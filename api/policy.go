package api

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"ringside/server/access"
	"ringside/spec"
	"ringside/store"
)

// policy is who may call a route, and how much they may send.
type policy struct {
	roles   []spec.Role // nil for a route that needs no token
	maxBody int64       // default: smallBody
}

const smallBody = 64 << 10

func (p policy) describe() string {
	text := "Needs no token."
	if p.roles != nil {
		text = fmt.Sprintf("Roles: %s.", joinRoles(p.roles, ", "))
	}
	if p.maxBody != 0 {
		text += fmt.Sprintf(" The body may be up to %viB.", spec.Size(p.maxBody))
	}
	return text
}

func joinRoles(roles []spec.Role, separator string) string {
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = string(role)
	}
	return strings.Join(names, separator)
}

// call is what a handler can learn of its request beyond its input.
type call struct {
	token   *store.Token // nil on a route that needs none
	request *http.Request
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// admit holds a request to a policy. If it reports false, it has answered.
func (e *edge) admit(c *gin.Context, p policy) bool {
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Cache-Control", "no-store")
	token, err := e.authorise(c.Request, p.roles)
	if err == nil && token != nil && token.Role == spec.RoleWorker {
		err = e.confineWorker(c)
	}
	limit := cmp.Or(p.maxBody, smallBody)
	if err == nil && c.Request.ContentLength > limit {
		err = &http.MaxBytesError{Limit: limit}
	}
	if err != nil {
		if c.Request.ContentLength != 0 {
			c.Header("Connection", "close") // or the server would read the body before it answers
		}
		writeProblem(c.Writer, e.translate(c.Request.Context(), err))
		return false
	}
	current := &call{token: token}
	ctx := context.WithValue(c.Request.Context(), callKey{}, current)
	if isBrowsing(c, token) {
		ctx = store.Browsing(ctx)
	}
	c.Request = c.Request.WithContext(ctx)
	c.Request.Body = &patientBody{http.MaxBytesReader(c.Writer, c.Request.Body, limit), http.NewResponseController(c.Writer)}
	// Each route knows what it takes, and curl -d labels everything as a form.
	c.Request.Header.Set("Content-Type", "application/json")
	current.request = c.Request
	return true
}

// isBrowsing reports whether a request is a user's read. A websocket's reads are small, and so are a worker's.
func isBrowsing(c *gin.Context, token *store.Token) bool {
	return c.Request.Method == http.MethodGet && token != nil && token.Role != spec.RoleWorker && !c.IsWebsocket()
}

func (e *edge) authorise(r *http.Request, roles []spec.Role) (*store.Token, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	cookie, noCookie := r.Cookie(cookieName(r))
	var token *store.Token
	var err error
	switch {
	case strings.EqualFold(scheme, "Bearer") && roles != nil:
		token, err = e.server.Access.ByTokenFrom(r.Context(), r.RemoteAddr, strings.TrimSpace(secret))
	case roles != nil && noCookie != nil:
		err = newProblem(http.StatusUnauthorized, "this route needs a token; send Authorization: Bearer TOKEN")
	case fromAnotherSite(r):
		err = newProblem(http.StatusForbidden, "a page on another site may not use this browser's session")
	case roles != nil:
		token, err = e.server.Access.BySession(r.Context(), cookie.Value)
	}
	if err == nil && roles != nil && !slices.Contains(roles, token.Role) {
		err = newProblem(http.StatusForbidden, "this token's role is %s, and the route needs %s", token.Role, joinRoles(roles, " or "))
	}
	return token, err
}

// fromAnotherSite reports whether a browser sent the request for a page that is not ours.
func fromAnotherSite(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin == "" || r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		return false
	}
	parsed, err := url.Parse(origin)
	return err != nil || !strings.EqualFold(parsed.Host, r.Host)
}

// cookieName holds the port, because browsers share cookies among the ports of a
// host, and people tunnel several clusters to localhost.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return strings.TrimSuffix("ringside_"+port, "_")
}

// ownRun reads a run that the caller may change.
func (e *edge) ownRun(ctx context.Context, path RunPath) (*store.Run, error) {
	run, err := store.Get(ctx, e.server.Store, path.run)
	if err == nil && !access.MayChange(callOf(ctx).token, run) {
		err = newProblem(http.StatusForbidden, "run %d belongs to %s; only they or an admin may do that", run.ID, run.UserName)
	}
	return run, err
}
