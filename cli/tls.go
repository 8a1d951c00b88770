package cli

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"sync"
	"time"
)

const caUsage = "trust the private CA whose certificate is in `FILE` (default $RINGSIDE_CA)"

// clientTLS trusts the CA in a file as well as the system's. With no file it returns nil.
func clientTLS(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, usageErrorf("read the CA's certificate: %v", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool() // The machine has no certificates of its own.
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, usageErrorf("%s holds no certificate in PEM form", caFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// serverTLS reads the certificate again when its file changes, so that renewing it needs no restart.
func serverTLS(certFile, keyFile string) (*tls.Config, error) {
	current, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, usageErrorf("--tls-cert and --tls-key: %v", err)
	}
	certificate := &renewableCertificate{certFile: certFile, keyFile: keyFile, current: current}
	return &tls.Config{GetCertificate: certificate.get}, nil
}

type renewableCertificate struct {
	certFile, keyFile string

	mu       sync.Mutex
	current  tls.Certificate
	modified time.Time // of certFile, when current was read from it
}

func (c *renewableCertificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reload()
	return new(c.current), nil
}

// reload keeps the current certificate after any error: in the middle of a renewal, the key may not be written yet.
func (c *renewableCertificate) reload() {
	info, err := os.Stat(c.certFile)
	if err != nil || info.ModTime().Equal(c.modified) {
		return
	}
	renewed, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return
	}
	c.current = renewed
	c.modified = info.ModTime()
}
