package log

import (
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// deletionsPerTxn keeps under etcd's limit of 128 operations.
const deletionsPerTxn = 100

// Trim deletes the first closed ledgers for as long as they are unwanted, though perhaps not all
// of those at once, and only while the conditions hold. It reports how many; if none, it does not call done.
func (l *Log) Trim(unwanted func(Segment) bool, while []metastore.Condition, done func(error)) (count int) {
	// The chain and the record agree only between those steps.
	if l.stopped != nil || l.switching || l.roll.storing {
		return 0
	}
	var gone []int64
	for segment := range l.Segments {
		if segment.Open || len(gone) == deletionsPerTxn || !unwanted(segment) {
			break
		}
		gone = append(gone, int64(segment.Ledger))
	}
	if count = len(gone); count == 0 {
		return 0
	}
	if slices.Contains(gone, int64(l.cold.moving)) {
		l.cold.stopTransfer()
	}
	l.chain.trim(count)
	l.Forget(l.Start())
	start, left := l.chain.trimmed, len(l.chain.links)
	l.claim.UpdateWhile(while, func(record *metapb.Topic) []metastore.Write {
		deletions := drop(record, gone)
		record.Start = start.encode()
		record.Links = slices.DeleteFunc(record.Links, func(stored *metapb.Link) bool { return stored.GetLedger() <= int64(start.ledger) })
		for pagesLeft := uint32(left-len(record.Links)+pageLinks-1) / pageLinks; record.Pages-record.FirstPage > pagesLeft; record.FirstPage++ {
			deletions = append(deletions, metastore.Delete(metastore.ChainPageKey(l.claim.Name(), record.FirstPage)))
		}
		return deletions
	}, func(_ int64, err error) {
		if err != nil {
			l.fail(err)
		}
		done(err)
	})
	return count
}

// drop deletes ledgers from both tiers.
func drop(record *metapb.Topic, ledgers []int64) (writes []metastore.Write) {
	garbage := &metapb.Garbage{}
	for _, id := range ledgers {
		if writes = append(writes, ledger.Delete(entry.LedgerID(id))); record.GetStart().GetLedger() < id && id <= record.GetOffloadedThrough() {
			garbage.Ledgers = append(garbage.Ledgers, id)
		}
		if record.GetUpload() != nil && record.GetUpload().GetLedger() == id {
			garbage.Abandoned, garbage.Unfinished, record.Upload = record.Upload, true, nil
		}
	}
	if garbage.Ledgers != nil || garbage.Abandoned != nil {
		writes = append(writes, metastore.Put(metastore.GarbageKey(record), garbage))
	}
	return writes
}

// Erase deletes every ledger that a topic's record links, newest first. It needs no Log, and
// whoever claims the topic next can go on from any step.
func Erase(claim *metastore.Claim, done func(error)) {
	record := claim.Record()
	step := func(edit func(*metapb.Topic) []metastore.Write) {
		claim.Update(edit, func(_ int64, err error) {
			if err != nil {
				done(err)
				return
			}
			Erase(claim, done)
		})
	}
	switch {
	case len(record.GetLinks()) > 0:
		step(func(record *metapb.Topic) []metastore.Write {
			var gone []int64
			kept := max(len(record.Links)-deletionsPerTxn, 0)
			for _, stored := range record.Links[kept:] {
				gone = append(gone, stored.GetLedger())
			}
			record.Links = record.Links[:kept]
			return drop(record, gone)
		})
	case record.GetPages() > record.GetFirstPage():
		claim.ChainPages(record.GetPages()-1, func(pages []*metapb.ChainPage, err error) {
			if err != nil {
				done(err)
				return
			}
			step(func(record *metapb.Topic) []metastore.Write {
				record.Pages, record.Links = record.Pages-1, append(pages[0].GetLinks(), record.Links...)
				return []metastore.Write{metastore.Delete(metastore.ChainPageKey(claim.Name(), record.Pages))}
			})
		})
	default:
		done(nil)
	}
}
