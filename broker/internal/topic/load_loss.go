package topic

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// maxRecordedNameBytes bounds the names of subscriptions in a topic's record.
const maxRecordedNameBytes = 16 << 10

// CloseLedgers closes whichever of the topic's open ledgers repair is waiting for.
func (t *Topic) CloseLedgers(wanted func(entry.LedgerID) bool) {
	t.loop.Post(func() {
		isWanted := func(w *ledger.Writer) bool { return !t.closing && w != nil && wanted(w.Ledger().ID) }
		// A failure of either also comes to t.fail.
		if isWanted(t.log.Writer()) {
			t.log.Park(func(error) {})
		}
		if isWanted(t.state.Writer()) {
			t.state.Park(func(error) {})
		}
	})
}

// makeUpForLoss lets a topic go on whose state, or the end of whose log, has been given up.
func (t *Topic) makeUpForLoss(next func(error)) {
	if t.state.IsPartial() {
		record := t.claim.Record()
		t.logger.Warn("some saved state is lost, so subscriptions may be sent messages again")
		t.createMissing(record.GetSubscriptions(), record.GetReplicatedSubscriptions())
		t.state.Changed()
	}
	reach := max(t.cursors.Reach(), t.progress.Reach(), t.dedup.Through(), t.delays.Through(), t.origins.Through(), t.uncommitted.Through())
	reach = max(reach, entry.Number(max(t.claim.Record().GetCompacted().GetHorizon(), t.claim.Record().GetCompactionAsked())))
	if reach <= t.log.End() {
		next(nil)
		return
	}
	t.log.MayHaveLostItsEnd(func(explained bool, err error) {
		if err != nil || !explained {
			next(cmp.Or(err, t.cursors.CheckWithin(t.log.End()), t.progress.CheckWithin(t.log.End())))
			return
		}
		// New entries would otherwise take the numbers of ones that are acknowledged already.
		t.logger.Warn("the last entries of the topic are lost", "at_least", reach-t.log.End())
		t.log.PadTo(reach, next)
	})
}

func (t *Topic) createMissing(subscriptions, replicated []string) {
	for _, name := range subscriptions {
		if t.cursors.Get(name) == nil {
			t.setReplicated(name, t.cursors.Create(name, t.log.Start()), slices.Contains(replicated, name))
		}
	}
}

func (t *Topic) subscriptionNames() (all, replicated []string) {
	bytes := 0
	for name, c := range t.cursors.All() {
		if bytes += len(name); bytes > maxRecordedNameBytes {
			break
		}
		if all = append(all, name); c.Details().Replicated {
			replicated = append(replicated, name)
		}
	}
	return all, replicated
}

func (t *Topic) noteSubscriptions(record *metapb.Topic) {
	record.Subscriptions, record.ReplicatedSubscriptions = t.subscriptionNames()
}

// recordSubscriptions keeps their names in etcd, where they outlast a state ledger that is lost.
func (t *Topic) recordSubscriptions(next func(error)) {
	record := t.claim.Record()
	if all, replicated := t.subscriptionNames(); record.GetStateLedger() == 0 ||
		slices.Equal(all, record.GetSubscriptions()) && slices.Equal(replicated, record.GetReplicatedSubscriptions()) {
		next(nil)
		return
	}
	t.edit(t.noteSubscriptions)(next)
}
