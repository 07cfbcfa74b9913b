package cli

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/server"
)

func newStandalone() *cobra.Command {
	role := &server.Standalone{Process: server.Process{DataDir: "./data"}, Settings: broker.DefaultSettings()}
	// Somebody who is trying it out expects to read what they have just written.
	role.Settings.Policies[policy.NameRetention] = "10GiB"
	command := &cobra.Command{
		Use:   "standalone",
		Short: "Run a whole server in one process",
		Long: `Run etcd, a bookie and a broker in one process, with one copy of the data.
A message is confirmed only after it is fsynced. SIGTERM or Ctrl-C stops it cleanly.`,
		Example: "  varve standalone --data-dir /var/lib/varve --pulsar-addr 0.0.0.0:6650 --insecure",
	}
	addDataDirFlag(command, &role.Process)
	addStorageFlags(command, &role.Storage)
	command.Flags().BoolVar(&role.AcceptLostLog, "accept-lost-log", false, "start though the directory bookie/log is gone, keeping topics and settings")
	addBrokerFlags(command, &role.Process, &role.Cluster, &role.Settings)
	addQuotaFlag(command, &role.QuotaBytes)
	return serve(command, &role.Process, role.Run, func(addresses server.Addresses) string {
		return banner(addresses, role.Security, role.DataDir, role.Settings, os.Args[0])
	})
}

func banner(addresses server.Addresses, security server.Security, dataDir string, settings broker.Settings, program string) string {
	if absolute, err := filepath.Abs(dataDir); err == nil {
		dataDir = absolute
	}
	urls := func(p protocol, address string) string {
		url := p.scheme(security.HasTLS()) + "://" + address
		if security.AllowPlaintext {
			url += " and " + p.plain + "://" + address
		}
		return url
	}
	return fmt.Sprintf(`Varve is ready.

  Pulsar  %s
  HTTP    %s
  gRPC    %s
  Console %[9]s
  Data    %[4]s
  Keeps   what subscriptions have yet to acknowledge, and of the rest of each topic: %[7]s (--retention)
%[8]s
Try it:

  echo hello | %[5]s produce greetings%[6]s && %[5]s consume greetings --from earliest -n 1%[6]s

`, urls(pulsarProtocol, addresses.Pulsar), urls(adminProtocol, addresses.HTTP), addresses.GRPC, dataDir, program, clientFlags(addresses, security),
		settings.Policies[policy.NameRetention], offloadLine(settings), consoleURL(addresses, security))
}

func offloadLine(settings broker.Settings) string {
	to := settings.Offload.Default.String()
	if to == "" {
		return ""
	}
	return fmt.Sprintf("  Offload %s (--offload-size %s, --offload-age %s)\n",
		to, cmp.Or(settings.Policies["offload-size"], "never"), cmp.Or(settings.Policies["offload-age"], "never"))
}

// clientFlags are what a command needs to reach this server, with capitals for the files that it cannot know.
func clientFlags(addresses server.Addresses, security server.Security) (flags string) {
	if dial := dialable(addresses.Pulsar); dial != defaultPulsarAddr || security.HasTLS() {
		flags = " --url " + pulsarProtocol.scheme(security.HasTLS()) + "://" + dial
	}
	if security.HasTLS() {
		flags += " --tls-ca " + cmp.Or(security.TLS.MemberCA, "CA_FILE")
	}
	if security.Auth.Tokens.HasKeys() {
		flags += " --token-file TOKEN_FILE"
	} else if security.TLS.ClientCA != "" {
		flags += " --tls-cert CERT_FILE --tls-key KEY_FILE"
	}
	return flags
}

// dialable turns "every interface" into one that a client can be given.
func dialable(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}
