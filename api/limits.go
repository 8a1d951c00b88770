package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"ringside/server/access"
	"ringside/spec"
	"ringside/store"
)

func (e *edge) addLimitRoutes() {
	request := &huma.RequestBody{Required: true, Content: content(schemaOf[spec.Limit](e), "application/json")}
	add(e, route{id: "listLimits", method: http.MethodGet, path: "/limits", summary: "List the caps on members' priority, timeout and grace", policy: policy{roles: readers}},
		func(ctx context.Context, _ *struct{}) (*body[spec.LimitList], error) {
			return reply(store.Get(ctx, e.server.Store, listLimits))
		})
	add(e, route{id: "setDefaultLimit", method: http.MethodPut, path: "/limits/default", summary: "Replace the limit of all members", policy: policy{roles: admins}, request: request},
		func(ctx context.Context, _ *struct{}) (*struct{}, error) {
			return nil, e.setLimit(ctx, store.DefaultLimit)
		})
	add(e, route{id: "deleteDefaultLimit", method: http.MethodDelete, path: "/limits/default", summary: "Lift the limit of all members", policy: policy{roles: admins}},
		func(ctx context.Context, _ *struct{}) (*struct{}, error) {
			return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error { return tx.DeleteLimit(store.DefaultLimit) })
		})
	add(e, route{id: "setLimit", method: http.MethodPut, path: "/limits/users/{user}", summary: "Replace a user's own limit", policy: policy{roles: admins}, request: request},
		func(ctx context.Context, in *UserPath) (*struct{}, error) {
			user, err := in.name()
			if err != nil {
				return nil, err
			}
			return nil, e.setLimit(ctx, user)
		})
	add(e, route{id: "deleteLimit", method: http.MethodDelete, path: "/limits/users/{user}", summary: "Remove a user's own limit, so that the default applies", policy: policy{roles: admins}},
		func(ctx context.Context, in *UserPath) (*struct{}, error) {
			user, err := in.name()
			if err != nil {
				return nil, err
			}
			return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error { return tx.DeleteLimit(user) })
		})
}

func listLimits(r store.Reader) (spec.LimitList, error) {
	list, err := r.Limits()
	if err != nil {
		return list, err
	}
	tokens, err := r.Tokens()
	if err != nil {
		return list, err
	}
	for i, own := range list.Users {
		list.Users[i].Warning = access.LimitWarning(tokens, own.User)
	}
	return list, nil
}

func (e *edge) setLimit(ctx context.Context, user string) error {
	data, err := io.ReadAll(callOf(ctx).request.Body)
	if err != nil {
		return err
	}
	limit, err := spec.ParseLimit(data)
	if err != nil {
		return err
	}
	detail, err := json.Marshal(limit)
	if err != nil {
		return err
	}
	return e.server.Store.Write(ctx, func(tx *store.Tx) error {
		tx.Detail(string(detail))
		return tx.SetLimit(user, limit)
	})
}
