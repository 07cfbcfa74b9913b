package cli

import (
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/server"
)

func fileValue(target *string) value[string] { return textValue(target, "file", notEmpty) }

func checkRole(role string) error { return names.CheckText("role", role) }

// listValue takes items that are separated by commas.
func listValue(target *[]string, typeName string, check func(string) error) value[[]string] {
	return value[[]string]{target, typeName, func(text string) (items []string, err error) {
		for item := range strings.SplitSeq(text, ",") {
			item = strings.TrimSpace(item)
			if err := check(item); err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}, func(items []string) string { return strings.Join(items, ",") }}
}

// orEmpty lets empty text stand for a list of nothing.
func orEmpty(list value[[]string]) value[[]string] {
	parse := list.parse
	list.parse = func(text string) ([]string, error) {
		if text == "" {
			return []string{}, nil
		}
		return parse(text)
	}
	return list
}

func checkHost(host string) error {
	if net.ParseIP(host) == nil && (host == "" || strings.ContainsAny(host, ":/* ")) {
		return fmt.Errorf("%s is not a host name; give it in full, with no scheme or port", names.Quote(host))
	}
	return nil
}

// addTransportFlags are for every role.
func addTransportFlags(command *cobra.Command, s *server.Security) {
	flags := command.Flags()
	flags.Var(fileValue(&s.TLS.Cert), "tls-cert", "this server's certificate; with it, every port speaks TLS")
	flags.Var(fileValue(&s.TLS.Key), "tls-key", "the private key of --tls-cert")
	flags.Var(fileValue(&s.TLS.MemberCA), "tls-ca", "the authority of the cluster's members, and of no client")
	flags.BoolVar(&s.Insecure, "insecure", false, "allow listening beyond loopback without authentication")
	flags.Var(listValue(&s.AllowedHosts, "names", checkHost), "allowed-hosts", "further host names that HTTP on loopback answers to, separated by commas")
}

// addAuthFlags are for the roles that have clients.
func addAuthFlags(command *cobra.Command, s *server.Security) {
	flags, tokens := command.Flags(), &s.Auth.Tokens
	flags.BoolVar(&s.AllowPlaintext, "allow-plaintext", false, "with --tls-cert, take connections without TLS too")
	flags.Var(fileValue(&tokens.SecretFile), "auth-token-secret", "take tokens that are signed with this secret")
	flags.Var(fileValue(&tokens.PublicKeyFile), "auth-token-public-key", "take tokens that this key verifies")
	flags.Var(textValue(&tokens.JWKS, "url|file", notEmpty), "auth-token-jwks", "take tokens that a key of this JSON Web Key Set verifies")
	flags.Var(textValue(&tokens.Issuer, "text", notEmpty), "auth-token-issuer", "what a token's iss must be")
	flags.Var(textValue(&tokens.Audience, "text", notEmpty), "auth-token-audience", "what a token's aud must include")
	flags.Var(textValue(&tokens.RoleClaim, "claim", notEmpty), "auth-token-role-claim", "where a token has its role (default sub)")
	flags.Var(fileValue(&s.Auth.PasswordsFile), "auth-passwords", "take the users of this htpasswd file")
	flags.Var(fileValue(&s.TLS.ClientCA), "auth-client-ca", "take client certificates from this authority; the common name is the role")
	flags.Var(textValue(&s.Auth.AnonymousRole, "role", checkRole), "auth-anonymous-role", "the role of clients with no credentials, who are otherwise refused")
	flags.Var(listValue(&s.Superusers, "roles", checkRole), "superusers", "the roles that may do everything, separated by commas")
	flags.Var(fileValue(&s.AuditLog), "audit-log", "append admin changes and refusals here, as lines of JSON")
}
