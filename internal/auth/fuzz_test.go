package auth

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// FuzzToken also signs what it has changed, or nothing would get past the signature.
func FuzzToken(f *testing.F) {
	secret, rules := bytes.Repeat([]byte("s"), SecretBytes), TokenRules{Issuer: "i", Audience: "a"}
	keys, _ := ParseSecret(secret)
	f.Add(`{"alg":"HS256","kid":"k"}`, `{"sub":["r"],"iss":"i","aud":["a"],"exp":1e11,"nbf":0}`)
	f.Add(`{"alg":"none"}`, `{"sub":"r","iss":"i","aud":"a","exp":-1e300}`)
	f.Fuzz(func(t *testing.T, header, claims string) {
		encode := base64.RawURLEncoding.EncodeToString
		text := encode([]byte(header)) + "." + encode([]byte(claims))
		signature, _ := jwt.SigningMethodHS256.Sign(text, secret)
		for token, signed := range map[string]bool{text + "." + encode(signature): true, text + ".": false, header: false} {
			frugal.Check(t, len(token), 0, func() {
				decoded, err := DecodeToken([]byte(token))
				if err != nil {
					return
				}
				if identity, err := rules.Verify(decoded, keys); err == nil && (!signed || names.CheckText("role", identity.Role) != nil) {
					t.Fatalf("%q proves %+v", token, identity)
				}
			})
		}
	})
}

func FuzzKeyFiles(f *testing.F) {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	publicDER, _ := x509.MarshalPKIXPublicKey(private.Public())
	privateDER, _ := x509.MarshalPKCS8PrivateKey(private)
	set, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: private.Public(), KeyID: "k", Use: "sig", Algorithm: "EdDSA"}}})
	for _, seed := range [][]byte{publicDER, privateDER, set, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER})} {
		f.Add(seed)
	}
	f.Add([]byte(`{"keys":[{"kty":"RSA","n":"` + strings.Repeat("_", 344) + `","e":"AQAB"},{"kty":"EC","crv":"P-256","x":"","y":""}]}`))
	f.Add([]byte("# users\nann:$apr1$salt$" + strings.Repeat("a", 22) + "\nbob:$2y$04$" + strings.Repeat("a", 53)))
	f.Fuzz(func(t *testing.T, content []byte) {
		frugal.Check(t, len(content), 0, func() {
			for _, parse := range []func([]byte) ([]Key, error){ParseSecret, ParsePublicKeys, ParsePrivateKey, parseJWKS} {
				keys, err := parse(content)
				if err == nil && (len(keys) == 0 || len(keys) > maxKeys || slices.ContainsFunc(keys, func(k Key) bool { return k.verifying == nil || len(k.algorithms) == 0 })) {
					t.Fatalf("the keys are %+v", keys)
				}
			}
			file, _ := parseHtpasswd(content)
			for name := range file.users {
				if err := names.CheckText("role", name); err != nil {
					t.Fatal(err)
				}
			}
		})
	})
}
