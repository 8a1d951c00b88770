package api

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"ringside/server/access"
	"ringside/spec"
	"ringside/store"
)

// SignIn is the body that trades a token for a cookie.
type SignIn struct {
	Token string `json:"token"`
}

type signedIn struct {
	SetCookie http.Cookie `header:"Set-Cookie"`
	Body      spec.Identity
}

type signedOut struct {
	SetCookie http.Cookie `header:"Set-Cookie"`
}

func (e *edge) addSessionRoutes() {
	add(e, route{id: "signIn", method: http.MethodPost, path: "/session", summary: "Sign a browser in"}, e.signIn)
	add(e, route{id: "getSession", method: http.MethodGet, path: "/session", summary: "Say who is calling", policy: policy{roles: everyRole}},
		func(ctx context.Context, _ *struct{}) (*body[spec.Identity], error) {
			return reply(callOf(ctx).token.Identity(), nil)
		})
	add(e, route{id: "signOut", method: http.MethodDelete, path: "/session", summary: "Sign a browser out", policy: policy{roles: everyRole}}, e.signOut)
}

func (e *edge) signIn(ctx context.Context, in *body[SignIn]) (*signedIn, error) {
	token, err := e.server.Access.ByTokenFrom(ctx, callOf(ctx).request.RemoteAddr, strings.TrimSpace(in.Body.Token))
	if err != nil {
		return nil, err
	}
	if token.Role == spec.RoleWorker {
		return nil, newProblem(http.StatusForbidden, "that is a worker's token; sign in with an admin's, a member's or a viewer's")
	}
	cookie, err := e.startSession(callOf(ctx).request, token)
	return &signedIn{cookie, token.Identity()}, err
}

func (e *edge) signOut(ctx context.Context, _ *struct{}) (*signedOut, error) {
	r := callOf(ctx).request
	if err := e.endSessions(ctx, r); err != nil {
		return nil, err
	}
	return &signedOut{sessionCookie(r, "", -time.Second)}, nil
}

func (e *edge) endSessions(ctx context.Context, r *http.Request) error {
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		if err := e.server.Access.EndSession(ctx, cookie.Value); err != nil {
			return err
		}
	}
	return nil
}

// followLink signs a browser in by the link that `ringside up` prints.
func (e *edge) followLink(c *gin.Context) {
	c.Header("Cache-Control", "no-store")
	token, err := e.server.Access.ByLink(c.Request.Context(), c.Query("code"))
	if errors.Is(err, access.ErrUnknown) {
		e.server.Log.Warn("refused a sign-in link that is wrong or has expired", "from", c.Request.RemoteAddr)
		c.Redirect(http.StatusSeeOther, "/?signin=expired")
		return
	}
	if err != nil {
		writeProblem(c.Writer, e.translate(c.Request.Context(), err))
		return
	}
	cookie, err := e.startSession(c.Request, token)
	if err != nil {
		writeProblem(c.Writer, e.translate(c.Request.Context(), err))
		return
	}
	http.SetCookie(c.Writer, &cookie)
	c.Redirect(http.StatusSeeOther, "/")
}

// startSession ends the session that the new cookie replaces, whose sockets no later sign-out could close.
func (e *edge) startSession(r *http.Request, token *store.Token) (http.Cookie, error) {
	if err := e.endSessions(r.Context(), r); err != nil {
		return http.Cookie{}, err
	}
	secret, err := e.server.Access.NewSession(r.Context(), token)
	return sessionCookie(r, secret, access.SessionLife), err
}

func sessionCookie(r *http.Request, value string, life time.Duration) http.Cookie {
	return http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}
