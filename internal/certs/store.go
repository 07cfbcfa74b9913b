// Package certs is a server's side of TLS: its certificate and authorities, which follow their files,
// and the listeners and dialers that use them. It also issues certificates.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/internal/reload"
)

// Files are in PEM. Either authority may be left out.
type Files struct {
	Cert, Key string
	// MemberCA vouches for the cluster's brokers, bookies and etcd, and ClientCA for clients.
	MemberCA, ClientCA string
}

// Store has the last good contents of the Files.
type Store struct {
	files       Files
	pair        *reload.Value[*tls.Certificate]
	authorities *reload.Value[authorities]
	failures    failureLog
}

// Load follows the files until the watcher is closed.
func Load(files Files, watcher *reload.Watcher, logger *slog.Logger, metrics prometheus.Registerer) (s *Store, err error) {
	s = &Store{files: files, failures: failureLog{logger: logger}}
	if s.pair, err = reload.Files(watcher, "certificate", files.parsePair, files.Cert, files.Key); err != nil {
		return nil, err
	}
	// They are one value so that no reload can make them overlap.
	if s.authorities, err = reload.Files(watcher, "authorities", files.parseAuthorities, files.authorityPaths()...); err != nil {
		return nil, err
	}
	gauge := func(flag, path string, expiry func() time.Time) {
		if path != "" {
			metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
				Name: "varve_tls_expiry_timestamp_seconds", Help: "When a certificate in use expires; of several authorities, the first to do so.",
				ConstLabels: prometheus.Labels{"file": flag},
			}, func() float64 { return float64(expiry().Unix()) }))
		}
	}
	gauge("tls-cert", files.Cert, func() time.Time { return s.pair.Get().Leaf.NotAfter })
	gauge("tls-ca", files.MemberCA, func() time.Time { return s.authorities.Get().members.expiry() })
	gauge("auth-client-ca", files.ClientCA, func() time.Time { return s.authorities.Get().clients.expiry() })
	return s, nil
}

func (f Files) parsePair(contents [][]byte) (*tls.Certificate, error) {
	// X509KeyPair would take a chain that is cut short.
	if _, err := parseCertificates(contents[0]); err != nil {
		return nil, fmt.Errorf("--tls-cert %s: %w", f.Cert, err)
	}
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return nil, fmt.Errorf("--tls-cert %s and --tls-key %s are not a pair: %w", f.Cert, f.Key, err)
	}
	if now := time.Now(); now.After(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("--tls-cert %s expired at %s", f.Cert, pair.Leaf.NotAfter.Format(time.RFC3339))
	} else if now.Before(pair.Leaf.NotBefore) {
		return nil, fmt.Errorf("--tls-cert %s is not valid until %s", f.Cert, pair.Leaf.NotBefore.Format(time.RFC3339))
	}
	return &pair, nil
}

// LoadClient reads once what a command needs to dial a server. With no ca, the system's authorities count.
func LoadClient(ca, cert, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		content, err := reload.ReadFile(ca)
		if err != nil {
			return nil, err
		}
		trusted, err := parseBundle("--tls-ca", ca, content)
		if err != nil {
			return nil, err
		}
		config.RootCAs = trusted.pool
	}
	if cert == "" {
		return config, nil
	}
	certPEM, certErr := reload.ReadFile(cert)
	keyPEM, keyErr := reload.ReadFile(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := Files{Cert: cert, Key: key}.parsePair([][]byte{certPEM, keyPEM})
	if err != nil {
		return nil, err
	}
	// Sent even to a server that names other authorities, whose refusal then has the true cause.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
	return config, nil
}

// CheckMembership says why other members would refuse this one's certificate.
func (s *Store) CheckMembership() error {
	var chain []*x509.Certificate
	for _, der := range s.pair.Get().Certificate {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		chain = append(chain, cert)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err := s.authorities.Get().members.verify(chain, usage, ""); err != nil {
			return fmt.Errorf("--tls-cert %s must be from --tls-ca %s, for both server and client use: %w", s.files.Cert, s.files.MemberCA, err)
		}
	}
	return nil
}

// IsMember reports whether the peer of a connection has a member's certificate. state may be nil.
func (s *Store) IsMember(state *tls.ConnectionState) bool {
	return state != nil && s.authorities.Get().members.verify(state.PeerCertificates, x509.ExtKeyUsageClientAuth, "") == nil
}

// HasClientCA reports whether clients' certificates can be verified.
func (s *Store) HasClientCA() bool { return s.files.ClientCA != "" }

// VerifyClient checks a chain against the clients' authority.
func (s *Store) VerifyClient(chain []*x509.Certificate) error {
	return s.authorities.Get().clients.verify(chain, x509.ExtKeyUsageClientAuth, "")
}

// ForClients asks for a certificate, and leaves it to IsMember and VerifyClient. It names no
// authorities, or a client would hold back a certificate from another and never learn why.
func (s *Store) ForClients(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: protocols, ClientAuth: tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.pair.Get(), nil },
	}
}

// ForMembers refuses the handshake of anybody else.
func (s *Store) ForMembers(protocols ...string) *tls.Config {
	config := s.ForClients(protocols...)
	config.ClientAuth = tls.RequireAnyClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := s.authorities.Get().members.verify(state.PeerCertificates, x509.ExtKeyUsageClientAuth, ""); err != nil {
			return fmt.Errorf("the certificate is not a member's: %w", err)
		}
		return nil
	}
	return config
}
