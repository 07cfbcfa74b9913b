package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/reload"
)

// TokenConfig says which tokens count. Any of the three sources of keys may be combined.
type TokenConfig struct {
	SecretFile, PublicKeyFile string
	// JWKS is a URL or a file.
	JWKS string
	TokenRules
}

// HasKeys reports whether tokens are taken at all.
func (c TokenConfig) HasKeys() bool {
	return c.SecretFile != "" || c.PublicKeyFile != "" || c.JWKS != ""
}

type tokens struct {
	rules   TokenRules
	sources []func() []Key
	remote  *remoteKeys // Nil unless JWKS is a URL.
}

func loadTokens(config TokenConfig, watcher *reload.Watcher) (t *tokens, err error) {
	t = &tokens{rules: config.TokenRules}
	jwksFile := config.JWKS
	if strings.Contains(config.JWKS, "://") {
		if t.remote, err = followJWKS(config.JWKS, jwksRefreshEvery, watcher); err != nil {
			return nil, err
		}
		jwksFile, t.sources = "", append(t.sources, t.remote.get)
	}
	for _, file := range []struct {
		what, flag, path string
		parse            func([]byte) ([]Key, error)
	}{
		{"token-secret", "--auth-token-secret", config.SecretFile, ParseSecret},
		{"token-public-key", "--auth-token-public-key", config.PublicKeyFile, ParsePublicKeys},
		{"jwks", "--auth-token-jwks", jwksFile, parseJWKS},
	} {
		if file.path == "" {
			continue
		}
		keys, err := reload.Files(watcher, file.what, func(contents [][]byte) ([]Key, error) { return file.parse(contents[0]) }, file.path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.flag, err)
		}
		t.sources = append(t.sources, keys.Get)
	}
	return t, nil
}

func (t *tokens) keys() (all []Key) {
	for _, source := range t.sources {
		all = append(all, source()...)
	}
	return all
}

func (t *tokens) identify(ctx context.Context, data []byte) (Identity, error) {
	token, err := DecodeToken(data)
	if err != nil {
		return Identity{}, err
	}
	keys, id := t.keys(), token.header("kid")
	identity, err := t.rules.Verify(token, keys)
	if t.remote == nil || !errors.Is(err, errSignature) || id != "" && slices.ContainsFunc(keys, func(key Key) bool { return key.id == id }) {
		return identity, err
	}
	// The provider may have a new key.
	t.remote.refreshEarly(ctx)
	if identity, err = t.rules.Verify(token, t.keys()); errors.Is(err, errSignature) && t.remote.get() == nil {
		err = fmt.Errorf("%w; the server has not been able to fetch its JWKS", errSignature)
	}
	return identity, err
}
