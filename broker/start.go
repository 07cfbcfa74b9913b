package broker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/carry"
	"github.com/varve-io/varve/broker/internal/front/admin"
	"github.com/varve-io/varve/broker/internal/front/console"
	"github.com/varve-io/varve/broker/internal/front/pulsar"
	"github.com/varve-io/varve/broker/internal/front/rpc"
	"github.com/varve-io/varve/broker/internal/geo"
	"github.com/varve-io/varve/broker/internal/history"
	"github.com/varve-io/varve/broker/internal/janitor"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/registry"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/offload"
)

// rollPatience is how long a full ledger's producers wait for etcd before it takes more.
const rollPatience = time.Second

// assembly is a broker that is starting. Each step sets the parts that later ones need.
type assembly struct {
	*Broker
	config Config
	// work ends when the broker closes.
	work   context.Context
	routes *http.ServeMux

	tier     *offload.Tier
	memory   *budget.Budget
	policies *policy.Store
	rules    access.Rules
	storage  *janitor.Storage
	schemas  *registry.Registry
	remotes  *geo.Remotes
	// shared is what every topic is loaded with. It is whole once the service has started, and no topic loads before.
	shared  *topic.Config
	locator ownership.Locator
	service *service.Service
}

// Start serves at once. Topics load as they are asked for.
func Start(config Config) (*Broker, error) {
	if err := config.Quorum.Check(); err != nil {
		return nil, err
	}
	if config.Guard == nil {
		config.Guard = NewGuard(config.Security, config.Logger, config.Metrics)
	}
	work, stopWork := context.WithCancel(context.Background())
	routes, metrics := http.NewServeMux(), topic.NewMetrics(config.Metrics)
	a := &assembly{Broker: &Broker{admin: routes, stopWork: stopWork}, config: config, work: work, routes: routes}
	if err := a.startTier(metrics.Published.Load); err != nil {
		stopWork()
		return nil, err
	}
	a.startTopics(metrics)
	a.joinCluster()
	a.startService()
	watchEtcd(work, config)
	a.startJanitors(a.followPolicies())
	go a.remotes.Announce(work, a.policies)
	geo.ExportLag(config.Metrics, a.topics.Each)
	a.startExport(work, config, metrics, a.policies)
	a.serveFronts()
	return a.Broker, nil
}

// startTier gives offloading memory of its own, so that no replay can take what the tail needs.
func (a *assembly) startTier(published func() int64) (err error) {
	config := a.config
	var share int64
	if config.Offload.Default != (offload.Destination{}) {
		share = config.MemoryBytes / 4
	}
	if a.tier, err = offload.Open(a.work, offload.Config{
		Settings: config.Offload, Cluster: config.Cluster, ClusterID: config.ClusterID, MemoryBytes: share, Published: published,
		Logger: config.Logger, Metrics: config.Metrics,
	}); err != nil {
		return err
	}
	if err := a.tier.Check(a.work, config.KV); err != nil {
		return err
	}
	go a.tier.Collect(a.work, config.KV, config.SweepEvery)
	a.memory = budget.New(config.MemoryBytes - share)
	return nil
}

// joinCluster leaves a broker with no Membership the owner of everything.
func (a *assembly) joinCluster() {
	config, m := a.config, a.config.Membership
	if m == nil {
		a.locator = ownership.Sole{Pulsar: config.Pulsar.Addr().String()}
		return
	}
	member := ownership.Join(ownership.MemberConfig{
		Loop: loop.NewSerial(a.work), KV: config.KV, Topics: a.topics, Gossip: a.shared.Tenants,
		Heartbeat: ownership.OverHTTP(a.work, clusterKey(config.ClusterID), config.Security.dial),
		Pulsar:    m.Pulsar, HTTP: m.HTTP, GRPC: m.GRPC, LeaseTTL: m.LeaseTTL, BalanceEvery: m.BalanceEvery,
		Random: rand.Uint64, Logger: config.Logger, Metrics: config.Metrics,
	})
	a.cluster = &ownership.Clustered{Member: member}
	a.locator, a.shared.InDoubt, a.shared.Log.RollPatience = a.cluster, member.InDoubt, rollPatience
	a.serveMembers("GET "+ownership.HeartbeatPath, member)
}

// serveMembers adds a route for other brokers, if there can be any.
func (a *assembly) serveMembers(pattern string, handler http.Handler) {
	if a.cluster != nil {
		a.routes.Handle(pattern, a.config.Security.membersOnly(clusterKey(a.config.ClusterID), handler))
	}
}

// startService also starts what takes topics' calls to other brokers: about transactions, and with moved messages.
func (a *assembly) startService() {
	config, security, key := a.config, a.config.Security, clusterKey(a.config.ClusterID)
	transactions := txn.NewRouter(txn.Config{
		KV: config.KV, Topics: a.topics, Locator: a.locator, Key: key, Logger: config.Logger, Metrics: config.Metrics,
		Peers: &http.Transport{DialContext: security.dial, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 256},
	})
	a.shared.Coordinators, a.shared.Guest = transactions, transactions.Guest
	a.serveMembers("POST "+txn.Path, transactions)
	repairs := a.startRepair(a.work, config, a.shared.Log.Ledgers)
	a.shared.KeptBelow = repairs.KeptBelow
	a.service = service.New(service.Config{
		KV: config.KV, Policies: a.policies, Topics: a.topics, Locator: a.locator, Bookies: config.Bookies, Quorum: config.Quorum, Cluster: config.Cluster,
		Rules: a.rules, Audit: config.Guard.audit, Authenticator: security.Authenticator, IsMember: security.IsMember,
		NamePrefix: fmt.Sprintf("%s-%016x", config.Cluster, rand.Uint64()), Logger: config.Logger, History: history.Keep(a.work, a.shared.Metrics.Totals),
		Tier: a.tier, Remotes: a.remotes, Schemas: a.schemas, Transactions: transactions, Repair: repairs,
		Etcd: config.Etcd, Backups: startBackups(a.work, config, a.tier), BackupsScheduled: config.Backups.Every > 0,
	})
	carrier := carry.New(carry.Config{
		Service: a.service, Locator: a.locator, Memory: a.memory, MaxMessageBytes: config.MaxMessageBytes, Dial: security.dial, Key: key, Metrics: config.Metrics,
	})
	a.shared.Carrier = carrier
	a.serveMembers("POST "+carry.Path, carrier)
}

func (a *assembly) serveFronts() {
	config, dial, membersTLS := a.config, a.config.Security.dial, a.config.Security.DialMember != nil
	relay := config.Membership != nil && config.Membership.Relay
	api := admin.Config{Service: a.service, Relay: relay, Dial: dial, MembersTLS: membersTLS, Version: config.Version, Logger: config.Logger}
	if config.GRPC != nil {
		api.Publish = config.GRPC.PublishFor
	}
	a.routes.Handle("/", admin.NewHandler(api))
	console.Mount(a.routes)
	a.pulsar = pulsar.Serve(config.Pulsar, pulsar.Config{
		Service: a.service, Memory: a.memory, MaxMessageBytes: int(config.MaxMessageBytes), KeepAlive: config.KeepAlive, Relay: relay, Dial: dial,
		Version: config.Version, Logger: config.Logger, Metrics: config.Metrics,
	})
	if a.grpc = config.GRPC; a.grpc != nil {
		a.grpc.Bind(rpc.Config{
			Service: a.service, Memory: a.memory, Admin: a.routes, MaxMessageBytes: config.MaxMessageBytes, ClusterTag: clusterTag(config.ClusterID),
			Relay: relay, Dial: dial, MembersTLS: membersTLS,
		})
	}
}
