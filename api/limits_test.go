package api

import (
	"testing"

	"ringside/spec"
)

func TestALimitCapsMembersOnEveryPathAndNotAdmins(t *testing.T) {
	t.Parallel()
	s := serve(t)
	ann := s.token("ann", spec.RoleMember)
	const greedy = trivialSpec + "priority: 50\ntimeout: 9h\ngrace: 1h"
	s.want(s.call(ann, "POST", "/runs", greedy, "Idempotency-Key", "before"), 201)
	s.want(s.call(adminToken, "PUT", "/limits/default", `{"max_priority": 10, "max_timeout": "2h", "max_grace": "5s"}`), 204)

	refusals := []string{"is 50, over your limit of 10", "is 9h, over your limit of 2h", "is 1h, over your limit of 5s", `"line":3`, "--max-priority"}
	s.want(s.call(ann, "POST", "/runs", greedy), 422, refusals...)
	s.want(s.call(ann, "POST", "/groups", greedy+"\nmatrix: {N: [1, 2]}"), 422, refusals...)
	s.want(s.call(ann, "POST", "/reviews", greedy), 200, refusals...)
	s.want(s.call(ann, "POST", "/runs", trivialSpec+"signal: {name: USR1, before: 3h}"), 422, "your limit of 2h")
	s.want(s.call(adminToken, "POST", "/reviews", greedy), 200, `"errors":[]`)
	s.want(s.call(adminToken, "POST", "/runs", greedy), 201, `"priority":50`)
	s.want(s.call(ann, "POST", "/runs", greedy, "Idempotency-Key", "before"), 201, `"id":"1"`)
	for range 2 {
		s.want(s.call(ann, "POST", "/runs", trivialSpec, "Idempotency-Key", "after"), 201, `"id":"3"`, `"timeout":"2h"`, `"grace":"5s"`)
	}

	s.want(s.call(ann, "PATCH", "/runs/3", `{"priority": 11}`), 422, "over your limit of 10")
	s.want(s.call(ann, "PATCH", "/runs/3", `{"timeout": "3h"}`), 422, "over your limit of 2h")
	s.want(s.call(ann, "PATCH", "/runs/3", `{"timeout": "0s"}`), 422, "cannot be removed")
	s.want(s.call(ann, "PATCH", "/runs/3", `{"priority": 10}`), 200)
	s.want(s.call(adminToken, "PATCH", "/runs/3", `{"timeout": "3h"}`), 200)
	s.want(s.call(ann, "PATCH", "/runs/1", `{"timeout": "8h", "tags": ["old"]}`), 200, `"priority":50`)
}

func TestAUsersLimitOverridesTheDefaultFieldByField(t *testing.T) {
	t.Parallel()
	s := serve(t)
	ann := s.token("ann", spec.RoleMember)
	s.want(s.call(adminToken, "PUT", "/limits/default", `{"max_priority": -1, "max_timeout": "2h"}`), 204)
	s.want(s.call(adminToken, "PUT", "/limits/users/%20ann%20", `{"max_timeout": "1d"}`), 204)
	s.want(s.call(ann, "GET", "/limits", ""), 200, `"users":[{"user":"ann","max_timeout":"24h"}]`)
	s.want(s.call(ann, "POST", "/runs", trivialSpec), 201, `"priority":-1`, `"timeout":"24h"`, `"grace":"30s"`)
	s.want(s.call(adminToken, "DELETE", "/limits/users/ann", ""), 204)
	s.want(s.call(ann, "POST", "/runs", trivialSpec), 201, `"timeout":"2h"`)

	s.want(s.call(adminToken, "PUT", "/limits/users/%20", `{"max_priority": 1}`), 422, "not a user's name")
	s.want(s.call(adminToken, "PUT", "/limits/default", `{"max_timeout": "0s"}`), 422, "at least 1s")
	s.want(s.call(adminToken, "PUT", "/quotas/%20ann%20", `{"slots": 1}`), 204)
	s.want(s.call(ann, "GET", "/quotas", ""), 200, `"user":"ann"`)
}
