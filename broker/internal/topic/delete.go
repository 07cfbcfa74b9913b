package topic

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Delete removes the topic with its entries, subscriptions and policies. Without force, clients prevent that, and so do entries that are not yet replicated or moved.
func (t *Topic) Delete(force bool) error {
	return t.do(func(done func(error)) {
		consumers := 0
		for s := range t.subscriptions.all {
			consumers += len(s.consumers)
		}
		if !force && len(t.producers)+consumers > 0 {
			done(refusal.New(refusal.InUse, "%v has %d producers and %d consumers attached", t.name, len(t.producers), consumers))
			return
		}
		for cluster, l := range t.links {
			if !force && l.hasBacklog() {
				done(refusal.New(refusal.InUse, "%v has entries that have yet to reach cluster %s", t.name, cluster))
				return
			}
		}
		if !force && !t.outbox.IsEmpty() {
			done(refusal.New(refusal.InUse, "%v has messages that have yet to reach %s", t.name, t.outbox.Lanes()[0].Target))
			return
		}
		t.destroy(nil, done)
	})
}

// destroy marks the record first, so that a topic is either whole or bound to go.
func (t *Topic) destroy(while []metastore.Condition, done func(error)) {
	t.stop(ErrClosed)
	t.evictAll()
	inTurn([]step{func(next func(error)) {
		t.claim.UpdateWhile(while, func(record *metapb.Topic) []metastore.Write {
			record.Deleting = true
			return nil
		}, func(_ int64, err error) { next(err) })
	}, t.erase}, func(err error) {
		t.end(ErrClosed)
		done(err)
	})
}

func (t *Topic) finishDeletion(next func(error)) {
	if !t.claim.Record().GetDeleting() {
		next(nil)
		return
	}
	t.erase(func(err error) { next(cmp.Or(err, ErrDeleted)) })
}

func (t *Topic) erase(done func(error)) {
	inTurn([]step{t.eraseView, func(next func(error)) { log.Erase(t.claim, next) }}, func(err error) {
		if err != nil {
			done(err)
			return
		}
		t.claim.Remove(func(record *metapb.Topic) []metastore.Write {
			last := slices.Concat(state.Erase(record), metastore.ForgetTopic(t.name), deleteSpares(record))
			// A ledger that was being created when the topic stopped may have been linked since.
			for _, link := range append(record.Links, &metapb.Link{Ledger: record.NextLedger}) {
				last = append(last, ledger.Delete(entry.LedgerID(link.GetLedger())))
			}
			return last
		}, done)
	})
}

func (t *Topic) deleteIfInactive(next func(error)) {
	if at, ever := inactiveAt(t.rest(), &t.policies); !ever || t.guest != nil || t.hasClients() || t.isReplicating() || len(t.transactions.open) > 0 || !t.isDue(at) {
		next(nil)
		return
	}
	if first, found := t.log.FirstSegment(); found && t.isKept(first.Ledger) {
		next(nil)
		return
	}
	t.logger.Info("deleting the topic, which is inactive", "for", t.policies.Inactive.After)
	t.destroy(t.policies.While, next)
}
