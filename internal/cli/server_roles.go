package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/server"
)

func newMetastore() *cobra.Command {
	role := &server.Metastore{}
	command := &cobra.Command{
		Use:   "metastore",
		Short: "Run a member of a cluster's etcd",
		Long:  "Run a member of a cluster's etcd. Three members survive the loss of one. A stock etcd serves as well.",
		Example: `  varve metastore --data-dir /var/lib/varve --listen-addr 0.0.0.0:2379 --peer-addr 0.0.0.0:2380 \
    --advertised-peer-addr a:2380 --members a:2380,b:2380,c:2380 --insecure`,
	}
	requireDataDir(command, &role.Process)
	flags := command.Flags()
	flags.Var(flagvalue.Address(&role.ListenAddr, defaultEtcdAddr), "listen-addr", "where it listens for brokers and bookies")
	flags.Var(flagvalue.Address(&role.PeerAddr, "127.0.0.1:2380"), "peer-addr", "where it listens for the other members")
	flags.Var(flagvalue.Address(&role.AdvertisedPeer, ""), "advertised-peer-addr", "how the others reach --peer-addr, if not as it is written")
	flags.Var(flagvalue.Addresses(&role.Members), "members", "every member's peer address, separated by commas; read only when the directory is empty")
	addQuotaFlag(command, &role.QuotaBytes)
	command.AddCommand(newMember())
	return serve(command, &role.Process, role.Run, func(a server.Addresses) string { return fmt.Sprintf("The metastore is ready on %s.\n", a.Listen) })
}

func newBookie() *cobra.Command {
	role := &server.Bookie{}
	command := &cobra.Command{
		Use:     "bookie",
		Short:   "Run a storage node of a cluster, or manage those that run",
		Long:    "Run a storage node of a cluster. Its identity is in its directory, so its address may change.",
		Example: "  varve bookie --etcd a:2379,b:2379,c:2379 --data-dir /var/lib/varve --listen-addr 0.0.0.0:3181 --insecure",
	}
	requireDataDir(command, &role.Process)
	command.AddCommand(newBookieDecommission(), newBookieRebalance(), newBookieScrub(), newBookieSetGroup())
	addStorageFlags(command, &role.Storage)
	addEtcdFlag(command, &role.Etcd)
	addHTTPFlags(command, &role.Process, "127.0.0.1:8000", "health and metrics")
	flags := command.Flags()
	flags.Var(flagvalue.Address(&role.Addresses.Listen, "127.0.0.1:3181"), "listen-addr", "where it listens for brokers")
	flags.Var(flagvalue.Address(&role.Advertised, ""), "advertised-listen-addr", "how brokers reach --listen-addr, if not as it is written")
	flags.Var(flagvalue.Text(&role.Rack, "name", func(name string) error { return names.CheckText("rack", name) }), "rack", "its rack; copies are spread over racks where they can be")
	return serve(command, &role.Process, role.Run, func(a server.Addresses) string {
		return fmt.Sprintf("The bookie is ready on %s, with HTTP on %s.\n", a.Listen, a.HTTP)
	})
}

func newBroker() *cobra.Command {
	role := &server.Broker{Settings: broker.DefaultSettings(), Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2}}
	role.Membership.LeaseTTL, role.Membership.BalanceEvery = 5*time.Second, 5*time.Second
	command := &cobra.Command{
		Use:     "broker",
		Short:   "Run a broker of a cluster",
		Long:    "Run a broker of a cluster. It keeps nothing on disk. SIGTERM hands its topics to the others.",
		Example: "  varve broker --etcd a:2379,b:2379,c:2379 --pulsar-addr 0.0.0.0:6650 --http-addr 0.0.0.0:8080 --insecure",
	}
	addEtcdFlag(command, &role.Etcd)
	addBrokerFlags(command, &role.Process, &role.Cluster, &role.Settings)
	flags := command.Flags()
	flags.Var(flagvalue.Address(&role.Membership.Pulsar, ""), "advertised-pulsar-addr", "how clients reach --pulsar-addr, if not as it is written")
	flags.Var(flagvalue.Address(&role.Membership.HTTP, ""), "advertised-http-addr", "how other brokers reach --http-addr, if not as it is written")
	flags.Var(flagvalue.Address(&role.Membership.GRPC, ""), "advertised-grpc-addr", "how clients and other brokers reach --grpc-addr, if not as it is written")
	flags.Var(flagvalue.Text(&role.AdvertisedDomain, "domain", isHost), "advertised-domain", "advertise an IP address by a name in this domain, as 10-1-2-3.DOMAIN, which a certificate can cover")
	flags.Var(flagvalue.New(&role.Quorum, "E/W/A", parseQuorum, ledger.Quorum.String),
		"quorum", "bookies to a ledger, copies of each entry, and copies before it is confirmed")
	flags.Var(flagvalue.Duration(&role.Settings.Repair.After, time.Second), "repair-after", "copy a bookie's ledgers elsewhere once it has been away this long")
	flags.Var(flagvalue.SizeOrZero(&role.Settings.Repair.Rate, leastRate), "repair-rate", "copy at most this much a second to any one bookie; 0 for no limit")
	flags.BoolVar(&role.Membership.Relay, "relay", false, "pass clients on to a topic's owner, so that they need only one address")
	// etcd silently lengthens a shorter one.
	flags.Var(flagvalue.Duration(&role.Membership.LeaseTTL, 2*time.Second), "lease", "how long a broker that has gone silent keeps its topics")
	flags.Var(flagvalue.Duration(&role.Membership.BalanceEvery, 100*time.Millisecond), "balance-every", "measure load over this long; bundles move after three uneven rounds")
	return serve(command, &role.Process, role.Run, func(a server.Addresses) string {
		scheme := pulsarProtocol.scheme(role.Security.HasTLS())
		return fmt.Sprintf("The broker is ready on %s://%s, with HTTP on %s and gRPC on %s.\nIts console is at %s\n",
			scheme, a.Pulsar, a.HTTP, a.GRPC, consoleURL(a, role.Security))
	})
}
