package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"ringside/server/access"
	"ringside/spec"
	"ringside/store"
)

func (e *edge) addQuotaRoutes() {
	add(e, route{id: "listQuotas", method: http.MethodGet, path: "/quotas", summary: "List users' quotas and use", policy: policy{roles: readers}},
		func(ctx context.Context, _ *struct{}) (*body[spec.QuotaList], error) {
			return reply(store.Get(ctx, e.server.Store, listQuotas))
		})
	add(e, route{id: "setQuota", method: http.MethodPut, path: "/quotas/{user}", summary: "Limit the slots, cores and memory that a user's runs hold", policy: policy{roles: admins}},
		func(ctx context.Context, in *setQuotaInput) (*struct{}, error) {
			user, err := in.name()
			if err != nil {
				return nil, err
			}
			return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error { return changeQuota(tx, user, in.Body) })
		})
	add(e, route{id: "deleteQuota", method: http.MethodDelete, path: "/quotas/{user}", summary: "Lift a user's quota", policy: policy{roles: admins}},
		func(ctx context.Context, in *UserPath) (*struct{}, error) {
			return nil, e.server.Store.Write(ctx, func(tx *store.Tx) error { return liftQuota(tx, in.User) })
		})
}

// UserPath names a user.
type UserPath struct {
	User string `path:"user" maxLength:"100"`
}

// name is the user's, without the spaces that a paste leaves around it.
func (p UserPath) name() (string, error) {
	user, ok := access.CleanName(p.User)
	if !ok {
		return "", spec.InvalidField("user", "%q is not a user's name; `ringside token ls` lists them", p.User)
	}
	return user, nil
}

type setQuotaInput struct {
	UserPath
	Body spec.QuotaChange
}

// changeQuota leaves the limits that the change does not name as they are.
func changeQuota(tx *store.Tx, user string, change spec.QuotaChange) error {
	if change.Slots == nil && change.CPUs == nil && change.Memory == nil && len(change.Lift) == 0 {
		return newProblem(http.StatusUnprocessableEntity, "the body sets no limit; give slots, cpus, memory or lift")
	}
	quotas, err := tx.Quotas()
	if err != nil {
		return err
	}
	quota := quotas[user]
	quota.UserName = user
	for _, limit := range change.Lift {
		switch limit {
		case "slots":
			quota.Slots = nil
		case "cpus":
			quota.CPUs = nil
		case "memory":
			quota.Memory = nil
		}
	}
	quota.Slots = cmp.Or(change.Slots, quota.Slots)
	quota.CPUs = cmp.Or(change.CPUs, quota.CPUs)
	quota.Memory = cmp.Or(change.Memory, quota.Memory)
	tx.Detail(describeQuota(quota) + "; was " + describeQuota(quotas[user]))
	return tx.SetQuota(quota)
}

func liftQuota(tx *store.Tx, user string) error {
	quotas, err := tx.Quotas()
	if err != nil {
		return err
	}
	// An earlier release stored a name with the spaces around it. Lifting that quota leaves the real user's.
	if _, stored := quotas[user]; !stored {
		user, _ = access.CleanName(user)
	}
	tx.Detail("was " + describeQuota(quotas[user]))
	return tx.SetQuota(store.Quota{UserName: user})
}

func describeQuota(quota store.Quota) string {
	var limits []string
	if quota.Slots != nil {
		limits = append(limits, spec.Count(*quota.Slots, "slot"))
	}
	if quota.CPUs != nil {
		limits = append(limits, spec.Count(*quota.CPUs, "CPU"))
	}
	if quota.Memory != nil {
		limits = append(limits, fmt.Sprint(*quota.Memory, " of memory"))
	}
	return cmp.Or(strings.Join(limits, ", "), "unlimited")
}

func listQuotas(r store.Reader) (spec.QuotaList, error) {
	list := spec.QuotaList{Quotas: []spec.Quota{}}
	quotas, err := r.Quotas()
	if err != nil {
		return list, err
	}
	uses, err := r.QuotaUses()
	if err != nil {
		return list, err
	}
	tokens, err := r.Tokens()
	if err != nil {
		return list, err
	}
	users := slices.AppendSeq(slices.Collect(maps.Keys(quotas)), maps.Keys(uses))
	slices.Sort(users)
	for _, user := range slices.Compact(users) {
		quota, limited := quotas[user]
		use, holds := uses[user]
		row := spec.Quota{
			User: user, Slots: quota.Slots, CPUs: quota.CPUs, Memory: (*int64)(quota.Memory),
			Used: use.Slots, UsedCPUs: use.CPUs, UsedMemory: int64(use.Memory),
		}
		if limited && !holds {
			row.Warning = access.QuotaWarning(tokens, user)
		}
		list.Quotas = append(list.Quotas, row)
	}
	return list, nil
}
