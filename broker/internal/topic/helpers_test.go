package topic

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

// site is a real etcd and a real bookie, with one topic.
type site struct {
	*testing.T
	config  *Config
	name    names.Topic
	inDoubt *atomic.Bool
}

func newSite(t *testing.T) site {
	kv, logger, memory := storetest.StartEtcd(t).NewKV(), testkit.NewLog(t).Logger(), budget.New(16<<20)
	_, bookies := storetest.Gates(storetest.StartBookies(t, kv, 1))
	ledgers := ledger.NewClient(ledger.Config{KV: kv, Cluster: bookies, Lag: memory.Lag, Random: rand.Uint64, Logger: logger})
	name, quorum := names.Topic{Tenant: "t", Namespace: "ns", Local: "x"}, ledger.Quorum{Ensemble: 1, Write: 1, Ack: 1}
	_, _, err := metastore.Ensure(t.Context(), kv, metastore.TopicKey(name), &metapb.Topic{})
	testkit.Must(t, err)
	layout := func(names.Topic) ledger.Layout { return ledger.Layout{Quorum: quorum} }
	var inDoubt atomic.Bool
	config := &Config{
		KV: kv, Memory: memory, IdleAfter: time.Hour, Rests: budget.NewPool(RestsAtOnce), LedgerMaxAge: time.Hour,
		Policies: func(policy.Target) policy.Resolved {
			return policy.Resolved{Effective: &policy.Effective{AutoSubscriptions: true}}
		},
		Guest:   func(names.Topic) Guest { return nil },
		Allows:  func(string, access.Request) bool { return true },
		InDoubt: inDoubt.Load, Random: rand.Uint64, Logger: logger, Metrics: NewMetrics(nil),
		Log:   log.Config{Ledgers: ledgers, Layout: layout, MaxEntries: 100, MaxBytes: 1 << 20, Cache: log.NewCache(memory)},
		State: state.Config{Ledgers: ledgers, Layout: layout, MaxEntries: 100, MaxDeltaBytes: 1 << 20},
	}
	return site{t, config, name, &inDoubt}
}

func (s site) load() *Topic {
	l := loop.NewSerial(s.Context())
	loaded, err := loop.Await(s.Context(), l, func(done func(*Topic, error)) { Load(s.config, l, s.name, nil, func() {}, done) })
	testkit.Must(s, err)
	return loaded
}
