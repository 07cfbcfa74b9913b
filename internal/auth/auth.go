// Package auth finds out who a client is. What a role may do is decided in the broker.
package auth

import (
	"context"
	"crypto/tls"
	"time"
)

// The methods, by Pulsar's names for them.
const (
	None        = ""
	Token       = "token"
	Basic       = "basic"
	Certificate = "tls"
)

// Credentials are what a client presents.
type Credentials struct {
	// With None, a client certificate counts if there is one.
	Method string
	// Data is a token, or user:password.
	Data []byte
	// TLS is nil on a plain connection.
	TLS *tls.ConnectionState
}

// Identity is who a client has proved to be.
type Identity struct {
	Role string
	// Method is the one that proved it, or None for the anonymous role.
	Method string
	// Expires is when it must be proved again, or zero for never.
	Expires time.Time
}

// Authenticator is safe for concurrent use. Its errors may be shown and logged: they hold no secret.
type Authenticator interface {
	Authenticate(ctx context.Context, credentials Credentials) (Identity, error)
}
