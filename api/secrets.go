package api

import (
	"context"
	"net/http"

	"ringside/spec"
	"ringside/store"
)

func (e *edge) addSecretRoutes() {
	add(e, route{id: "listSecrets", method: http.MethodGet, path: "/secrets", summary: "List your secrets' names", policy: policy{roles: writers}}, e.listSecrets)
	add(e, route{id: "setSecret", method: http.MethodPut, path: "/secrets/{name}", summary: "Store a secret", policy: policy{roles: writers, maxBody: 256 << 10}},
		func(ctx context.Context, in *setSecretInput) (*body[spec.Secret], error) {
			return reply(e.server.Secrets.Set(ctx, callOf(ctx).token.UserName, in.Name, in.Body.Value))
		})
	add(e, route{id: "deleteSecret", method: http.MethodDelete, path: "/secrets/{name}", summary: "Delete a secret", policy: policy{roles: writers}},
		func(ctx context.Context, in *SecretPath) (*struct{}, error) {
			return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error { return tx.DeleteSecret(callOf(ctx).token.UserName, in.Name) })
		})
}

// SecretPath names one of the caller's secrets.
type SecretPath struct {
	Name string `path:"name"`
}

type setSecretInput struct {
	SecretPath
	Body spec.SecretValue
}

func (e *edge) listSecrets(ctx context.Context, _ *struct{}) (*body[spec.SecretList], error) {
	stored, err := store.Get(ctx, e.server.Store, func(r store.Reader) ([]store.Secret, error) { return r.Secrets(callOf(ctx).token.UserName) })
	if err != nil {
		return nil, err
	}
	list := spec.SecretList{Secrets: make([]spec.Secret, len(stored))}
	for i, secret := range stored {
		list.Secrets[i] = spec.Secret{Name: secret.Name, UpdatedAt: secret.UpdatedAt.Time()}
	}
	return reply(list, nil)
}
