package api

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"ringside/server"
	"ringside/server/webhook"
	"ringside/spec"
)

func TestUsersHaveNoWebhooksUntilAnAdminAllowsAHost(t *testing.T) {
	s := serve(t)
	s.want(s.call(adminToken, "PUT", "/webhook", `{"url": "https://chat.test/x"}`), 422, "an admin must start it with --webhook-hosts chat.test")
	s.want(s.call(adminToken, "GET", "/webhook", ""), 200, `"hosts":[]`)
	s.want(s.call(adminToken, "POST", "/webhook/test", ""), 404)
}

func TestAWebhookIsItsUsersSecretAndGoesWithTheirLastToken(t *testing.T) {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	hosts, err := webhook.ParseHosts([]string{receiver.Listener.Addr().String()})
	if err != nil {
		t.Fatal(err)
	}
	s := serve(t, func(config *server.Config) { config.Webhook.Hosts = hosts })
	newToken := func(name, role string) spec.Token {
		return decode[spec.Token](s, s.call(adminToken, "POST", "/tokens", `{"name": "`+name+`", "user": "ada", "role": "`+role+`"}`))
	}
	laptop := newToken("laptop", "member")
	desk := newToken("desk", "member")
	newToken("wall", "viewer")
	url := `{"url": "` + receiver.URL + `/s3cr3t"`

	answers := []answer{
		s.want(s.call(laptop.Token, "PUT", "/webhook", url+`, "events": ["node.drained"]}`), 422, "not one of run.ended, "),
		s.want(s.call(laptop.Token, "PUT", "/webhook", `{"url": "s3cr3t`+strings.Repeat("x", 3000)+`"}`), 422, "2048"),
		s.want(s.call(laptop.Token, "PUT", "/webhook", url+`, "events": ["run.hang"]}`), 200, `"secret":"`),
		s.want(s.call(desk.Token, "POST", "/webhook/test", ""), 200, `"delivered":true`),
		s.want(s.call(desk.Token, "GET", "/webhook", ""), 200, `"origin":"`+receiver.URL+`"`, `"events":["run.hang"]`),
		s.want(s.call(adminToken, "DELETE", "/webhook", ""), 404),
		s.want(s.call(adminToken, "GET", "/audit", ""), 200, "setWebhook", "testWebhook"),
	}
	for _, got := range answers {
		if strings.Contains(got.body, "s3cr3t") {
			t.Errorf("an answer has the URL: %s", got.body)
		}
	}

	s.want(s.call(adminToken, "DELETE", "/tokens/"+laptop.ID, ""), 204)
	s.want(s.call(desk.Token, "POST", "/webhook/test", ""), 200)
	s.want(s.call(adminToken, "DELETE", "/tokens/"+desk.ID, ""), 204)
	s.want(s.call(newToken("later", "member").Token, "POST", "/webhook/test", ""), 404)
}
