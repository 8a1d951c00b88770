package api

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"ringside/spec"
)

// allowed has, for every route, the initials of the roles that may call it; "-" is no token.
var allowed = map[string]string{
	"GET /healthz":      "-amvw",
	"GET /signin":       "-amvw",
	"GET /openapi.json": "-amvw",
	"POST /session":     "-amvw",
	"GET /session":      "amvw",
	"DELETE /session":   "amvw",
	"POST /tokens":      "a",

	"GET /progress":            "amv",
	"GET /runs/:id/log-lines":  "amv",
	"GET /runs/:id/log-search": "amv",
	"GET /runs/:id/baseline":   "amv",
	"GET /runs/:id/marks":      "amv",
	"GET /runs/:id/rank-times": "amv",
	"GET /runs/:id/timeline":   "amv",
	"POST /node-offers":        "am",
	"GET /examples":            "amv",
	"POST /reviews":            "am",

	"GET /runs/:id/stacks":            "amv",
	"POST /runs/:id/profiles":         "am",
	"GET /runs/:id/profiles/:profile": "amv",

	"POST /runs":                    "am",
	"GET /runs":                     "amv",
	"GET /runs/:id":                 "amv",
	"POST /runs/:id/cancel":         "am",
	"GET /runs/:id/logs":            "amv",
	"GET /runs/:id/log-chunks":      "amv",
	"GET /runs/:id/metrics":         "amv",
	"POST /runs/:id/metrics":        "am",
	"GET /runs/:id/sweeps":          "amv",
	"GET /runs/:id/artifacts":       "amv",
	"GET /runs/:id/artifacts/*name": "amv",
	"GET /stream":                   "amv",
	"POST /blobs":                   "am",
	"GET /blobs/:ref":               "amvw",

	"PATCH /runs/:id":            "am",
	"GET /limits":                "amv",
	"PUT /limits/default":        "a",
	"DELETE /limits/default":     "a",
	"PUT /limits/users/:user":    "a",
	"DELETE /limits/users/:user": "a",

	"POST /groups":              "am",
	"GET /groups":               "amv",
	"GET /groups/:id":           "amv",
	"GET /groups/:id/junit.xml": "amv",
	"GET /groups/:id/results":   "amv",
	"POST /groups/:id/cancel":   "am",

	"POST /batch-jobs":        "am",
	"POST /batch-job-reviews": "am",

	"POST /schedules":         "am",
	"GET /schedules":          "amv",
	"DELETE /schedules/:name": "am",

	"GET /runs/:id/channels/:kind": "am",
	"GET /worker/channels":         "aw",

	"GET /nodes":                 "amv",
	"GET /nodes/:name/telemetry": "amv",
	"GET /nodes/:name/history":   "amv",
	"POST /nodes/:name/drain":    "a",
	"POST /nodes/:name/resume":   "a",

	"GET /metrics":                 "amv",
	"GET /debug/pprof/*profile":    "a",
	"GET /tokens":                  "a",
	"DELETE /tokens/:id":           "a",
	"GET /audit":                   "a",
	"GET /backup":                  "a",
	"DELETE /runs/:id":             "am",
	"DELETE /nodes/:name":          "a",
	"POST /imports":                "am",
	"GET /runs/:id/sweeps.csv":     "amv",
	"GET /runs/:id/environment":    "am",
	"PUT /runs/:id/shell/client":   "am",
	"POST /runs/:id/exec":          "am",
	"GET /runs/:id/exec/:guest":    "am",
	"DELETE /runs/:id/exec/:guest": "am",
	"GET /secrets":                 "am",
	"PUT /secrets/:name":           "am",
	"DELETE /secrets/:name":        "am",
	"GET /webhook":                 "am",
	"PUT /webhook":                 "am",
	"DELETE /webhook":              "am",
	"POST /webhook/test":           "am",
	"GET /usage":                   "amv",
	"GET /usage.csv":               "amv",
	"GET /quotas":                  "amv",
	"PUT /quotas/:user":            "a",
	"DELETE /quotas/:user":         "a",

	"POST /worker/attempts/:attempt/steps":           "aw",
	"GET /worker/attempts/:attempt/steps/:step":      "aw",
	"POST /worker/attempts/:attempt/requeue":         "aw",
	"POST /worker/attempts/:attempt/guests":          "aw",
	"GET /worker/attempts/:attempt/guests/:guest":    "aw",
	"DELETE /worker/attempts/:attempt/guests/:guest": "aw",
	"PUT /worker/attempts/:attempt/checkpoint":       "aw",
	"POST /worker/attempts/:attempt/checkpoint":      "aw",
	"GET /worker/attempts/:attempt/checkpoint":       "aw",
	"GET /worker/attempts/:attempt/checkpoint/file":  "aw",
	"GET /worker/attempts/:attempt/kept":             "aw",
	"PUT /worker/attempts/:attempt/kept":             "aw",
	"POST /worker/attempts/:attempt/kept":            "aw",
	"PUT /worker/attempts/:attempt/snapshot":         "aw",
	"POST /worker/attempts/:attempt/snapshot":        "aw",
	"POST /worker/attempts/:attempt/snapshot/keep":   "aw",
	"GET /worker/connect":                            "aw",
	"PUT /worker/attempts/:attempt/keys":             "aw",
	"GET /worker/attempts/:attempt/keys":             "aw",
	"POST /worker/attempts/:attempt/image":           "aw",
	"PUT /worker/attempts/:attempt/artifacts":        "aw",
}

func TestEveryRouteWithEveryRoleAndWithNone(t *testing.T) {
	s := serve(t)
	tokens := map[string]string{"-": "", "?": "not-a-token-of-this-server", "a": adminToken, "w": workerToken,
		"m": s.token("ada", spec.RoleMember), "v": s.token("wall", spec.RoleViewer)}
	routes := newEdge(nil).Routes()
	if len(routes) != len(allowed) {
		t.Errorf("the server has %d routes, and the table %d", len(routes), len(allowed))
	}
	for _, route := range routes {
		roles, known := allowed[route.Method+" "+strings.TrimPrefix(route.Path, Prefix)]
		if !known {
			t.Errorf("%s %s is not in the table", route.Method, route.Path)
			continue
		}
		for role, token := range tokens {
			request, _ := http.NewRequest(route.Method, s.url+regexp.MustCompile(`[:*]\w+`).ReplaceAllString(route.Path, "999"), nil)
			if token != "" {
				request.Header.Set("Authorization", "Bearer "+token)
			}
			switch got := s.do(request); {
			case strings.Contains(roles, role) || roles[0] == '-':
				if got.status == http.StatusUnauthorized || got.status == http.StatusForbidden || got.status >= 500 {
					t.Errorf("%s %s as %s: %d %s", route.Method, route.Path, role, got.status, got.body)
				}
			case role == "-" || role == "?":
				s.want(got, http.StatusUnauthorized)
			default:
				s.want(got, http.StatusForbidden)
			}
		}
	}
	s.want(s.call("", "GET", "/no-such-route", ""), 401)
	s.want(s.call(adminToken, "GET", "/no-such-route", ""), 404, "openapi.json")
}

func TestMembersChangeOnlyTheirOwnRuns(t *testing.T) {
	s := serve(t)
	ada := s.token("ada", spec.RoleMember)
	bob := s.token("bob", spec.RoleMember)
	s.want(s.call(ada, "POST", "/runs", trivialSpec), 201, `"user":"ada"`)
	s.want(s.call(bob, "POST", "/runs/1/cancel", ""), 403, "belongs to ada")
	s.want(s.call(bob, "POST", "/runs/1/metrics", `{"series": []}`), 403)
	s.want(s.call(bob, "POST", "/runs/1/profiles", `{}`), 403)
	s.want(s.call(ada, "POST", "/runs/1/cancel", ""), 200, `"state":"cancelled"`)
}

func TestACookieWorksOnlyFromOurOwnPagesAndUntilSignOut(t *testing.T) {
	s := serve(t)
	s.want(s.call("", "POST", "/session", `{"token": "wrong"}`), 401)
	s.want(s.call("", "POST", "/session", `{"token": "`+workerToken+`"}`), 403)
	set := s.want(s.call("", "POST", "/session", `{"token": "`+adminToken+`"}`), 200).header.Get("Set-Cookie")
	if !strings.Contains(set, "HttpOnly") || !strings.Contains(set, "SameSite") || strings.Contains(set, adminToken) {
		t.Errorf("the cookie is %s", set)
	}
	cookie, _, _ := strings.Cut(set, ";")
	s.want(s.call("", "POST", "/runs", trivialSpec, "Cookie", cookie, "Origin", s.url), 201)
	s.want(s.call("", "POST", "/runs", trivialSpec, "Cookie", cookie, "Origin", "http://127.0.0.1:1"), 403)
	s.want(s.call("", "GET", "/stream", "", "Cookie", cookie, "Origin", "http://127.0.0.1:1"), 403)
	s.want(s.call("", "DELETE", "/session", "", "Cookie", cookie), 204)
	s.want(s.call("", "GET", "/runs", "", "Cookie", cookie), 401)
}

func TestABodyOverItsLimitIsRefusedBeforeItIsSent(t *testing.T) {
	s := serve(t)
	for path, limit := range map[string]int64{"/runs": spec.MaxDocumentBytes, "/blobs": spec.MaxBlobBytes, "/runs/1/metrics": maxMetricsBody, "/session": smallBody} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", Prefix+path, adminToken, limit+1)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		s.want(answer{response.StatusCode, response.Header, string(body)}, 413, fmt.Sprint(limit))
	}
	// With no length to go by, the body is cut off at the limit.
	request, _ := http.NewRequest(http.MethodPost, s.url+Prefix+"/runs", io.MultiReader(strings.NewReader(strings.Repeat("#", spec.MaxDocumentBytes+1))))
	request.Header.Set("Authorization", "Bearer "+adminToken)
	s.want(s.do(request), 413)
}
