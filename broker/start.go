package broker

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/carry"
	"github.com/varve-io/varve/broker/internal/front/admin"
	"github.com/varve-io/varve/broker/internal/front/console"
	"github.com/varve-io/varve/broker/internal/front/pulsar"
	"github.com/varve-io/varve/broker/internal/front/rpc"
	"github.com/varve-io/varve/broker/internal/geo"
	"github.com/varve-io/varve/broker/internal/history"
	"github.com/varve-io/varve/broker/internal/janitor"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/registry"
	"github.com/varve-io/varve/broker/internal/repair"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/latency"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

// A state ledger is replaced at these sizes, which replay in a fraction of a second.
const (
	stateMaxEntries    = 20_000
	stateMaxDeltaBytes = 8 << 20
)

// rollPatience is how long a full ledger's producers wait for etcd before it takes more.
const rollPatience = time.Second

// Start serves at once. Topics load as they are asked for.
func Start(config Config) (*Broker, error) {
	if err := config.Quorum.Check(); err != nil {
		return nil, err
	}
	if config.Guard == nil {
		config.Guard = NewGuard(config.Security, config.Logger, config.Metrics)
	}
	work, stopWork := context.WithCancel(context.Background())
	metrics := topic.NewMetrics(config.Metrics)
	tier, memoryLeft, err := startTier(work, config, metrics.Published.Load)
	if err != nil {
		stopWork()
		return nil, err
	}
	memory, routes, security := budget.New(memoryLeft), http.NewServeMux(), config.Security
	policies, storage := policy.NewStore(config.KV, config.Policies), &janitor.Storage{}
	rules := access.Rules{Open: security.Authenticator == nil, Superusers: security.Superusers, Scopes: policies}
	topics := topicConfig(config, memory, tier, policies)
	topics.Allows, topics.TenantIsFull, topics.Metrics = rules.Allows, storage.IsFull, metrics
	schemas := registry.Start(work, registry.Config{KV: config.KV, InDoubt: func() bool { return topics.InDoubt() }, Metrics: config.Metrics})
	remotes := geo.Start(work, geo.Config{Cluster: config.Cluster, KV: config.KV, Schemas: schemas, Version: config.Version, Logger: config.Logger})
	topics.Cluster, topics.Remotes, topics.Restore = config.Cluster, remotes, config.Restore
	b := &Broker{admin: routes, stopWork: stopWork, topics: ownership.NewTable(loader(work, topics, config.Metrics), config.Logger)}

	topics.Stirred = b.topics.Stir

	var locator ownership.Locator = ownership.Sole{Pulsar: config.Pulsar.Addr().String()}
	relay, key := false, clusterKey(config.ClusterID)
	if m := config.Membership; m != nil {
		member := ownership.Join(ownership.MemberConfig{
			Loop: loop.NewSerial(work), KV: config.KV, Topics: b.topics, Heartbeat: ownership.OverHTTP(work, key, security.dial), Gossip: topics.Tenants,
			Pulsar: m.Pulsar, HTTP: m.HTTP, GRPC: m.GRPC, LeaseTTL: m.LeaseTTL, BalanceEvery: m.BalanceEvery,
			Random: rand.Uint64, Logger: config.Logger, Metrics: config.Metrics,
		})
		b.cluster = &ownership.Clustered{Member: member}
		locator, relay, topics.InDoubt, topics.Log.RollPatience = b.cluster, m.Relay, member.InDoubt, rollPatience
		routes.Handle("GET "+ownership.HeartbeatPath, security.membersOnly(key, member))
	}
	transactions := txn.NewRouter(txn.Config{
		KV: config.KV, Topics: b.topics, Locator: locator, Key: key, Logger: config.Logger, Metrics: config.Metrics,
		Peers: &http.Transport{DialContext: security.dial, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 256},
	})
	if topics.Coordinators, topics.Guest = transactions, transactions.Guest; b.cluster != nil {
		routes.Handle("POST "+txn.Path, security.membersOnly(key, transactions))
	}
	repairs := b.startRepair(work, config, topics.Log.Ledgers)
	topics.KeptBelow = repairs.KeptBelow
	svc := service.New(service.Config{
		KV: config.KV, Policies: policies, Topics: b.topics, Locator: locator, Bookies: config.Bookies, Quorum: config.Quorum, Cluster: config.Cluster, Tier: tier, Remotes: remotes,
		Rules: rules, Audit: config.Guard.audit, Authenticator: security.Authenticator, IsMember: security.IsMember,
		NamePrefix: fmt.Sprintf("%s-%016x", config.Cluster, rand.Uint64()), Logger: config.Logger,
		History: history.Keep(work, metrics.Totals),
		Schemas: schemas, Transactions: transactions, Repair: repairs, Etcd: config.Etcd, Backups: startBackups(work, config, tier), BackupsScheduled: config.Backups.Every > 0,
	})
	carrier := carry.New(carry.Config{Service: svc, Locator: locator, Memory: memory, MaxMessageBytes: config.MaxMessageBytes, Dial: security.dial, Key: key, Metrics: config.Metrics})
	if topics.Carrier = carrier; b.cluster != nil {
		routes.Handle("POST "+carry.Path, security.membersOnly(key, carrier))
	}
	watchMetastore(work, config)

	sweepSoon, starting := make(chan struct{}, 1), true
	tellTopics := func() { b.topics.Each((*topic.Topic).PoliciesChanged) }
	policies.Follow(work, config.Logger, func() {
		tellTopics()
		svc.ScopesChanged()
		if starting { // Reading them is no change, and returning clients come before a sweep.
			starting = false
			return
		}
		select {
		case sweepSoon <- struct{}{}:
		default:
		}
	})
	go storage.Run(work, config.KV, policies, config.Logger, tellTopics)
	startJanitors(work, config, tier, janitor.Janitor{KV: config.KV, Topics: b.topics, Locator: locator, Policies: policies, Soon: sweepSoon, Logger: config.Logger})
	go remotes.Announce(work, policies)
	geo.ExportLag(config.Metrics, b.topics.Each)
	b.startExport(work, config, metrics, policies)

	api := admin.Config{Service: svc, Relay: relay, Dial: security.dial, MembersTLS: security.DialMember != nil, Version: config.Version, Logger: config.Logger}
	if config.GRPC != nil {
		api.Publish = config.GRPC.PublishFor
	}
	routes.Handle("/", admin.NewHandler(api))
	console.Mount(routes)
	b.pulsar = pulsar.Serve(config.Pulsar, pulsar.Config{
		Service: svc, Memory: memory, MaxMessageBytes: int(config.MaxMessageBytes), KeepAlive: config.KeepAlive, Relay: relay, Dial: security.dial,
		Version: config.Version, Logger: config.Logger, Metrics: config.Metrics,
	})
	if b.grpc = config.GRPC; b.grpc != nil {
		b.grpc.Bind(rpc.Config{
			Service: svc, Memory: memory, Admin: routes, MaxMessageBytes: config.MaxMessageBytes, ClusterTag: clusterTag(config.ClusterID),
			Relay: relay, Dial: security.dial, MembersTLS: security.DialMember != nil,
		})
	}
	return b, nil
}

func (b *Broker) startRepair(work context.Context, config Config, ledgers *ledger.Client) *repair.Repair {
	return repair.Start(work, repair.Config{
		Settings: config.Repair, KV: config.KV, Bookies: config.Bookies, Ledgers: ledgers, Quorum: config.Quorum, Every: config.SweepEvery,
		Leads:        func() bool { return b.cluster == nil || b.cluster.Leads(work) },
		CloseLedgers: func(wanted func(entry.LedgerID) bool) { b.topics.Each(func(t *topic.Topic) { t.CloseLedgers(wanted) }) },
		Logger:       config.Logger, Metrics: config.Metrics,
	})
}

func startJanitors(work context.Context, config Config, tier *offload.Tier, j janitor.Janitor) {
	j.Every, j.Rests, j.Stretches, j.Namespaces = config.SweepEvery, 1, true, func() []policy.Target { return j.Policies.Each(policy.Namespace) }
	j.IsDue = func(record *metapb.Topic, p *policy.Resolved) bool {
		return topic.NeedsAttention(record, p, time.Now())
	}
	go j.Run(work)

	j.Soon, j.Patient = nil, true
	j.IsDue = func(record *metapb.Topic, p *policy.Resolved) bool {
		return topic.WantsOffload(record, p, tier, time.Now())
	}
	if tier.IsSetUp() {
		go j.Run(work)
	}

	// What a broker that died had yet to replicate must not wait for a client.
	j.Patient, j.Stretches = false, false
	j.Every, j.Rests, j.Namespaces = geo.SweepEvery, geo.SweepRests, func() []policy.Target { return j.Policies.Replicated(config.Cluster) }
	j.IsDue = func(record *metapb.Topic, p *policy.Resolved) bool {
		return len(topic.Owed(record, p, config.Cluster)) > 0
	}
	go j.Run(work)
}

// startTier gives offloading memory of its own, so that no replay can take what the tail needs.
func startTier(work context.Context, config Config, published func() int64) (tier *offload.Tier, memoryLeft int64, err error) {
	var share int64
	if config.Offload.Default != (offload.Destination{}) {
		share = config.MemoryBytes / 4
	}
	if tier, err = offload.Open(work, offload.Config{
		Settings: config.Offload, Cluster: config.Cluster, ClusterID: config.ClusterID, MemoryBytes: share, Published: published,
		Logger: config.Logger, Metrics: config.Metrics,
	}); err != nil {
		return nil, 0, err
	}
	if err := tier.Check(work, config.KV); err != nil {
		return nil, 0, err
	}
	go tier.Collect(work, config.KV, config.SweepEvery)
	return tier, config.MemoryBytes - share, nil
}

func loader(work context.Context, config *topic.Config, metrics prometheus.Registerer) ownership.Loader[*topic.Topic] {
	loops := loop.NewPool(work)
	took := latency.NewHistogram(metrics, "varve_topic_load_seconds", "Time to claim and recover a topic, once it has its turn, or to fail at that.")
	return func(name names.Topic, while []metastore.Condition, onGone func(), done func(*topic.Topic, error)) {
		l, began := loops.NewSerial(), time.Now()
		l.Post(func() {
			topic.Load(config, l, name, while, onGone, func(loaded *topic.Topic, err error) {
				took.Record(time.Since(began), 1)
				done(loaded, err)
			})
		})
	}
}

func topicConfig(config Config, memory *budget.Budget, tier *offload.Tier, policies *policy.Store) *topic.Config {
	ledgers := ledger.NewClient(ledger.Config{
		KV: config.KV, Cluster: config.Bookies, Lag: memory.Lag, Random: rand.Uint64, Logger: config.Logger, Metrics: config.Metrics,
	})
	cache := log.NewCache(memory)
	exportMemory(config, memory, cache, tier)
	layout := func(name names.Topic) ledger.Layout {
		p := policies.Resolve(policy.Target(name))
		affinity := ledger.Affinity{Primary: string(p.Affinity.Primary), Secondary: string(p.Affinity.Secondary)}
		return ledger.Layout{Quorum: cmp.Or(ledger.Quorum(p.Quorum.Copies), config.Quorum), Affinity: affinity}
	}
	return &topic.Config{
		KV: config.KV, Policies: policies.Resolve, Tenants: rate.NewTenants(time.Now),
		Log: log.Config{
			Ledgers: ledgers, Layout: layout, MaxEntries: config.LedgerMaxEntries, MaxBytes: config.LedgerMaxBytes, Cache: cache, Tier: tier, KV: config.KV,
		},
		State: state.Config{
			Ledgers: ledgers, Layout: layout, MaxEntries: stateMaxEntries, MaxDeltaBytes: stateMaxDeltaBytes, ReturnMemory: debug.FreeOSMemory,
		},
		Compactor: topic.NewCompactor(), Memory: memory, IdleAfter: config.TopicIdleAfter, Rests: budget.NewPool(topic.RestsAtOnce), LedgerMaxAge: config.LedgerMaxAge,
		ReaderGrace: 5 * time.Second, InDoubt: func() bool { return false }, Random: rand.Uint64, Logger: config.Logger,
	}
}
