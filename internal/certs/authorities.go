package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/clash"
)

// maxChain bounds the work that a stranger's certificates can cause.
const maxChain = 8

type authorities struct{ members, clients bundle }

// bundle is the certificates of one file. The zero value trusts nobody.
type bundle struct {
	list []*x509.Certificate
	pool *x509.CertPool
}

func (f Files) authorityPaths() []string {
	return slices.DeleteFunc([]string{f.MemberCA, f.ClientCA}, func(path string) bool { return path == "" })
}

func (f Files) parseAuthorities(contents [][]byte) (a authorities, err error) {
	if f.MemberCA != "" {
		if a.members, err = parseBundle("--tls-ca", f.MemberCA, contents[0]); err != nil {
			return a, err
		}
	}
	if f.ClientCA != "" {
		if a.clients, err = parseBundle("--auth-client-ca", f.ClientCA, contents[len(contents)-1]); err != nil {
			return a, err
		}
	}
	const danger = "a client could then reach bookies and etcd, so give clients an authority of their own"
	for _, client := range a.clients.list {
		for _, member := range a.members.list {
			if bytes.Equal(client.RawSubjectPublicKeyInfo, member.RawSubjectPublicKeyInfo) {
				return a, clash.Errorf("--tls-ca and --auth-client-ca share the authority %q; %s", client.Subject, danger)
			}
			if client.CheckSignatureFrom(member) == nil {
				return a, fmt.Errorf("%q in --auth-client-ca was issued by %q in --tls-ca; %s", client.Subject, member.Subject, danger)
			}
		}
	}
	return a, nil
}

func parseBundle(flag, path string, content []byte) (bundle, error) {
	list, err := parseCertificates(content)
	if err != nil {
		return bundle{}, fmt.Errorf("%s %s: %w", flag, path, err)
	}
	pool := x509.NewCertPool()
	for _, cert := range list {
		pool.AddCert(cert)
	}
	return bundle{list, pool}, nil
}

func parseCertificates(content []byte) (list []*x509.Certificate, err error) {
	blocks := 0
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if blocks++; block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(list)+1, err)
		}
		list = append(list, cert)
	}
	// Decode passes over what it cannot read.
	if blocks != bytes.Count(content, []byte("-----BEGIN ")) {
		return nil, errors.New("a PEM block is damaged or cut short")
	}
	if len(list) == 0 {
		return nil, errors.New("it holds no certificate in PEM")
	}
	return list, nil
}

// verify checks the host too, unless that is empty.
func (b bundle) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage, host string) error {
	switch {
	case b.pool == nil: // To Verify, that would mean the system's authorities.
		return errors.New("no authority is trusted")
	case len(chain) == 0:
		return errors.New("there is no certificate")
	case len(chain) > maxChain:
		return fmt.Errorf("the chain has %d certificates; the limit is %d", len(chain), maxChain)
	}
	intermediates := x509.NewCertPool()
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: b.pool, Intermediates: intermediates, DNSName: host, KeyUsages: []x509.ExtKeyUsage{usage}})
	return err
}

func (b bundle) expiry() time.Time {
	return slices.MinFunc(b.list, func(x, y *x509.Certificate) int { return x.NotAfter.Compare(y.NotAfter) }).NotAfter
}
