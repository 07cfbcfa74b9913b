package certs

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzAuthorities(f *testing.F) {
	authority, err := NewAuthority("a", time.Hour)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(slices.Concat(authority.Key, authority.Cert, authority.Cert))
	f.Fuzz(func(t *testing.T, content []byte) {
		frugal.Check(t, len(content), 0, func() {
			parsed, err := parseBundle("--tls-ca", "file", content)
			if err != nil {
				return
			}
			if parsed.expiry(); len(parsed.list) != bytes.Count(content, []byte("-----BEGIN CERTIFICATE-----")) {
				t.Fatalf("it has %d certificates, and passes over others", len(parsed.list))
			}
		})
	})
}
