package api

import (
	"slices"
	"strings"
	"testing"

	"ringside/spec"
)

func TestAnUpdateAppliesWholeOrNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	s := serve(t)
	ann := s.token("ann", spec.RoleMember)
	const submitted = trivialSpec + "tags: [a, b, a]\ntimeout: 1h\nsignal: {name: USR1}"
	s.want(s.call(ann, "POST", "/runs", submitted, "Idempotency-Key", "k"), 201, `"tags":["a","b"]`)

	for bad, want := range map[string]string{
		`"prioirty": 1`:        "prioirty is not a known key; did you mean priority",
		`"priority": null`:     "priority is null",
		`"priority": "1"`:      "priority must be a number",
		`"priority": 1.5`:      "not a whole number",
		`"priority": 10000000`: "too large",
		`"timeout": "-1h"`:     "not a duration",
		`"timeout": "30s"`:     "signal.before of 1m",
		`"held": "yes"`:        "held must be true or false",
		`"tags": "a"`:          "must be a list",
		`"tags": [null]`:       "tags[0] is null",
		`"tags": ["a", ""]`:    "tags[1] is empty",
		`"add_tags": ["a\nb"]`: "add_tags[0] holds a control character",
		`"add_tags": [` + strings.Repeat(`"a",`, spec.MaxTags) + `"a"]`: "at most 32",
		`"add_tags": ["c"], "remove_tags": ["c"]`:                       "choose one",
	} {
		s.want(s.call(ann, "PATCH", "/runs/1", `{"notes": "half", `+bad+`}`), 422, want)
	}
	for _, bad := range []string{"", "{}", "[]", "null", "priority: 1"} {
		s.want(s.call(ann, "PATCH", "/runs/1", bad), 422, "a JSON object with any of")
	}
	s.want(s.call(s.token("bob", spec.RoleMember), "PATCH", "/runs/1", `{"notes": "bob's"}`), 403, "belongs to ann")
	if notes := decode[spec.Run](s, s.call(ann, "GET", "/runs/1", "")).Spec.Notes; notes != "" {
		t.Errorf("a refused update left the notes %q", notes)
	}

	const change = `{"priority": 3, "timeout": "2d", "add_tags": ["c"], "remove_tags": ["a"], "notes": "two\nlines"}`
	wants := []string{`"id":"1"`, `"priority":3`, `"timeout":"48h"`, `"tags":["b","c"]`, `"notes":"two\nlines"`}
	s.want(s.call(ann, "PATCH", "/runs/1", change), 200, wants...)
	s.want(s.call(ann, "POST", "/runs", submitted, "Idempotency-Key", "k"), 201, wants...)
	s.want(s.call(ann, "POST", "/runs", submitted+"\npriority: 3", "Idempotency-Key", "k"), 409)
	s.want(s.call(adminToken, "GET", "/audit?limit=100", ""), 200, `"action":"updateRun","target":"/runs/1","detail":"priority from 0 to 3, timeout from 1h to 48h`)

	s.want(s.call(ann, "POST", "/runs/1/cancel", ""), 200)
	s.want(s.call(ann, "PATCH", "/runs/1", `{"held": true}`), 409, "only its tags and notes")
	if run := decode[spec.Run](s, s.want(s.call(ann, "PATCH", "/runs/1", `{"tags": [], "notes": ""}`), 200)); run.Spec.Tags != nil || run.Spec.Notes != "" {
		t.Errorf("the tags are %q and the notes %q, want both cleared", run.Spec.Tags, run.Spec.Notes)
	}
}

func TestASecretInTagsOrNotesIsMasked(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.want(s.call(adminToken, "PUT", "/secrets/KEY", `{"value": "hunter2"}`), 200)
	s.want(s.call(adminToken, "POST", "/runs", trivialSpec+"tags: [hunter2, '[secret:KEY]']\nnotes: a hunter2"), 201, `"tags":["[secret:KEY]"],"notes":"a [secret:KEY]"`)
	s.want(s.call(adminToken, "PATCH", "/runs/1", `{"tags": ["b hunter2"], "add_tags": ["c hunter2"], "notes": "d hunter2"}`), 200,
		`"tags":["b [secret:KEY]","c [secret:KEY]"],"notes":"d [secret:KEY]"`)
}

func TestOnlyAnAdminReleasesAnAdminsHold(t *testing.T) {
	t.Parallel()
	s := serve(t)
	ann := s.token("ann", spec.RoleMember)
	s.want(s.call(ann, "POST", "/runs", trivialSpec), 201)
	s.want(s.call(ann, "PATCH", "/runs/1", `{"held": true}`), 200, `"held":true,"held_by":"ann"`)
	s.want(s.call(adminToken, "PATCH", "/runs/1", `{"held": true}`), 200, `"held_by":"admin"`)
	s.want(s.call(ann, "PATCH", "/runs/1", `{"held": true}`), 200, `"held_by":"admin"`)
	s.want(s.call(ann, "PATCH", "/runs/1", `{"held": false}`), 403, "held by admin")
	if run := decode[spec.Run](s, s.want(s.call(adminToken, "PATCH", "/runs/1", `{"held": false}`), 200)); run.Held {
		t.Error("the admin's release left the run held")
	}
}

func TestRunsAreFilteredExactlyAndPaged(t *testing.T) {
	t.Parallel()
	s := serve(t)
	ann := s.token("ann", spec.RoleMember)
	anna := s.token("anna", spec.RoleMember)
	for i, tags := range []string{"[a_b]", "[axb, 'x,y']", "[a_b, 'x,y']", "[A_B]", "[a_b]"} {
		s.want(s.call([]string{ann, anna}[i%2], "POST", "/runs", trivialSpec+"tags: "+tags), 201)
	}
	s.want(s.call(ann, "PATCH", "/runs/5", `{"tags": ["new"]}`), 200)
	s.want(s.call(ann, "POST", "/runs/1/cancel", ""), 200)
	s.want(s.call(anna, "POST", "/groups", trivialSpec+"tags: [sweep]\nmatrix: {N: [1, 2]}"), 201)
	s.want(s.call(ann, "GET", "/runs?group=first", ""), 422, "not a group's id")
	for query, want := range map[string][]string{
		"user=ann":                         {"5", "3", "1"},
		"user=an%25":                       nil,
		"user=%00%ff":                      nil,
		"tag=a_b":                          {"3", "1"},
		"tag=%25":                          nil,
		"group=1":                          {"7", "6"},
		"group=2":                          nil,
		"tag=sweep":                        {"7", "6"},
		"tag=new":                          {"5"},
		"tag=x,y":                          {"3", "2"},
		"tag=x,y&tag=a_b":                  {"3"},
		"tag=x,y&user=anna":                {"2"},
		"tag=a_b&state=queued":             {"3"},
		"tag=&user=ann&sort=oldest&q=true": {"1", "3", "5"},
	} {
		if got := s.listRunIDs(query, 1); !slices.Equal(got, want) {
			t.Errorf("%s lists %v, want %v", query, got, want)
		}
	}
}
