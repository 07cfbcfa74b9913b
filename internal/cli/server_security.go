package cli

import (
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/server"
)

func isHost(host string) error {
	if net.ParseIP(host) == nil && (host == "" || strings.ContainsAny(host, ":/* ")) {
		return fmt.Errorf("%s is not a host name; give it in full, with no scheme or port", names.Quote(host))
	}
	return nil
}

// addTransportFlags are for every role.
func addTransportFlags(command *cobra.Command, s *server.Security) {
	flags := command.Flags()
	flags.Var(flagvalue.File(&s.TLS.Cert), "tls-cert", "this server's certificate; with it, every port speaks TLS")
	flags.Var(flagvalue.File(&s.TLS.Key), "tls-key", "the private key of --tls-cert")
	flags.Var(flagvalue.File(&s.TLS.MemberCA), "tls-ca", "the authority of the cluster's members, and of no client")
	flags.BoolVar(&s.Insecure, "insecure", false, "allow listening beyond loopback without authentication")
	flags.Var(flagvalue.List(&s.AllowedHosts, "names", isHost), "allowed-hosts", "further host names that HTTP on loopback answers to, separated by commas")
}

// addAuthFlags are for the roles that have clients.
func addAuthFlags(command *cobra.Command, s *server.Security) {
	flags, tokens := command.Flags(), &s.Auth.Tokens
	flags.BoolVar(&s.AllowPlaintext, "allow-plaintext", false, "with --tls-cert, take connections without TLS too")
	flags.Var(flagvalue.File(&tokens.SecretFile), "auth-token-secret", "take tokens that are signed with this secret")
	flags.Var(flagvalue.File(&tokens.PublicKeyFile), "auth-token-public-key", "take tokens that this key verifies")
	flags.Var(flagvalue.Text(&tokens.JWKS, "url-or-file", flagvalue.NotEmpty), "auth-token-jwks", "take tokens that a key of this JSON Web Key Set verifies")
	flags.Var(flagvalue.Text(&tokens.Issuer, "text", flagvalue.NotEmpty), "auth-token-issuer", "what a token's iss must be")
	flags.Var(flagvalue.Text(&tokens.Audience, "text", flagvalue.NotEmpty), "auth-token-audience", "what a token's aud must include")
	flags.Var(flagvalue.Text(&tokens.RoleClaim, "claim", flagvalue.NotEmpty), "auth-token-role-claim", "where a token has its role (default sub)")
	flags.Var(flagvalue.File(&s.Auth.PasswordsFile), "auth-passwords", "take the users of this htpasswd file")
	flags.Var(flagvalue.File(&s.TLS.ClientCA), "auth-client-ca", "take client certificates from this authority; the common name is the role")
	flags.Var(flagvalue.Text(&s.Auth.AnonymousRole, "role", isRole), "auth-anonymous-role", "the role of clients with no credentials, who are otherwise refused")
	flags.Var(flagvalue.List(&s.Superusers, "roles", isRole), "superusers", "the roles that may do everything, separated by commas")
	flags.Var(flagvalue.File(&s.AuditLog), "audit-log", "append admin changes and refusals here, as lines of JSON")
}
