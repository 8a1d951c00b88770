package api

import (
	"strings"
	"testing"

	"ringside/client"
	"ringside/spec"
)

func TestAGroupsResultsComeInPagesAndByName(t *testing.T) {
	t.Parallel()
	s := serve(t)
	group := decode[spec.Group](s, s.call(adminToken, "POST", "/groups", sweep))
	path := "/groups/" + group.ID + "/results"
	s.call(adminToken, "POST", "/runs/"+group.Runs[1].ID+"/metrics", `{"series": [{"name": "acc", "points": [[1, 0.5]]}, {"name": "loss", "points": [[1, 2], [2, "NaN"]]}]}`)
	s.want(s.call(adminToken, "GET", path, ""), 200, `"names":["acc","loss"]`, `"parameters":{"LR":"1e-4","SEED":"007"},"values":{"acc":0.5,"loss":"NaN"}`)
	s.want(s.call(adminToken, "GET", path+"?limit=1", ""), 200, `"next":"`+group.Runs[0].ID+`"`)
	s.want(s.call(adminToken, "GET", path+"?limit=1001", ""), 422)
	s.want(s.call(adminToken, "GET", path+"?name=a"+strings.Repeat(",a", maxResultNames), ""), 422)
	s.want(s.call(adminToken, "GET", "/groups/99/results", ""), 404)

	c := s.client()
	page, err := c.GroupResults(t.Context(), group.ID, client.ResultQuery{Names: []string{"acc", "other"}, Cursor: group.Runs[0].ID})
	if err != nil || len(page.Runs) != 1 {
		t.Fatalf("got %+v and %v, want the second run", page, err)
	}
	if values := page.Runs[0].Values; len(values) != 1 || values["acc"] != 0.5 {
		t.Errorf("got %v, want only an acc of 0.5", values)
	}
}
