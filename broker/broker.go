// Package broker assembles one broker. It exports only what wiring needs, and is not
// a public API.
package broker

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/broker/internal/front/admin"
	"github.com/varve-io/varve/broker/internal/front/pulsar"
	"github.com/varve-io/varve/broker/internal/janitor"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/metastore"
)

// Settings are what an operator may tune. Start from DefaultSettings.
type Settings struct {
	// MemoryBytes is the budget for messages: being written, cached and being delivered.
	MemoryBytes int64
	// A ledger is closed as soon as it has either this many bytes or this many entries.
	LedgerMaxBytes, LedgerMaxEntries int64
	// LedgerMaxAge also closes one, within a minute.
	LedgerMaxAge time.Duration
	// MaxMessageBytes is announced to clients, which chunk or refuse what is larger.
	MaxMessageBytes int64
	// Policies are checked values, by name, for topics that have no other.
	Policies map[string]string
	// SweepEvery is how often policies are applied to the topics that are not loaded.
	SweepEvery time.Duration
	// KeepAlive is the silence after which a client is pinged.
	KeepAlive time.Duration
	// TopicIdleAfter is how long a topic goes unused before it closes its ledgers.
	TopicIdleAfter time.Duration
}

// MaxMessageBytes is the most that Settings may allow.
const MaxMessageBytes = pulsarwire.MaxMessageBytes

// DefaultSettings suit a small machine.
func DefaultSettings() Settings {
	return Settings{
		MemoryBytes: 256 << 20, LedgerMaxBytes: 1 << 30, LedgerMaxEntries: 1_000_000,
		LedgerMaxAge: 4 * time.Hour, MaxMessageBytes: MaxMessageBytes, Policies: map[string]string{}, SweepEvery: 30 * time.Second,
		KeepAlive: 30 * time.Second, TopicIdleAfter: 5 * time.Minute,
	}
}

// A state ledger is replaced at these sizes, which replay in a fraction of a second.
const (
	stateMaxEntries    = 20_000
	stateMaxDeltaBytes = 8 << 20
)

// rollPatience is how long a full ledger's producers wait for etcd before it takes more.
const rollPatience = time.Second

// lookupGrace lets clients that were just evicted finish any lookup that they sent here.
const lookupGrace = 200 * time.Millisecond

// Config describes a broker.
type Config struct {
	Settings
	Security Security
	Cluster  string
	KV       metastore.KV
	Bookies  ledger.Cluster
	Quorum   ledger.Quorum
	// Pulsar is the listener for the binary protocol, and gives a *tls.Conn for a client that uses TLS. The broker closes it.
	Pulsar net.Listener
	// Membership is nil for a broker that has its etcd to itself.
	Membership *Membership
	Version    string
	Logger     *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Membership is how a broker takes part in a cluster.
type Membership struct {
	// Pulsar and HTTP are the addresses that clients and other brokers are given.
	Pulsar, HTTP string
	// LeaseTTL is how long a silent broker keeps its topics.
	LeaseTTL time.Duration
	// BalanceEvery is the time over which load is measured.
	BalanceEvery time.Duration
	// Relay has clients reach every broker through the address that they dialled.
	Relay bool
}

// Broker is a running broker.
type Broker struct {
	topics   *ownership.Table[*topic.Topic]
	cluster  *ownership.Clustered // Nil without a Membership.
	pulsar   *pulsar.Server
	admin    http.Handler
	stopWork context.CancelFunc
}

// Start serves at once. Topics load as they are asked for.
func Start(config Config) (*Broker, error) {
	if err := config.Quorum.Check(); err != nil {
		return nil, err
	}
	work, stopWork := context.WithCancel(context.Background())
	memory := budget.New(config.MemoryBytes)
	routes := http.NewServeMux()
	topics := topicConfig(config, memory)
	b := &Broker{admin: routes, stopWork: stopWork, topics: ownership.NewTable(loader(work, topics), config.Logger)}
	var locator ownership.Locator = ownership.Sole{Pulsar: config.Pulsar.Addr().String()}
	relay := false
	if m := config.Membership; m != nil {
		member := ownership.Join(ownership.MemberConfig{
			Loop: loop.NewSerial(work), KV: config.KV, Topics: b.topics, Heartbeat: ownership.OverHTTP(work),
			Pulsar: m.Pulsar, HTTP: m.HTTP, LeaseTTL: m.LeaseTTL, BalanceEvery: m.BalanceEvery,
			Random: rand.Uint64, Logger: config.Logger, Metrics: config.Metrics,
		})
		b.cluster = &ownership.Clustered{Member: member}
		locator, relay, topics.InDoubt, topics.Log.RollPatience = b.cluster, m.Relay, member.InDoubt, rollPatience
		routes.Handle("GET "+ownership.HeartbeatPath, member)
	}
	sweepSoon := make(chan struct{}, 1)
	policies := policy.Open(work, config.KV, config.Policies, config.Logger, func() {
		b.topics.Each((*topic.Topic).PoliciesChanged)
		select {
		case sweepSoon <- struct{}{}:
		default:
		}
	})
	topics.Policies = policies.Resolve
	go janitor.Janitor{
		KV: config.KV, Topics: b.topics, Locator: locator, Policies: policies, Every: config.SweepEvery, Soon: sweepSoon, Logger: config.Logger,
	}.Run(work)
	svc := service.New(service.Config{
		KV: config.KV, Policies: policies, Topics: b.topics, Locator: locator, Bookies: config.Bookies, Quorum: config.Quorum,
		NamePrefix: fmt.Sprintf("%s-%016x", config.Cluster, rand.Uint64()), Logger: config.Logger,
	})
	routes.Handle("/", admin.NewHandler(admin.Config{Service: svc, Relay: relay, Logger: config.Logger}))
	b.pulsar = pulsar.Serve(config.Pulsar, pulsar.Config{
		Service: svc, Memory: memory, MaxMessageBytes: int(config.MaxMessageBytes), KeepAlive: config.KeepAlive, Relay: relay,
		Version: config.Version, Logger: config.Logger, Metrics: config.Metrics,
	})
	return b, nil
}

func loader(work context.Context, config *topic.Config) ownership.Loader[*topic.Topic] {
	return func(name names.Topic, while []metastore.Condition, onGone func(), done func(*topic.Topic, error)) {
		l := loop.NewSerial(work)
		l.Post(func() { topic.Load(config, l, name, while, onGone, done) })
	}
}

func topicConfig(config Config, memory *budget.Budget) *topic.Config {
	ledgers := ledger.NewClient(ledger.Config{
		KV: config.KV, Cluster: config.Bookies, Lag: memory.Lag, Random: rand.Uint64, Logger: config.Logger, Metrics: config.Metrics,
	})
	cache := log.NewCache(memory)
	exportMemory(config.Metrics, memory, cache)
	return &topic.Config{
		KV: config.KV,
		Log: log.Config{
			Ledgers: ledgers, Quorum: config.Quorum, MaxEntries: config.LedgerMaxEntries, MaxBytes: config.LedgerMaxBytes, Cache: cache,
		},
		State: state.Config{
			Ledgers: ledgers, Quorum: config.Quorum, MaxEntries: stateMaxEntries, MaxDeltaBytes: stateMaxDeltaBytes, ReturnMemory: debug.FreeOSMemory,
		},
		Memory: memory, IdleAfter: config.TopicIdleAfter, LedgerMaxAge: config.LedgerMaxAge,
		InDoubt: func() bool { return false }, Random: rand.Uint64,
		Logger: config.Logger, Metrics: topic.NewMetrics(config.Metrics),
	}
}

func exportMemory(registry prometheus.Registerer, memory *budget.Budget, cache *log.Cache) {
	with := promauto.With(registry)
	with.NewGauge(prometheus.GaugeOpts{Name: "varve_memory_budget_bytes", Help: "The budget for messages."}).Set(float64(memory.Limit()))
	for use, bytes := range map[string]func() int64{
		"writes": memory.Writes.Used, "lag": memory.Lag.Used, "deliveries": memory.Deliveries.Used, "cache": cache.Bytes,
	} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "varve_memory_used_bytes", Help: "The budget in use, by what for.", ConstLabels: prometheus.Labels{"use": use},
		}, func() float64 { return float64(bytes()) })
	}
}

// Ready reports whether the broker can be given topics.
func (b *Broker) Ready() bool { return b.cluster == nil || b.cluster.Member.Ready() }

// Admin serves the admin routes, and other brokers' heartbeats.
func (b *Broker) Admin() http.Handler { return b.admin }

// Close confirms what is pending, saves every subscription, frees its bundles and hangs
// up. What is not done when ctx ends is left to recovery, and reported.
func (b *Broker) Close(ctx context.Context) error {
	// Clients may still be on their way here, by lookups that were answered a moment ago.
	if b.cluster != nil {
		b.cluster.Drain(ctx)
		metastore.Sleep(ctx, lookupGrace)
	}
	b.pulsar.StopAccepting()
	err := b.topics.Shut(ctx)
	if b.cluster != nil {
		b.cluster.Leave()
	}
	b.stopWork()
	b.pulsar.Close()
	return err
}
