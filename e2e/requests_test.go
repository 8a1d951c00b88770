package e2e

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

// send makes a request without the client, and so without its checks. headers are names and values in turn.
func send(c *testcluster.Cluster, token, method, path, body string, headers ...string) (status int, answer string) {
	request := testcluster.Must(http.NewRequestWithContext(c.Context(), method, c.URL+path, strings.NewReader(body)))(c.T)
	request.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.T.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(testcluster.Must(io.ReadAll(response.Body))(c.T))
}

func fetch(c *testcluster.Cluster, token, path string, headers ...string) (status int, answer string) {
	return send(c, token, http.MethodGet, path, "", headers...)
}

func post(c *testcluster.Cluster, token, path, body string) (status int, answer string) {
	return send(c, token, http.MethodPost, path, body)
}

func scrape(c *testcluster.Cluster) string {
	_, body := fetch(c, testcluster.AdminToken, "/metrics")
	return body
}

// curlAPI calls a route with the real curl, and returns the body.
func curlAPI(t *testing.T, c *testcluster.Cluster, route string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.NeedTool(t, "curl"), "--disable", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*",
		"-H", "Authorization: Bearer "+testcluster.AdminToken, c.URL+"/api/v1"+route)
	cmd.Args = append(cmd.Args, args...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, output)
	}
	return string(output)
}
