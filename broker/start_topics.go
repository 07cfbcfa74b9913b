package broker

import (
	"cmp"
	"context"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/geo"
	"github.com/varve-io/varve/broker/internal/janitor"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/registry"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/latency"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

// A state ledger is replaced at these sizes, which replay in a fraction of a second.
const (
	stateMaxEntries    = 20_000
	stateMaxDeltaBytes = 8 << 20
)

// startTopics makes the table of loaded topics, which is empty.
func (a *assembly) startTopics(metrics *topic.Metrics) {
	config := a.config
	a.policies, a.storage = policy.NewStore(config.KV, config.Policies), &janitor.Storage{}
	a.rules = access.Rules{Open: config.Security.Authenticator == nil, Superusers: config.Security.Superusers, Scopes: a.policies}
	shared := topicConfig(config, a.memory, a.tier, a.policies)
	a.schemas = registry.Start(a.work, registry.Config{KV: config.KV, InDoubt: func() bool { return shared.InDoubt() }, Metrics: config.Metrics})
	a.remotes = geo.Start(a.work, geo.Config{Cluster: config.Cluster, KV: config.KV, Schemas: a.schemas, Version: config.Version, Logger: config.Logger})
	a.shared, a.topics = shared, ownership.NewTable(loader(a.work, shared, config.Metrics), config.Logger)
	shared.Allows, shared.TenantIsFull, shared.Metrics, shared.Remotes, shared.Stirred = a.rules.Allows, a.storage.IsFull, metrics, a.remotes, a.topics.Stir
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
		Cluster: config.Cluster, Restore: config.Restore, KV: config.KV, Policies: policies.Resolve, Tenants: rate.NewTenants(time.Now),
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
