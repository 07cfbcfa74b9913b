package server

import (
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/clash"
	"github.com/varve-io/varve/internal/reload"
)

// Security is who may reach a process, and how. Only a role with clients has the second group.
type Security struct {
	TLS certs.Files
	// Insecure allows listening beyond loopback without authentication.
	Insecure bool
	// AllowedHosts are further names for an HTTP port on loopback.
	AllowedHosts []string

	AllowPlaintext bool
	Auth           auth.Config
	Superusers     []string
	MetricsRoles   []string
	AuditLog       string
}

// traits are how the roles differ in what they must secure.
type traits struct {
	name string
	// hasClients is for standalone and broker, and hasPeers for every role of a cluster.
	hasClients, hasPeers bool
	// advertised are the addresses by which others are told to reach it.
	advertised []string
	// etcd are the addresses that etcd binds by itself.
	etcd []flagged
}

// flagged is a setting and the flag that gave it.
type flagged struct{ flag, value string }

// HasTLS reports whether the ports speak TLS.
func (s Security) HasTLS() bool { return s.TLS.Cert != "" }

// authenticates reports whether clients are asked who they are.
func (s Security) authenticates() bool {
	return s.Auth.Tokens.HasKeys() || s.Auth.PasswordsFile != "" || s.TLS.ClientCA != ""
}

// check refuses a setting that would have no effect, since whoever gave it believes that it has.
func (s Security) check(role traits) error {
	const (
		tokenKeys      = "--auth-token-secret, --auth-token-public-key or --auth-token-jwks"
		authentication = "authentication: --auth-passwords, --auth-client-ca, " + tokenKeys
	)
	tokens := s.Auth.Tokens
	for _, rule := range []struct {
		flag  string
		given bool
		needs string
		met   bool
	}{
		{"--tls-cert", s.HasTLS(), "--tls-key", s.TLS.Key != ""},
		{"--tls-cert", s.HasTLS() && role.hasPeers, "--tls-ca, the authority of the cluster's members", s.TLS.MemberCA != ""},
		{"--tls-key", s.TLS.Key != "", "--tls-cert", s.HasTLS()},
		{"--tls-ca", s.TLS.MemberCA != "", "--tls-cert", s.HasTLS()},
		{"--allow-plaintext", s.AllowPlaintext, "--tls-cert", s.HasTLS()},
		{"--auth-client-ca", s.TLS.ClientCA != "", "--tls-cert", s.HasTLS()},
		{"--auth-token-issuer", tokens.Issuer != "", tokenKeys, tokens.HasKeys()},
		{"--auth-token-audience", tokens.Audience != "", tokenKeys, tokens.HasKeys()},
		{"--auth-token-role-claim", tokens.RoleClaim != "", tokenKeys, tokens.HasKeys()},
		{"--auth-anonymous-role", s.Auth.AnonymousRole != "", authentication, s.authenticates()},
		{"--superusers", len(s.Superusers) > 0, authentication, s.authenticates()},
		{"--metrics-roles", len(s.MetricsRoles) > 0, authentication, s.authenticates()},
	} {
		if rule.given && !rule.met {
			return clash.Errorf("%s needs %s", rule.flag, rule.needs)
		}
	}
	if s.authenticates() && len(s.Superusers) == 0 {
		return clash.Errorf("authentication needs --superusers, or nobody could grant anything")
	}
	return nil
}

// loadSecurity reads the certificates and keys, and keeps them up to date.
func (r *running) loadSecurity(role traits) (err error) {
	s := r.Security
	r.watcher = reload.NewWatcher(reload.Interval, r.Logger, r.registry)
	r.started.add(r.watcher.Close)
	r.access = broker.Security{Superusers: s.Superusers, MetricsRoles: s.MetricsRoles}
	if s.HasTLS() {
		if r.certs, err = certs.Load(s.TLS, r.watcher, r.Logger, r.registry); err != nil {
			return err
		}
		if role.hasPeers {
			if err := r.certs.CheckMembership(); err != nil {
				return err
			}
		}
		if s.TLS.MemberCA != "" {
			r.access.DialMember, r.access.IsMember = r.certs.DialMember, r.certs.IsMember
		}
	}
	if s.authenticates() {
		if r.access.Authenticator, err = auth.New(s.Auth, r.certs, r.watcher); err != nil {
			return err
		}
	}
	return nil
}

// memberCredentials are for dialling bookies and etcd.
func (r *running) memberCredentials() credentials.TransportCredentials {
	if r.certs == nil {
		return insecure.NewCredentials()
	}
	return r.certs.MemberCredentials()
}
