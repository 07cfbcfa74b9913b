package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/metastore"
)

// etcdAccess is how a command reaches etcd itself, for when there may be no broker to ask.
type etcdAccess struct {
	endpoints     []string
	ca, cert, key string
}

func (a *etcdAccess) addTLSFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(flagvalue.File(&a.ca), "tls-ca", "the members' authority, if etcd has TLS")
	flags.Var(flagvalue.File(&a.cert), "tls-cert", "a member's certificate, to show to etcd")
	flags.Var(flagvalue.File(&a.key), "tls-key", "the private key of --tls-cert")
}

func (a etcdAccess) with(ctx context.Context, use func(*metastore.Etcd) error) (err error) {
	if (a.cert == "") != (a.key == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	transport := insecure.NewCredentials()
	if a.ca != "" || a.cert != "" {
		var config *tls.Config
		if config, err = certs.LoadClient(a.ca, a.cert, a.key); err != nil {
			return err
		}
		transport = credentials.NewTLS(config)
	}
	client, err := metastore.Dial(a.endpoints, grpc.WithTransportCredentials(transport))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	etcd := metastore.NewEtcd(client, metastore.Prefix)
	// This fails at once, and says why, where other calls would wait for a connection.
	if _, err := etcd.Health(ctx); err != nil {
		return coded(exitUnreachable, fmt.Errorf("%w; check the addresses, which are %s, and --tls-*", err, strings.Join(a.endpoints, ",")))
	}
	return use(etcd)
}
