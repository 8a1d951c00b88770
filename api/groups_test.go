package api

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"ringside/spec"
)

const sweep = "kind: command\nname: train\ncommand: [true]\nmatrix: {LR: [0.10, 1e-4], SEED: [007]}\n"

func TestAGroupIsMadeOnceReadListedAndCancelledByItsOwner(t *testing.T) {
	s := serve(t)
	ada := s.token("ada", spec.RoleMember)
	made := s.want(s.call(ada, "POST", "/groups", sweep, "Idempotency-Key", "k"), 201, `"parameters":{"LR":"0.10","SEED":"007"}`, `"name":"train LR=1e-4 SEED=007"`)
	group := decode[spec.Group](s, made)
	if group.State != spec.Queued || len(group.Runs) != 2 {
		t.Fatalf("got %s with %d runs, want queued with 2", group.State, len(group.Runs))
	}
	path := "/groups/" + group.ID
	s.want(s.call(ada, "POST", "/groups", sweep, "Idempotency-Key", "k"), 201, `{"id":"`+group.ID+`"`)
	s.want(s.call(ada, "POST", "/groups", sweep+"priority: 1", "Idempotency-Key", "k"), 409, "group "+group.ID)
	s.want(s.call(ada, "GET", "/runs/"+group.Runs[1].ID, ""), 200, `"group":"`+group.ID+`"`, `"env":{"LR":"1e-4","SEED":"007"}`)
	if groups := decode[spec.GroupList](s, s.call(ada, "GET", "/groups?user=ada", "")).Groups; len(groups) != 1 {
		t.Errorf("ada has %d groups, want 1", len(groups))
	}
	s.want(s.call(ada, "GET", "/groups?user=bob", ""), 200, `"groups":[]`)

	s.want(s.call(s.token("bob", spec.RoleMember), "POST", path+"/cancel", ""), 403, "belongs to ada")
	s.want(s.call(ada, "POST", path+"/cancel", ""), 200, `"state":"cancelled","reason":"cancelled by ada; 0 of 2 runs succeeded"`)
	s.want(s.call(ada, "GET", path+"/junit.xml", ""), 200, `<testsuites tests="2" failures="2"`)

	s.want(s.call(ada, "DELETE", "/runs/"+group.Runs[0].ID, ""), 204)
	s.want(s.call(ada, "GET", path, ""), 200)
	s.want(s.call(ada, "DELETE", "/runs/"+group.Runs[1].ID, ""), 204)
	s.want(s.call(ada, "GET", path, ""), 404)
}

func TestARefusedGroupCreatesNothing(t *testing.T) {
	s := serve(t)
	ada := s.token("ada", spec.RoleMember)
	s.want(s.call(ada, "POST", "/runs", sweep), 422, "POST /api/v1/groups")
	s.want(s.call(ada, "POST", "/runs", trivialSpec+"after: [prepare]"), 422, `"line":3`)
	s.want(s.call(ada, "POST", "/groups", sweep+"---\n"+trivialSpec+"after: [41]"), 422, `"line":8`, "run 41, which does not exist")
	s.want(s.call(ada, "POST", "/groups", sweep+"after: [train]"), 422, `"line":5`, "cycle")
	s.want(s.call(ada, "POST", "/groups", sweep+"---\n"+trivialSpec+"workdir: src"), 422, "relative path")
	s.want(s.call(ada, "POST", "/groups", sweep+"---\nkind: diagnose\ndiagnose: {drain: true}"), 403)
	s.want(s.call(ada, "POST", "/reviews", sweep+"after: [train]"), 200, "cycle")
	s.want(s.call(ada, "GET", "/groups", ""), 200, `"groups":[]`)
	s.want(s.call(ada, "GET", "/runs", ""), 200, `"runs":[]`)
}

func TestAMatrixHidesSecrets(t *testing.T) {
	s := serve(t)
	s.want(s.call(adminToken, "PUT", "/secrets/KEY", `{"value": "hunter2"}`), 200)
	made := s.want(s.call(adminToken, "POST", "/groups", trivialSpec+"matrix: {A: [hunter2, b]}"), 201, "[secret:KEY]")
	if strings.Contains(made.body, "hunter2") {
		t.Errorf("the secret is in %s", made.body)
	}
}

func TestTheClientPointsAtTheLineOfAFaultAndWaitsForAGroup(t *testing.T) {
	s := serve(t)
	c := s.client()
	submit := func(after string) (spec.Group, error) {
		docs, err := spec.ParseAll(fmt.Appendf(nil, "%s---\n%safter: [%s]", sweep, trivialSpec, after))
		if err != nil {
			t.Fatal(err)
		}
		return c.SubmitGroup(t.Context(), docs)
	}
	_, err := submit("41")
	if invalid, _ := errors.AsType[spec.Invalid](err); len(invalid) != 1 || invalid[0].Line != 8 {
		t.Errorf("got %v, want a fault on line 8", err)
	}

	group, err := submit("train")
	if err != nil {
		t.Fatal(err)
	}
	for _, run := range group.Runs[:2] {
		s.want(s.call(adminToken, "POST", "/runs/"+run.ID+"/cancel", ""), 200)
	}
	ended, err := c.WaitGroup(t.Context(), group.ID)
	if err != nil || ended.Counts != (spec.GroupCounts{Cancelled: 3}) {
		t.Errorf("got %+v and %v, want 3 cancelled runs", ended, err)
	}
}
