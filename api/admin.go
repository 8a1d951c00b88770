package api

import (
	"context"
	"math"
	"net/http"
	"strconv"

	"ringside/spec"
	"ringside/store"
)

func (e *edge) addAdminRoutes() {
	admin := policy{roles: admins}
	add(e, route{id: "createToken", method: http.MethodPost, path: "/tokens", summary: "Make a token", status: http.StatusCreated, policy: admin},
		func(ctx context.Context, in *body[spec.Identity]) (*body[spec.Token], error) {
			return reply(e.server.Access.CreateToken(ctx, in.Body))
		})
	add(e, route{id: "listTokens", method: http.MethodGet, path: "/tokens", summary: "List tokens", policy: admin}, e.listTokens)
	add(e, route{id: "revokeToken", method: http.MethodDelete, path: "/tokens/{id}", summary: "Revoke a token, and close its sockets", policy: admin}, e.revokeToken)
	add(e, route{id: "listChanges", method: http.MethodGet, path: "/audit", summary: "Read the audit record", policy: admin}, e.listChanges)
}

func (e *edge) listTokens(ctx context.Context, _ *struct{}) (*body[spec.TokenList], error) {
	tokens, err := store.Get(ctx, e.server.Store, store.Reader.Tokens)
	if err != nil {
		return nil, err
	}
	list := spec.TokenList{Tokens: make([]spec.TokenInfo, len(tokens))}
	for i := range tokens {
		list.Tokens[i] = tokens[i].Describe()
	}
	return reply(list, nil)
}

type tokenInput struct {
	ID string `path:"id"`
}

func (e *edge) revokeToken(ctx context.Context, in *tokenInput) (*struct{}, error) {
	id, err := strconv.ParseInt(in.ID, 10, 64)
	if err != nil {
		return nil, newProblem(http.StatusNotFound, "%.40q is not a token's id; GET %s/tokens lists them", in.ID, Prefix)
	}
	return nil, e.server.Access.Revoke(ctx, id)
}

func (e *edge) listChanges(ctx context.Context, in *Paging) (*body[spec.ChangeList], error) {
	before, err := parseCursor("cursor", in.Cursor, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	changes, err := store.Get(ctx, e.server.Store, func(r store.Reader) ([]store.Change, error) { return r.Audit(before, in.Limit+1) })
	if err != nil {
		return nil, err
	}
	list := spec.ChangeList{Changes: []spec.Change{}}
	changes, list.Next = trim(changes, in.Limit, func(last *store.Change) string { return store.FormatID(last.ID) })
	for _, change := range changes {
		list.Changes = append(list.Changes, change.Describe())
	}
	return reply(list, nil)
}
