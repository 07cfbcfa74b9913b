package auth_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/testkit"
)

var secret = []byte("\x00123456789abcdef0123456789abcde\n")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func token(text string) auth.Credentials {
	return auth.Credentials{Method: auth.Token, Data: []byte(text)}
}

func sign(method jwt.SigningMethod, key any, id string, claims jwt.MapClaims) auth.Credentials {
	unsigned := jwt.NewWithClaims(method, claims)
	if id != "" {
		unsigned.Header["kid"] = id
	}
	return token(must(unsigned.SignedString(key)))
}

var ann = jwt.MapClaims{"sub": "ann"}

func newEC() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func TestTokenClaims(t *testing.T) {
	path := testkit.WriteFile(t, secret)
	f := start(t, auth.Config{AnonymousRole: "guest", Tokens: auth.TokenConfig{
		SecretFile: path, TokenRules: auth.TokenRules{Issuer: "us", Audience: "varve", RoleClaim: "role"},
	}})
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	with := func(claim string, value any) auth.Credentials {
		claims := jwt.MapClaims{"role": "ann", "sub": "x", "iss": "us", "aud": []string{"other", "varve"}, "exp": expires.Unix()}
		claims[claim] = value
		maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
		return sign(jwt.SigningMethodHS256, secret, "", claims)
	}
	good := with("aud", "varve")
	if identity := f.wantRole(token(" "+string(good.Data)+"\r\n"), "ann"); identity.Method != auth.Token || !identity.Expires.Equal(expires) {
		t.Fatalf("got %+v", identity)
	}
	if identity := f.wantRole(with("exp", nil), "ann"); !identity.Expires.IsZero() {
		t.Fatalf("got %+v", identity)
	}
	f.wantRole(with("role", []string{"bob", "cay"}), "bob")
	for _, bad := range []struct {
		claim  string
		value  any
		reason string
	}{
		{"exp", 1e9, "expired at 2001-"}, {"exp", 0, "expired at 1970-"}, {"exp", "soon", "well-formed"}, {"nbf", expires.Unix(), "not valid until"},
		{"iss", "them", "issuer"}, {"iss", nil, "issuer"}, {"aud", "other", "audience"}, {"aud", nil, "audience"},
		{"role", nil, `no role in its "role"`}, {"role", 7, "no role"}, {"role", "", "empty"}, {"role", "a\nb", "control character"},
		{"padding", strings.Repeat("x", auth.MaxTokenBytes), "longer than"},
	} {
		f.wantRefusal(with(bad.claim, bad.value), bad.reason)
	}
	f.wantRefusal(token(" "), "empty")
	f.wantRefusal(token("hunter2.hunter2.hunter2"), "well-formed")
	f.wantRefusal(sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", ann), "algorithm, none")

	testkit.Replace(t, path, []byte("short"))
	f.log.Await(t, "at least 32 bytes")
	f.wantRole(good, "ann")
	testkit.Replace(t, path, []byte(strings.Repeat("n", 32)))
	f.log.Await(t, "reloaded")
	f.wantRefusal(good, "not signed by a trusted key")
}

func TestEachKindOfPublicKey(t *testing.T) {
	_, edwards, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	for method, private := range map[jwt.SigningMethod]crypto.Signer{
		jwt.SigningMethodPS384: must(rsa.GenerateKey(rand.Reader, 2048)), jwt.SigningMethodES256: newEC(), jwt.SigningMethodEdDSA: edwards,
	} {
		der, privateDER := must(x509.MarshalPKIXPublicKey(private.Public())), must(x509.MarshalPKCS8PrivateKey(private))
		for _, public := range [][]byte{der, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})} {
			path := testkit.WriteFile(t, public)
			f := start(t, auth.Config{Tokens: auth.TokenConfig{PublicKeyFile: path}})
			f.wantRole(sign(method, private, "any", ann), "ann")
			f.wantRole(token(must(auth.TokenRules{}.Sign(must(auth.ParsePrivateKey(privateDER))[0], "bob", time.Hour))), "bob")
			f.wantRefusal(sign(jwt.SigningMethodES256, newEC(), "", ann), "not signed by a trusted key")
			f.wantRefusal(sign(jwt.SigningMethodHS256, public, "", ann), "algorithm, HS256")
			testkit.WantError(t, startError(t, auth.Config{Tokens: auth.TokenConfig{SecretFile: path}}), "not a secret")
		}
		testkit.WantError(t, startError(t, auth.Config{Tokens: auth.TokenConfig{PublicKeyFile: testkit.WriteFile(t, privateDER)}}), "give the public one")
	}
	_, err = auth.ParsePublicKeys(x509.MarshalPKCS1PublicKey(&must(rsa.GenerateKey(rand.Reader, 1024)).PublicKey))
	testkit.WantError(t, err, "at least 2048 bits")
}

func keySet(id string, key *ecdsa.PrivateKey) []byte {
	return must(json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{
		{Key: secret, KeyID: "shared"}, {Key: key.Public(), KeyID: "encrypts", Use: "enc"}, {Key: key.Public(), KeyID: id, Algorithm: "ES256"},
	}}))
}

// provider serves a key set, or fails while it has none.
type provider struct {
	url     string
	set     atomic.Value
	fetches atomic.Int64
}

func startProvider(t *testing.T, set []byte) *provider {
	p := &provider{}
	p.set.Store(set)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		p.fetches.Add(1)
		set := p.set.Load().([]byte)
		if set == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write(set)
	}))
	t.Cleanup(server.Close)
	p.url = server.URL + "/keys?key=hunter2"
	return p
}

func TestAnUnknownKeyIDFetchesTheSetAtALimitedRate(t *testing.T) {
	old, next := newEC(), newEC()
	p := startProvider(t, keySet("old", old))
	f := start(t, auth.Config{Tokens: auth.TokenConfig{JWKS: p.url}})
	f.wantRole(sign(jwt.SigningMethodES256, old, "old", ann), "ann")
	f.wantRole(sign(jwt.SigningMethodES256, old, "", ann), "ann")
	p.set.Store(keySet("next", next))
	began := time.Now()
	f.wantRole(sign(jwt.SigningMethodES256, next, "next", ann), "ann")
	f.wantRefusal(sign(jwt.SigningMethodES256, old, "old", ann), "trusted key")
	f.wantRefusal(sign(jwt.SigningMethodES256, next, "encrypts", ann), "trusted key")
	f.wantRefusal(sign(jwt.SigningMethodHS256, secret, "shared", ann), "trusted key")
	for i := range 20 {
		f.wantRefusal(sign(jwt.SigningMethodES256, old, fmt.Sprint(i), ann), "trusted key")
	}
	if fetches := p.fetches.Load(); fetches > 2+int64(time.Since(began)/(10*time.Second)) {
		t.Fatalf("%d fetches", fetches)
	}
}

func TestTheKeySetIsRefreshedAndOutlastsItsProvider(t *testing.T) {
	p := startProvider(t, nil)
	start(t, auth.Config{Tokens: auth.TokenConfig{JWKS: p.url}}).wantRefusal(sign(jwt.SigningMethodES256, newEC(), "a", ann), "not been able to fetch")
	watcher, log := newWatcher(t)
	keys := must(auth.FollowJWKS(p.url, time.Millisecond, watcher))
	log.Await(t, "status 503")
	p.set.Store(keySet("a", newEC()))
	log.Await(t, "reloaded")
	p.set.Store(make([]byte, 2<<20))
	if log.Await(t, "larger than"); len(keys()) != 1 || strings.Contains(log.String(), "hunter2") {
		t.Fatalf("%d keys, or the URL's query is logged", len(keys()))
	}
}

func TestWhereAKeySetMayComeFrom(t *testing.T) {
	key := newEC()
	start(t, auth.Config{Tokens: auth.TokenConfig{JWKS: testkit.WriteFile(t, keySet("a", key))}}).wantRole(sign(jwt.SigningMethodES256, key, "a", ann), "ann")
	testkit.WantError(t, startError(t, auth.Config{Tokens: auth.TokenConfig{JWKS: testkit.WriteFile(t, []byte(`{"keys":[]}`))}}), "--auth-token-jwks", "no public")
	for url, allowed := range map[string]bool{
		"https://id.example/keys": true, "http://localhost:1/keys": true, "http://[::1]/keys": true,
		"http://id.example/keys": false, "http://localhost.example/keys": false, "ftp://localhost/keys": false, "https:///keys": false,
	} {
		if err := auth.CheckJWKSURL(url); (err == nil) != allowed {
			t.Errorf("%s: %v", url, err)
		}
	}
}
