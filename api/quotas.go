package api

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"ringside/spec"
	"ringside/store"
)

func (e *edge) addQuotaRoutes() {
	add(e, route{id: "listQuotas", method: http.MethodGet, path: "/quotas", summary: "List users' quotas and use", policy: policy{roles: readers}},
		func(ctx context.Context, _ *struct{}) (*body[spec.QuotaList], error) {
			return reply(store.Get(ctx, e.server.Store, listQuotas))
		})
	add(e, route{id: "setQuota", method: http.MethodPut, path: "/quotas/{user}", summary: "Limit the slots that a user's runs hold", policy: policy{roles: admins}},
		func(ctx context.Context, in *setQuotaInput) (*struct{}, error) {
			return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error { return tx.SetQuota(in.User, &in.Body.Slots) })
		})
	add(e, route{id: "deleteQuota", method: http.MethodDelete, path: "/quotas/{user}", summary: "Lift a user's quota", policy: policy{roles: admins}},
		func(ctx context.Context, in *UserPath) (*struct{}, error) {
			return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error { return tx.SetQuota(in.User, nil) })
		})
}

// UserPath names a user.
type UserPath struct {
	User string `path:"user" maxLength:"100"`
}

type setQuotaInput struct {
	UserPath
	Body spec.QuotaLimit
}

func listQuotas(r store.Reader) (spec.QuotaList, error) {
	list := spec.QuotaList{Quotas: []spec.Quota{}}
	quotas, err := r.Quotas()
	if err != nil {
		return list, err
	}
	used, err := r.SlotsInUse()
	if err != nil {
		return list, err
	}
	users := maps.Clone(quotas)
	maps.Copy(users, used)
	for _, user := range slices.Sorted(maps.Keys(users)) {
		quota := spec.Quota{User: user, Used: used[user]}
		if slots, limited := quotas[user]; limited {
			quota.Slots = &slots
		}
		list.Quotas = append(list.Quotas, quota)
	}
	return list, nil
}
