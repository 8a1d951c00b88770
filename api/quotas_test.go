package api

import (
	"net/http"
	"testing"

	"ringside/spec"
	"ringside/store"
)

func TestAQuotaChangeLeavesTheLimitsThatItDoesNotName(t *testing.T) {
	t.Parallel()
	s := serve(t)
	admin := s.token("root", spec.RoleAdmin)
	for _, step := range []struct{ body, want string }{
		{`{"cpus": 8, "memory": "2T"}`, `"slots":null,"used":0,"cpus":8,"memory":2199023255552}`},
		{`{"slots": 0}`, `"slots":0,"used":0,"cpus":8,"memory":2199023255552}`},
		{`{"memory": 0, "lift": ["cpus"]}`, `"slots":0,"used":0,"memory":0}`},
		{`{"lift": ["slots", "memory"]}`, `"quotas":[]`},
	} {
		s.want(s.call(admin, http.MethodPut, "/quotas/ada", step.body), http.StatusNoContent)
		s.want(s.call(admin, http.MethodGet, "/quotas", ""), http.StatusOK, step.want)
	}
	for body, want := range map[string]string{`{}`: "sets no limit", `{"memory": 16}`: "write 16G", `{"cpus": -1}`: "cpus", `{"lift": ["gpus"]}`: "lift"} {
		s.want(s.call(admin, http.MethodPut, "/quotas/ada", body), http.StatusUnprocessableEntity, want)
	}
}

func TestAQuotaThatWasStoredWithASpaceIsMarkedAndLiftedApart(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.token("ada", spec.RoleMember)
	err := s.Store.Write(t.Context(), func(tx *store.Tx) error { return tx.SetQuota(store.Quota{UserName: "ada ", Slots: new(1)}) })
	if err != nil {
		t.Fatal(err)
	}
	s.want(s.call(adminToken, http.MethodPut, "/quotas/ada%20", `{"slots": 2, "memory": "1G"}`), http.StatusNoContent)
	s.want(s.call(adminToken, http.MethodGet, "/quotas", ""), http.StatusOK, `{"user":"ada","slots":2`, `{"user":"ada ","warning":`)
	s.want(s.call(adminToken, http.MethodDelete, "/quotas/ada%20", ""), http.StatusNoContent)
	s.want(s.call(adminToken, http.MethodGet, "/quotas", ""), http.StatusOK, `[{"user":"ada","slots":2,"used":0,"memory":1073741824}]`)
	s.want(s.call(adminToken, http.MethodGet, "/audit", ""), http.StatusOK, `"was 1 slot"`, `"2 slots, 1G of memory; was unlimited"`)
}
