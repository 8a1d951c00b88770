package peers

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"ringside/store"
)

func TestACredentialIsRelayedOnlyToTheRecordedCertificate(t *testing.T) {
	reached := make(chan *http.Request, 3)
	peer := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { reached <- r }))
	defer peer.Close()
	relay := func(certificate string) error {
		request := httptest.NewRequest(http.MethodGet, "http://cluster.test:7464/path", nil)
		request.Header.Set("Authorization", "Bearer secret")
		return Relay(httptest.NewRecorder(), request, store.Server{ID: "host:/data é", Address: peer.URL, Certificate: certificate})
	}

	for _, certificate := range []string{"", Fingerprint([]byte("another"))} {
		if err := relay(certificate); err == nil || len(reached) > 0 {
			t.Fatalf("with the fingerprint %q recorded, the request was passed on", certificate)
		}
	}
	if err := relay(Fingerprint(peer.Certificate().Raw)); err != nil {
		t.Fatal(err)
	}
	got := <-reached
	if id := RelayedTo(got); id != "host:/data é" {
		t.Errorf("it was relayed to %q", id)
	}
	if got.Host != "cluster.test:7464" {
		t.Errorf("its host became %q", got.Host)
	}
	if credential := got.Header.Get("Authorization"); credential != "Bearer secret" {
		t.Errorf("its credential became %q", credential)
	}
}
