package cli

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/reload"
)

func newToken() *cobra.Command {
	return newGroup("token", "Make and inspect the tokens that clients authenticate with", newTokenSecret(), newTokenCreate(), newTokenShow())
}

func newTokenSecret() *cobra.Command {
	return answering(&cobra.Command{
		Use:     "secret FILE",
		Short:   "Write a new random key for signing tokens",
		Long:    "Write a new random key for signing tokens. Whoever has it can act as any role.",
		Example: "  varve token secret secret.key",
		Args:    takes(flagvalue.NotEmpty),
	}, func(_ *cobra.Command, args []string) (answer, error) {
		secret := make([]byte, auth.SecretBytes)
		_, _ = rand.Read(secret) // It never fails.
		if err := createFiles(newFile{args[0], secret, privateMode}); err != nil {
			return answer{}, err
		}
		return said("Wrote %s. Give it to servers as --auth-token-secret.", args[0]), nil
	})
}

func addTokenRuleFlags(command *cobra.Command, rules *auth.TokenRules) {
	flags := command.Flags()
	flags.Var(flagvalue.Text(&rules.Issuer, "text", flagvalue.NotEmpty), "issuer", "the token's iss")
	flags.Var(flagvalue.Text(&rules.Audience, "text", flagvalue.NotEmpty), "audience", "the token's aud")
	flags.Var(flagvalue.Text(&rules.RoleClaim, "claim", flagvalue.NotEmpty), "role-claim", "where the token has its role (default sub)")
}

// readKeys reads the secret if there is one, and otherwise the other file.
func readKeys(secret, other string, parse func([]byte) ([]auth.Key, error)) ([]auth.Key, error) {
	path := other
	if secret != "" {
		path, parse = secret, auth.ParseSecret
	}
	content, err := reload.ReadFile(path)
	if err != nil {
		return nil, err
	}
	keys, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

func newTokenCreate() *cobra.Command {
	var secret, privateKey string
	var lifetime time.Duration
	var rules auth.TokenRules
	command := answering(&cobra.Command{
		Use:     "create ROLE",
		Short:   "Print a token for a role",
		Example: "  varve token create billing --secret secret.key --expires 30d > billing.token",
		Args:    takes(isRole),
	}, func(_ *cobra.Command, args []string) (answer, error) {
		keys, err := readKeys(secret, privateKey, auth.ParsePrivateKey)
		if err != nil {
			return answer{}, err
		}
		token, err := rules.Sign(keys[0], args[0], lifetime)
		if err != nil {
			return answer{}, err
		}
		return answer{token + "\n", fields{"token": token}}, nil
	})
	flags := command.Flags()
	flags.Var(flagvalue.File(&secret), "secret", "sign with this secret")
	flags.Var(flagvalue.File(&privateKey), "private-key", "sign with this RSA, EC or Ed25519 key")
	flags.Var(flagvalue.Duration(&lifetime, time.Second), "expires", "how long it is valid; without this, it never expires")
	addTokenRuleFlags(command, &rules)
	command.MarkFlagsOneRequired("secret", "private-key")
	command.MarkFlagsMutuallyExclusive("secret", "private-key")
	return command
}

func newTokenShow() *cobra.Command {
	var secret, publicKey string
	var rules auth.TokenRules
	command := answering(&cobra.Command{
		Use:     "show",
		Short:   "Show what the token on standard input says, and verify it if given a key",
		Example: "  varve token show --secret secret.key < billing.token",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // cobra.NoArgs would print it.
				return errors.New("show takes no argument; give the token on standard input")
			}
			return nil
		},
		PreRunE: func(*cobra.Command, []string) error {
			if secret == "" && publicKey == "" && rules != (auth.TokenRules{}) {
				return errors.New("--issuer, --audience and --role-claim are for verifying, which needs --secret or --public-key")
			}
			return nil
		},
	}, func(command *cobra.Command, _ []string) (answer, error) {
		text, err := io.ReadAll(io.LimitReader(command.InOrStdin(), auth.MaxTokenBytes+1))
		if err != nil {
			return answer{}, err
		}
		token, err := auth.DecodeToken(textfile.Decode(text))
		if err != nil {
			return answer{}, err
		}
		shown := answer{describeToken(token), fields{"header": token.Header, "claims": token.Claims, "verified": false}}
		if secret == "" && publicKey == "" {
			return shown.and(said("Not verified: give --secret or --public-key.")), nil
		}
		keys, err := readKeys(secret, publicKey, auth.ParsePublicKeys)
		if err != nil {
			return shown, err
		}
		identity, err := rules.Verify(token, keys)
		if err != nil {
			return shown, err
		}
		return shown.and(said("Valid, for the role %s.", printable(identity.Role))).with("verified", true).with("role", identity.Role), nil
	})
	command.Flags().Var(flagvalue.File(&secret), "secret", "verify with this secret")
	command.Flags().Var(flagvalue.File(&publicKey), "public-key", "verify with this key")
	addTokenRuleFlags(command, &rules)
	command.MarkFlagsMutuallyExclusive("secret", "public-key")
	return command
}

func describeToken(token auth.JWT) string {
	var text strings.Builder
	header, _ := json.Marshal(token.Header) // What was decoded can be encoded.
	claims, _ := json.Marshal(token.Claims)
	fmt.Fprintf(&text, "Header\t%s\nClaims\t%s\n", terminal.AppendJSON(nil, header), terminal.AppendJSON(nil, claims))
	if at, err := token.Claims.GetExpirationTime(); at != nil {
		fmt.Fprintf(&text, "Expires\t%s\n", at.UTC().Format(time.RFC3339))
	} else if err == nil {
		text.WriteString("Expires\tnever\n")
	}
	return align(text.String())
}
