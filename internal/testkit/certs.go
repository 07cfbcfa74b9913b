package testkit

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/certs"
)

// WriteFile returns the path of a new file.
func WriteFile(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	Must(t, os.WriteFile(path, content, 0o600))
	return path
}

// Replace gives a file new content, all at once.
func Replace(t testing.TB, path string, content []byte) {
	t.Helper()
	Must(t, os.Rename(WriteFile(t, content), path))
}

// Cert is a certificate and its key, in memory and in files.
type Cert struct {
	certs.Pair
	CertFile, KeyFile string
	t                 testing.TB
}

func newCert(t testing.TB, pair certs.Pair, err error) Cert {
	t.Helper()
	Must(t, err)
	return Cert{pair, WriteFile(t, pair.Cert), WriteFile(t, pair.Key), t}
}

// NewAuthority returns one that nobody trusts yet.
func NewAuthority(t testing.TB) Cert {
	pair, err := certs.NewAuthority("test", 48*time.Hour)
	return newCert(t, pair, err)
}

// Member issues a server's certificate for a host.
func (c Cert) Member(host string, lifetime time.Duration) Cert {
	pair, err := c.IssueMember([]string{host}, lifetime)
	return newCert(c.t, pair, err)
}

// Client issues a client's certificate.
func (c Cert) Client(role string, lifetime time.Duration) Cert {
	pair, err := c.IssueClient(role, lifetime)
	return newCert(c.t, pair, err)
}

// Trust is for a client that trusts this authority and presents own, which may be the zero Cert.
func (c Cert) Trust(own Cert) *tls.Config {
	config, err := certs.LoadClient(c.CertFile, own.CertFile, own.KeyFile)
	Must(c.t, err)
	return config
}
