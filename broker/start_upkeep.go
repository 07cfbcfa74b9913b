package broker

import (
	"context"
	"time"

	"github.com/varve-io/varve/broker/internal/geo"
	"github.com/varve-io/varve/broker/internal/janitor"
	"github.com/varve-io/varve/broker/internal/repair"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/offload"
)

// followPolicies tells the topics and the service of each change, and signals it on the channel that it returns.
func (a *assembly) followPolicies() chan struct{} {
	changed, starting := make(chan struct{}, 1), true
	tellTopics := func() { a.topics.Each((*topic.Topic).PoliciesChanged) }
	a.policies.Follow(a.work, a.config.Logger, func() {
		tellTopics()
		a.service.ScopesChanged()
		if starting { // Reading them is no change, and returning clients come before a sweep.
			starting = false
			return
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	go a.storage.Run(a.work, a.config.KV, a.policies, a.config.Logger, tellTopics)
	return changed
}

// startJanitors has topics that are not loaded looked after: for their policies, for offloading and for replication.
func (a *assembly) startJanitors(sweepSoon chan struct{}) {
	work, config, tier := a.work, a.config, a.tier
	j := janitor.Janitor{KV: config.KV, Topics: a.topics, Locator: a.locator, Policies: a.policies, Soon: sweepSoon, Logger: config.Logger}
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

func (b *Broker) startRepair(work context.Context, config Config, ledgers *ledger.Client) *repair.Repair {
	return repair.Start(work, repair.Config{
		Settings: config.Repair, KV: config.KV, Bookies: config.Bookies, Ledgers: ledgers, Quorum: config.Quorum, Every: config.SweepEvery,
		Leads:        func() bool { return b.cluster == nil || b.cluster.Leads(work) },
		CloseLedgers: func(wanted func(entry.LedgerID) bool) { b.topics.Each(func(t *topic.Topic) { t.CloseLedgers(wanted) }) },
		Logger:       config.Logger, Metrics: config.Metrics,
	})
}

// startBackups returns nil without Config.Etcd.
func startBackups(work context.Context, config Config, tier *offload.Tier) *backup.Taker {
	if config.Etcd == nil {
		return nil
	}
	taker := &backup.Taker{Source: backup.Source{Etcd: config.Etcd, Log: config.CutLog}}
	if config.Backups.Every > 0 {
		backup.Scheduler{Schedule: config.Backups, Taker: taker, Tier: tier, Logger: config.Logger, Metrics: config.Metrics}.Start(work)
	}
	return taker
}
