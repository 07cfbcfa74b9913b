package log

import (
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Load recovers the topic's last ledger, fencing whoever was writing it.
func Load(config *Config, l loop.Loop, claim *metastore.Claim, events Events, done func(*Log, error)) {
	log := &Log{config: config, loop: l, claim: claim, events: events, delivered: numbered{n: -1}}
	if log.volatile = claim.Name().Volatile; log.volatile {
		// Clients expect ids to grow, across loads too.
		log.chain.extend(link{ledger: entry.LedgerID(l.Now().UnixMilli())})
		done(log, nil)
		return
	}
	claim.ChainPages(claim.Record().GetFirstPage(), func(pages []*metapb.ChainPage, err error) {
		if err == nil {
			log.chain, err = decodeChain(claim.Record(), pages)
		}
		if err != nil {
			done(nil, err)
			return
		}
		finish := func(err error) {
			log.stamped, log.tracked = log.chain.end, log.last.Tracked
			if err != nil {
				done(log, err)
				return
			}
			log.findDelivered(numbered{log.End() - 1, log.last}, func(err error) { done(log, err) })
		}
		log.recoverEnd(func(err error) {
			if next := entry.LedgerID(claim.Record().GetNextLedger()); err == nil && next != 0 {
				log.recoverSuccessor(next, finish)
				return
			}
			finish(err)
		})
	})
}

// recoverEnd needs only the last ledger: a link is added after the one before is closed.
func (l *Log) recoverEnd(done func(error)) {
	if len(l.chain.links) == 0 {
		done(nil)
		return
	}
	l.measureLast(func(entries, bytes int64, err error) {
		if err != nil {
			done(err)
			return
		}
		end := &l.chain.end
		end.entries += entry.Number(entries)
		end.bytes += bytes
		if end.entries == l.Start() {
			done(nil)
			return
		}
		l.Envelope(end.entries-1, func(last entry.Envelope, err error) {
			if err == nil {
				l.last = last
				end.messages = l.last.FirstMessage + int64(l.last.Messages)
				end.unixMillis = max(end.unixMillis, l.last.UnixMillis)
			}
			done(err)
		})
	})
}

func (l *Log) measureLast(done func(entries, bytes int64, err error)) {
	last := l.chain.lastLedger()
	if l.placeOf(last) != OnBookies {
		l.Object(last, func(object *metapb.Object, err error) { done(object.GetEntries(), object.GetBytes(), err) })
		return
	}
	l.config.Ledgers.Recover(l.loop, last, func(closed ledger.Ledger, err error) {
		if err == nil {
			l.remember(closed)
		}
		done(closed.Entries(), closed.Bytes(), err)
	})
}
