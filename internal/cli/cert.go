package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/reload"
)

const (
	year = 365 * 24 * time.Hour
	// One directory has both authorities, so that a client is never signed as a member by mistake.
	memberAuthority, clientAuthority = "members-ca", "clients-ca"
)

func newCert() *cobra.Command {
	member := issuingCommand(&cobra.Command{
		Use:     "member HOST...",
		Short:   "Issue a certificate for a server",
		Long:    "Issue a certificate for a server of any role. List every name and IP address by which clients and other members reach it.",
		Example: "  varve cert member a.example.com 10.0.0.1 --ca-dir pki",
		Args:    cobra.MinimumNArgs(1),
	}, memberAuthority, certs.Pair.IssueMember)
	client := issuingCommand(&cobra.Command{
		Use:     "client ROLE",
		Short:   "Issue a certificate that proves a client's role",
		Example: "  varve cert client billing --ca-dir pki",
		Args:    takes(isRole),
	}, clientAuthority, func(authority certs.Pair, args []string, lifetime time.Duration) (certs.Pair, error) {
		return authority.IssueClient(args[0], lifetime)
	})
	return newGroup("cert", "Make the certificates of a cluster and its clients", newCertCA(), member, client)
}

func pairFiles(stem string, pair certs.Pair) []newFile {
	return []newFile{{stem + ".key", pair.Key, privateMode}, {stem + ".crt", pair.Cert, publicMode}}
}

func newCertCA() *cobra.Command {
	lifetime := 10 * year
	command := answering(&cobra.Command{
		Use:     "ca DIR",
		Short:   "Create two authorities: one for members, and one for clients",
		Example: "  varve cert ca pki",
		Args:    takes(flagvalue.NotEmpty),
	}, func(_ *cobra.Command, args []string) (answer, error) {
		var files []newFile
		for _, name := range []string{memberAuthority, clientAuthority} {
			authority, err := certs.NewAuthority("Varve "+name, lifetime)
			if err != nil {
				return answer{}, err
			}
			files = append(files, pairFiles(filepath.Join(args[0], name), authority)...)
		}
		if err := os.MkdirAll(args[0], 0o700); err != nil {
			return answer{}, err
		}
		if err := createFiles(files...); err != nil {
			return answer{}, err
		}
		return said("Wrote %s, for --tls-ca, and %s, for --auth-client-ca.", files[1].path, files[3].path).
			and(said("The keys beside them only issue certificates: no server needs them.")).with("membersCa", files[1].path).with("clientsCa", files[3].path), nil
	})
	command.Flags().Var(flagvalue.Duration(&lifetime, time.Second), "expires", "how long they are valid")
	return command
}

func issuingCommand(command *cobra.Command, authorityName string, issue func(certs.Pair, []string, time.Duration) (certs.Pair, error)) *cobra.Command {
	var dir, stem string
	lifetime := year
	flags := command.Flags()
	flags.Var(flagvalue.Directory(&dir), "ca-dir", "the directory of the authorities")
	flags.Var(flagvalue.Text(&stem, "path", flagvalue.NotEmpty), "out", "write this with .crt and .key added (default: the first argument, in --ca-dir)")
	flags.Var(flagvalue.Duration(&lifetime, time.Second), "expires", "how long it is valid, at most as long as its authority")
	_ = command.MarkFlagRequired("ca-dir") // It fails only for a flag that is not there.
	return answering(command, func(_ *cobra.Command, args []string) (_ answer, err error) {
		var authority certs.Pair
		if authority.Cert, err = reload.ReadFile(filepath.Join(dir, authorityName+".crt")); err != nil {
			return answer{}, fmt.Errorf("%w; `varve cert ca` creates it", err)
		}
		if authority.Key, err = reload.ReadFile(filepath.Join(dir, authorityName+".key")); err != nil {
			return answer{}, err
		}
		pair, err := issue(authority, args, lifetime)
		if err != nil {
			return answer{}, err
		}
		if stem == "" {
			if strings.ContainsAny(args[0], "/*") || strings.HasPrefix(args[0], ".") {
				return answer{}, fmt.Errorf("%s makes no name for a file; give one with --out", names.Quote(args[0]))
			}
			stem = filepath.Join(dir, args[0])
		}
		if err := createFiles(pairFiles(stem, pair)...); err != nil {
			return answer{}, err
		}
		return said("Wrote %s.crt and %[1]s.key, valid until %s.", stem, pair.Expires.Format(time.RFC3339)).
			with("certFile", stem+".crt").with("keyFile", stem+".key").with("expires", pair.Expires), nil
	})
}
