package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// judge wants a healed site to give its clients all that they are owed, also after one more failover, and then to tidy up.
func (s *site) judge() {
	s.eventually(s.receipts.outstanding)
	s.receipts.checkOrder()
	for slot := range s.nodes {
		s.restart(slot)
	}
	for _, name := range []names.Topic{input, output} {
		if s.retains {
			s.readAll(name)
		}
	}
	s.eventually(func() string {
		s.poke(input)
		s.poke(output)
		return cmp.Or(s.untrimmed(input), s.untrimmed(output), s.strayLedger(), s.strayObject())
	})
	s.eventually(s.unrepaired)
}

// eventually runs until nothing is amiss.
func (s *site) eventually(amiss func() string) {
	const every, patience = 500 * time.Millisecond, time.Minute
	for deadline := s.now + patience; !s.runUntil(s.now+every, s.hasFailed); {
		if what := amiss(); what == "" {
			return
		} else if s.now > deadline {
			s.failf("after healing, %s", what)
		}
	}
}

func (s *site) readAll(name names.Topic) {
	var a *attachment
	s.spawn(s.clients, func(ctx context.Context) {
		for a == nil && ctx.Err() == nil {
			a = s.subscribe(ctx, name, reader, dispatch.Exclusive)
		}
	}, func() {})
	s.eventually(func() string {
		for _, m := range s.receipts.messages {
			if m.topic == name && m.isOwed() && (a == nil || !slices.ContainsFunc(a.inbox, func(e entry.Entry) bool { return e.ID == m.id })) {
				return fmt.Sprintf("a reader does not get %q", m.payload)
			}
		}
		return ""
	})
	a.close()
}

func listAll[R any, P metastore.Record[R]](s *site, prefix metastore.Key[R]) (records []*R) {
	listing, err := metastore.List[R, P](context.Background(), s.etcd, prefix)
	if err != nil {
		s.failf("%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(listing.Records)) {
		records = append(records, listing.Records[name].Record)
	}
	return records
}

func (s *site) recordOf(name names.Topic) *metapb.Topic {
	stored, _ := metastore.Get(context.Background(), s.etcd, metastore.TopicKey(name)) // A coordinator may never have been used.
	return stored.Record
}

func (s *site) untrimmed(name names.Topic) string {
	if links := s.recordOf(name).GetLinks(); !s.retains && len(links) > 0 {
		return fmt.Sprintf("%s keeps ledger %d, all of which is acknowledged", name.Local, links[0].GetLedger())
	}
	return ""
}

func (s *site) eachLedger(visit func(entry.LedgerID, *metapb.Ledger) string) (amiss string) {
	_ = ledgerRecords{s.etcd}.EachLedger(context.Background(), func(id entry.LedgerID) {
		if stored, err := metastore.Get(context.Background(), s.etcd, metastore.LedgerKey(id)); amiss == "" && err == nil {
			amiss = visit(id, stored.Record)
		}
	})
	return amiss
}

// strayLedger finds one that no topic would ever delete.
func (s *site) strayLedger() string {
	records := map[string]*metapb.Topic{}
	for _, name := range siteTopics {
		records[name.String()] = s.recordOf(name)
	}
	return s.eachLedger(func(id entry.LedgerID, record *metapb.Ledger) string {
		t, number := records[record.GetTopic()], int64(id)
		if slices.Contains([]int64{t.GetStateLedger(), t.GetNextStateLedger(), t.GetNextLedger()}, number) ||
			number > t.GetReleasedThrough() && (t.GetPages() > 0 || slices.ContainsFunc(t.GetLinks(), func(l *metapb.Link) bool { return l.GetLedger() == number })) {
			return ""
		}
		return fmt.Sprintf("ledger %d is not one of %s", id, record.GetTopic())
	})
}

// strayObject finds one that is garbage, or that etcd does not know.
func (s *site) strayObject() string {
	known := map[string]bool{s.recordOf(input).GetUpload().GetKey(): true, s.recordOf(output).GetUpload().GetKey(): true}
	for _, object := range listAll(s, metastore.Key[metapb.Object]("objects/")) {
		known[object.GetKey()] = s.retains
	}
	// An upload that landed after its removal is removed again much later.
	for _, garbage := range listAll(s, metastore.Garbage) {
		known[garbage.GetAbandoned().GetKey()] = garbage.GetRemovedUnixMillis() != 0
	}
	for _, key := range slices.Sorted(maps.Keys(s.store.objects)) {
		if !known[key] && !strings.HasSuffix(key, "probe!") { // Brokers share the one key of their probes.
			return fmt.Sprintf("object %s is left behind", key)
		}
	}
	return ""
}

// unrepaired finds an entry of a closed ledger that lacks any copy, or a bookie that has yet to leave.
func (s *site) unrepaired() string {
	for _, m := range *s.members.Load() {
		if m.Leaving && !m.Retired {
			return fmt.Sprintf("bookie %s is not emptied", m.ID)
		}
	}
	return s.eachLedger(func(id entry.LedgerID, record *metapb.Ledger) string {
		if record.GetState() != metapb.LedgerState_LEDGER_STATE_CLOSED {
			return ""
		}
		return s.shortOfCopies(id, record.GetEntries(), s.quorum.Write)
	})
}
