package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/names"
)

// backdate lets a new certificate work at once on a host whose clock is behind.
const backdate = time.Hour

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*$`)

// Pair is a certificate and its private key, in PEM.
type Pair struct {
	Cert, Key []byte
	// Expires is set in a Pair that has just been issued.
	Expires time.Time
}

// NewAuthority returns a self-signed authority.
func NewAuthority(name string, lifetime time.Duration) (Pair, error) {
	return issue(&x509.Certificate{
		// Verifiers find an issuer by name, and an authority shares a file with its successor.
		Subject: pkix.Name{CommonName: name + " " + rand.Text()[:8]},
		IsCA:    true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, lifetime, nil)
}

// IssueMember signs, as an authority, a certificate for a server that also dials others.
func (p Pair) IssueMember(hosts []string, lifetime time.Duration) (Pair, error) {
	if len(hosts) == 0 {
		return Pair{}, errors.New("a member needs at least one host")
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: hosts[0]}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
			// Java's client verifies the name that an address resolves back to.
			if ip.IsLoopback() && !slices.Contains(hosts, "localhost") {
				template.DNSNames = append(template.DNSNames, "localhost")
			}
		} else if len(host) <= 253 && hostName.MatchString(host) {
			template.DNSNames = append(template.DNSNames, host)
		} else {
			return Pair{}, fmt.Errorf("%s is neither a host name nor an IP address; give it with no port", names.Quote(host))
		}
	}
	return issue(template, lifetime, &p)
}

// IssueClient signs, as an authority, a certificate that proves a role.
func (p Pair) IssueClient(role string, lifetime time.Duration) (Pair, error) {
	if err := names.CheckText("role", role); err != nil {
		return Pair{}, err
	}
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: role}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, lifetime, &p)
}

func issue(template *x509.Certificate, lifetime time.Duration, authority *Pair) (Pair, error) {
	// P-256 is the curve that every client's TLS library has.
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	now := time.Now().UTC().Truncate(time.Second)
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = now.Add(-backdate), now.Add(lifetime), true
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if authority != nil {
		if signer, err = tls.X509KeyPair(authority.Cert, authority.Key); err != nil {
			return Pair{}, fmt.Errorf("the authority's certificate and key are not a pair: %w", err)
		}
		if end := signer.Leaf.NotAfter; !signer.Leaf.IsCA {
			return Pair{}, fmt.Errorf("%q is not an authority", signer.Leaf.Subject)
		} else if now.After(end) {
			return Pair{}, fmt.Errorf("the authority expired at %s", end.Format(time.RFC3339))
		} else if template.NotAfter.After(end) {
			template.NotAfter = end
		}
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return Pair{}, err
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), Expires: template.NotAfter,
	}, nil
}
