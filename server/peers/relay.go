package peers

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"ringside/store"
)

// relayHeader names the server that a relayed request is meant for.
const relayHeader = "Ringside-Relayed-To"

const relayDialTimeout = 5 * time.Second

// Fingerprint identifies a certificate in DER form.
func Fingerprint(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return hex.EncodeToString(sum[:])
}

// RelayedTo is the id of the server that another has passed a request on to. It is empty for any other request.
func RelayedTo(r *http.Request) string {
	id, _ := url.QueryUnescape(r.Header.Get(relayHeader)) // One that cannot be read counts as none.
	return id
}

// Relay passes a request, and the websocket that it becomes, on to another server. The caller's credential
// goes with it, and that server checks it again, so servers need none for each other.
// An error means that nothing was written.
func Relay(w http.ResponseWriter, r *http.Request, to store.Server) error {
	address, err := url.Parse(to.Address)
	if err != nil || address.Host == "" {
		return errors.New("it has not said where it listens")
	}
	var failure error
	proxy := httputil.ReverseProxy{
		Rewrite: func(relayed *httputil.ProxyRequest) {
			relayed.SetURL(address)
			relayed.Out.Host = r.Host // A cookie's name and the check of its origin depend on it.
			relayed.Out.Header.Set(relayHeader, url.QueryEscape(to.ID))
		},
		Transport: &http.Transport{
			DialContext:           (&net.Dialer{Timeout: relayDialTimeout}).DialContext,
			TLSClientConfig:       pinned(to.Certificate),
			TLSHandshakeTimeout:   relayDialTimeout,
			ResponseHeaderTimeout: 2 * relayDialTimeout,
			DisableKeepAlives:     true,
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	proxy.ServeHTTP(w, r)
	return failure
}

// pinned trusts only the certificate that a server has recorded in the database. That
// certificate usually has the cluster's name, and not the address of the one server.
func pinned(fingerprint string) *tls.Config {
	if fingerprint == "" {
		return nil
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection takes the place of the usual check.
		VerifyConnection: func(state tls.ConnectionState) error {
			if Fingerprint(state.PeerCertificates[0].Raw) != fingerprint {
				return errors.New("what answers there does not have that server's certificate")
			}
			return nil
		},
	}
}
