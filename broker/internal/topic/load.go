package topic

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dedup"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/origin"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// ErrDeleted means that a load found the topic half deleted, and has finished that.
var ErrDeleted = errors.New("the topic has been deleted")

// Load claims a topic, fences its last owner, and recovers its log and then its state.
// Its record is written only while the given conditions hold. done runs on the loop.
// onGone is called when a topic that loaded has ended, for any reason. The policies must be known.
func Load(config *Config, l loop.Loop, name names.Topic, while []metastore.Condition, onGone func(), done func(*Topic, error)) {
	t := &Topic{
		config: config, name: name, loop: l, onGone: onGone, done: make(chan struct{}), dedup: dedup.New(),
	}
	t.logger = slog.New(naming{t})
	changed := func() {
		t.state.Changed()
		t.noteActivity()
	}
	t.progress = cursor.NewSet(progressTag, changed)
	t.cursors = cursor.NewSet(subscriptionsTag, changed)
	t.cursors.OnEach = t.tellSoon
	// Once it is claimed, its record no longer keeps a cluster that was unlinked from being linked again.
	t.policies = config.Policies(policy.Target(name))
	inTurn([]step{
		func(next func(error)) {
			metastore.TakeClaim(l, config.KV, config.Logger, name, config.Random(), while, func(claim *metastore.Claim, err error) {
				t.claim = claim
				next(err)
			})
		},
		t.finishDeletion, t.loadLog, t.loadState, t.replay, t.makeUpForLoss, t.loadQueues, t.createFirstSubscriptions,
	}, func(err error) {
		if err == nil && t.closing {
			err = ErrClosed
		}
		if err != nil {
			t.stop(err)
			done(nil, fmt.Errorf("cannot load %v: %w", name, err))
			return
		}
		t.start()
		done(t, nil)
		t.PoliciesChanged() // A change is told only to the topics that have loaded.
	})
}

func (t *Topic) loadLog(next func(error)) {
	events := log.Events{Confirmed: t.onConfirmed, Closed: func() { t.upkeepAt(t.loop.Now()) }, Failed: t.fail}
	log.Load(&t.config.Log, t.loop, t.claim, events, func(loaded *log.Log, err error) {
		t.log = loaded
		next(err)
	})
}

func (t *Topic) loadState(next func(error)) {
	t.origins = origin.New(entry.ClusterNamed(t.config.Cluster), t.era())
	sections := []state.Section{t.cursors, t.dedup, &t.delays, t.origins, t.progress, &t.uncommitted, &t.outbox}
	if t.guest = t.config.Guest(t.name); t.guest != nil {
		sections = append(sections, t.guest)
	}
	state.Load(&t.config.State, t.loop, t.claim, sections, t.fail, func(loaded *state.Store, err error) {
		if t.state = loaded; err == nil {
			t.state.OnCreate = t.noteSubscriptions
		}
		if t.findReplicated(); err == nil {
			t.forgetUnlinked()
		}
		t.policies = t.config.Policies(policy.Target(t.name))
		next(err)
	})
}

// createFirstSubscriptions gives a new partition its siblings' subscriptions before any entry.
func (t *Topic) createFirstSubscriptions(next func(error)) {
	wanted := t.claim.Record().GetFirstSubscriptions()
	if len(wanted) == 0 {
		next(nil)
		return
	}
	t.createMissing(wanted, t.claim.Record().GetFirstReplicated())
	for _, first := range t.claim.Record().GetFirstQueues() {
		given := Declaration{map[string]string{}, first.GetRole()}
		for pair := range slices.Chunk(first.GetProperties(), 2) {
			given.Properties[pair[0]] = pair[len(pair)-1]
		}
		if c := t.cursors.Get(first.GetSubscription()); c != nil {
			t.declare(first.GetSubscription(), c, given, true)
		}
	}
	inTurn([]step{t.state.Sync, t.edit(func(record *metapb.Topic) {
		record.FirstSubscriptions, record.FirstReplicated, record.FirstQueues = nil, nil, nil
	})}, next)
}

func (t *Topic) start() {
	_, partition, _ := t.name.Partition()
	t.dispatch = dispatch.Config{
		Aborted: &t.uncommitted.Aborted, Claimed: t.claimed, Compacted: compacted{t},
		Loop: t.loop, Log: visibleLog{t.log, t}, Partition: partition, Pending: &t.delays.Pending, Memory: t.config.Memory.Deliveries, Logger: t.logger,
		Delivered: t.onDelivered, Expired: func(entries int64) { t.config.Metrics.expiredEntries.Add(float64(entries)) },
		Throttled: func() { t.config.Metrics.throttled.WithLabelValues(throttledDispatch).Inc() },
		Overdue:   func(entries int) { t.config.Metrics.overdueEntries.Add(float64(entries)) },
	}
	now := t.loop.Now()
	if t.loadedAt, t.lastUsed = now, now; t.claim.Rest() != nil {
		t.lastUsed = time.UnixMilli(t.claim.Rest().GetLastUsedUnixMillis())
	}
	t.hadClients = t.claim.Rest() == nil && t.log.Start() < t.log.End()
	for _, c := range t.cursors.All() {
		// A seek back may have been saved while the entries that it went to were being trimmed.
		if t.claim.Record().GetCompacted() == nil {
			c.DropBefore(t.log.Start(), nil)
		}
		t.hideAborted(c)
	}
	t.terminated, t.producerEpochs, t.started = t.claim.Record().GetTerminated(), t.claim.Record().GetProducerEpochs(), true
	t.config.Metrics.loaded.Add(1)
	t.config.Metrics.loads.Inc()
	t.ackArrived()
	t.applyPolicies()
	t.checkRoom()
	t.pruneOrigins()
	t.releaseDue()
	t.startTransactions()
	t.tendSoon()
	if t.noteActivity(); t.guest != nil {
		t.guest.Start(Host{Loop: t.loop, Sync: t.state.Sync, Changed: func() {
			t.state.Changed()
			t.noteActivity()
		}})
	}
}
