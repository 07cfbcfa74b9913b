package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/reload"
)

// Config says which credentials count. Every field may be empty.
type Config struct {
	Tokens        TokenConfig
	PasswordsFile string
	// AnonymousRole is for clients that present nothing.
	AnonymousRole string
}

type authenticator struct {
	// Each of these is nil if its method is off.
	tokens    *tokens
	passwords *passwords
	certs     *certs.Store

	anonymousRole string
}

// New follows its files until the watcher is closed. store is nil without TLS.
func New(config Config, store *certs.Store, watcher *reload.Watcher) (_ Authenticator, err error) {
	a := &authenticator{certs: store, anonymousRole: config.AnonymousRole}
	if config.Tokens.HasKeys() {
		if a.tokens, err = loadTokens(config.Tokens, watcher); err != nil {
			return nil, err
		}
	}
	if config.PasswordsFile != "" {
		if a.passwords, err = loadPasswords(config.PasswordsFile, watcher); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *authenticator) Authenticate(ctx context.Context, credentials Credentials) (Identity, error) {
	identity, err := a.identify(ctx, credentials)
	if err == nil {
		err = names.CheckText("role", identity.Role)
	}
	if err != nil {
		return Identity{}, err
	}
	return identity, nil
}

func (a *authenticator) identify(ctx context.Context, credentials Credentials) (Identity, error) {
	switch credentials.Method {
	case Token:
		if a.tokens == nil {
			return Identity{}, errors.New("this server does not take tokens")
		}
		return a.tokens.identify(ctx, credentials.Data)
	case Basic:
		if a.passwords == nil {
			return Identity{}, errors.New("this server does not take passwords")
		}
		return a.passwords.identify(ctx, credentials.Data)
	case Certificate:
		return a.byCertificate(credentials.TLS)
	case None, "none": // The second is how the Java and C++ clients say it.
		// A member's certificate says nothing of the client that it passes on.
		if hasCertificate(credentials.TLS) && !a.isMember(credentials.TLS) {
			return a.byCertificate(credentials.TLS)
		}
		if a.anonymousRole == "" {
			return Identity{}, errors.New("credentials are required, and none were given")
		}
		return Identity{Role: a.anonymousRole}, nil
	}
	// The name is not repeated: a muddled client may have put its secret there.
	return Identity{}, errors.New("the authentication method is not one of token, basic and tls")
}

func hasCertificate(state *tls.ConnectionState) bool {
	return state != nil && len(state.PeerCertificates) > 0
}

func (a *authenticator) isMember(state *tls.ConnectionState) bool {
	return a.certs != nil && a.certs.IsMember(state)
}

func (a *authenticator) byCertificate(state *tls.ConnectionState) (Identity, error) {
	switch {
	case a.certs == nil || !a.certs.HasClientCA():
		return Identity{}, errors.New("this server does not take client certificates")
	case !hasCertificate(state):
		return Identity{}, errors.New("no client certificate was presented")
	case a.isMember(state):
		return Identity{}, errors.New("the certificate is a member's, which is no client's identity")
	}
	if err := a.certs.VerifyClient(state.PeerCertificates); err != nil {
		return Identity{}, fmt.Errorf("the client certificate is not valid: %w", err)
	}
	leaf := state.PeerCertificates[0]
	if leaf.Subject.CommonName == "" {
		return Identity{}, errors.New("the client certificate has no common name to take a role from")
	}
	return Identity{Role: leaf.Subject.CommonName, Method: Certificate, Expires: leaf.NotAfter}, nil
}
