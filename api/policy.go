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

// cookie is the session that stood for the token. It is empty if the caller presented the token itself.
func (c *call) cookie() string {
	if _, isBearer := bearerToken(c.request); isBearer {
		return ""
	}
	cookie, err := c.request.Cookie(cookieName(c.request))
	if err != nil {
		return ""
	}
	return cookie.Value
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// whileValid returns a context that ends when the caller's token is revoked, or the caller signs out. Call stop when done.
func (e *edge) whileValid(ctx context.Context) (_ context.Context, stop func()) {
	call := callOf(ctx)
	return e.server.Access.WhileValid(ctx, call.token, call.cookie())
}

// admit enforces a policy on a request. If it reports false, it has already written the error.
func (e *edge) admit(c *gin.Context, p policy) bool {
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Cache-Control", "no-store")
	limit := cmp.Or(p.maxBody, smallBody)
	token, err := e.checkRequest(c, p.roles, limit)
	if err != nil {
		if c.Request.ContentLength != 0 {
			c.Header("Connection", "close") // Otherwise net/http reads the whole body before it answers.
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
	c.Request.Body = &idleLimitedBody{http.MaxBytesReader(c.Writer, c.Request.Body, limit), http.NewResponseController(c.Writer)}
	// Each route knows what it takes, and curl -d labels everything as a form.
	c.Request.Header.Set("Content-Type", "application/json")
	current.request = c.Request
	return true
}

// checkRequest returns the caller's token, if the caller may make the request. It is nil on a route that needs none.
func (e *edge) checkRequest(c *gin.Context, roles []spec.Role, maxBody int64) (*store.Token, error) {
	token, err := e.authorise(c.Request, roles)
	if err != nil {
		return nil, err
	}
	if token != nil && token.Role == spec.RoleWorker {
		if err := e.confineWorker(c); err != nil {
			return nil, err
		}
	}
	if c.Request.ContentLength > maxBody {
		return nil, &http.MaxBytesError{Limit: maxBody}
	}
	return token, nil
}

// isBrowsing reports whether a request is a user's read, which may be slow and so uses a separate pool of connections.
// The reads of websockets and workers are small.
func isBrowsing(c *gin.Context, token *store.Token) bool {
	return c.Request.Method == http.MethodGet && token != nil && token.Role != spec.RoleWorker && !c.IsWebsocket()
}

// authorise returns the caller's token if it has one of the roles. With no roles, a route needs no token.
func (e *edge) authorise(r *http.Request, roles []spec.Role) (*store.Token, error) {
	if roles == nil {
		return nil, checkOrigin(r)
	}
	token, err := e.authenticate(r)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(roles, token.Role) {
		return nil, newProblem(http.StatusForbidden, "this token's role is %s, and the route needs %s", token.Role, joinRoles(roles, " or "))
	}
	return token, nil
}

// authenticate finds the caller's token from the Authorization header, or else from a browser's cookie.
func (e *edge) authenticate(r *http.Request) (*store.Token, error) {
	if secret, isBearer := bearerToken(r); isBearer {
		return e.server.Access.ByTokenFrom(r.Context(), r.RemoteAddr, secret)
	}
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return nil, newProblem(http.StatusUnauthorized, "this route needs a token; send Authorization: Bearer TOKEN")
	}
	if err := checkOrigin(r); err != nil {
		return nil, err
	}
	return e.server.Access.BySession(r.Context(), cookie.Value)
}

func bearerToken(r *http.Request) (secret string, found bool) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(secret), strings.EqualFold(scheme, "Bearer")
}

func checkOrigin(r *http.Request) error {
	if fromAnotherSite(r) {
		return newProblem(http.StatusForbidden, "a page on another site may not use this browser's session")
	}
	return nil
}

// fromAnotherSite reports whether a browser sent the request for a page that is not ours.
func fromAnotherSite(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin == "" || r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		return false
	}
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" {
		return true
	}
	// A proxy that rewrites Host passes the browser's on in this header. Another site's page cannot set it:
	// a websocket takes no headers, and any other request would need a preflight, which is never granted.
	forwarded, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ",")
	return !strings.EqualFold(parsed.Host, r.Host) && !strings.EqualFold(parsed.Host, strings.TrimSpace(forwarded))
}

// cookieName includes the port, because browsers share cookies among the ports of a
// host, and people tunnel several clusters to localhost.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return strings.TrimSuffix("ringside_"+port, "_")
}
