package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

// write makes an executable file in the machine's home, and returns its path.
func write(m *testcluster.Machine, name, text string) string {
	m.T.Helper()
	path := filepath.Join(m.Home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
		m.T.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, elem ...string) string {
	t.Helper()
	return string(testcluster.Must(os.ReadFile(filepath.Join(elem...)))(t))
}

func source(t *testing.T, name string) string {
	t.Helper()
	return readFile(t, testenv.Root(), name)
}

func awaitFile(c *testcluster.Cluster, name string) {
	c.T.Helper()
	testenv.Eventually(c.T, name+" exists", func() bool {
		_, err := os.Stat(filepath.Join(c.Home, name))
		return err == nil
	})
}

// wantNoFileWith searches a folder whose files may come and go meanwhile.
func wantNoFileWith(t *testing.T, dir, text string) {
	t.Helper()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.Type().IsRegular() {
			return nil
		}
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
			t.Errorf("%s holds %q", path, text)
		}
		return nil
	})
}

// admitOtherAccounts lets ranks under --run-as reach their folders in the machine's home.
func admitOtherAccounts(m *testcluster.Machine) {
	m.T.Helper()
	if err := errors.Join(os.Chmod(m.Home, 0o711), os.Chmod(filepath.Dir(m.Home), 0o711)); err != nil {
		m.T.Fatal(err)
	}
}

// writeCertificate puts cert.pem and key.pem for 127.0.0.1 in the machine's home. It returns the path of the first, and settings that trust it.
func writeCertificate(m *testcluster.Machine) (path string, trust *tls.Config) {
	m.T.Helper()
	sample := httptest.NewTLSServer(nil)
	defer sample.Close()
	key := testcluster.Must(x509.MarshalPKCS8PrivateKey(sample.TLS.Certificates[0].PrivateKey))(m.T)
	write(m, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	path = write(m, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sample.Certificate().Raw})))
	return path, sample.Client().Transport.(*http.Transport).TLSClientConfig
}
