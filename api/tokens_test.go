package api

import (
	"strings"
	"testing"

	"ringside/spec"
)

func TestATokensNameIsTrimmedAndMayNotBeBlank(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for _, name := range []string{" ", `\u00a0`, `\u200b \ufeff`, `a\u007fb`} {
		s.want(s.call(adminToken, "POST", "/tokens", `{"role": "member", "name": "`+name+`"}`), 422, "blank or not printable")
	}
	s.want(s.call(adminToken, "POST", "/tokens", `{"role": "member", "name": "\ufeffada ", "user": " "}`), 201, `"name":"ada"`, `"user":"ada"`)
}

func TestATokenThatActsAsAnExistingUserComesWithAWarning(t *testing.T) {
	t.Parallel()
	s := serve(t)
	gone := decode[spec.Token](s, s.call(adminToken, "POST", "/tokens", `{"name": "bob", "role": "member"}`))
	s.want(s.call(gone.Token, "POST", "/runs", trivialSpec), 201)
	s.want(s.call(adminToken, "DELETE", "/tokens/"+gone.ID, ""), 204)
	s.want(s.call(adminToken, "GET", "/audit?limit=1", ""), 200, `"action":"revokeToken"`, "(bob, member)")

	for _, step := range []struct{ body, want string }{
		{`{"name": "ada", "role": "member"}`, ""},
		{`{"name": "ada", "role": "member"}`, "who already has a token"},
		{`{"name": "laptop", "user": "ada", "role": "member"}`, ""},
		{`{"name": "bob", "role": "member"}`, "who has runs or secrets"},
		{`{"name": "admin", "role": "member"}`, "who is an admin"},
		{`{"name": "wall", "user": "admin", "role": "viewer"}`, "who is an admin"},
		{`{"name": "ada", "role": "worker"}`, ""},
	} {
		got := decode[spec.Token](s, s.want(s.call(adminToken, "POST", "/tokens", step.body), 201)).Warning
		if (got == "") != (step.want == "") || !strings.Contains(got, step.want) {
			t.Errorf("%s: the warning is %q, want %q", step.body, got, step.want)
		}
	}
}
