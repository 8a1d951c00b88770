package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"os"
	"sync"
	"time"
)

// trusting adds the certificates in a file to the system's. With no file it is nil.
func trusting(file string) (*tls.Config, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, usageErrorf("read the certificate authority: %v", err)
	}
	roots, _ := x509.SystemCertPool() // a machine may have none
	if roots = cmp.Or(roots, x509.NewCertPool()); !roots.AppendCertsFromPEM(pem) {
		return nil, usageErrorf("%s holds no certificate in PEM form", file)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// serving reads the certificate again when its file changes, so that renewing it needs no restart.
func serving(certFile, keyFile string) (*tls.Config, error) {
	current, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, usageErrorf("--tls-cert and --tls-key: %v", err)
	}
	var mu sync.Mutex
	var read time.Time
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if info, err := os.Stat(certFile); err == nil && !info.ModTime().Equal(read) {
			if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil { // else the key is yet to be written
				current, read = renewed, info.ModTime()
			}
		}
		return new(current), nil
	}}, nil
}

const caUsage = "trust the certificate authority in `FILE` (default $RINGSIDE_CA)"
