package log

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

// transfer is the move of a closed ledger to an object. Each step in etcd is a write of the topic's record:
//
//  1. The record names the upload's key, so that no object is ever unknown.
//  2. The object is stored, and its index read back.
//  3. The object is recorded. The ledger is now in both tiers.
//  4. After the lag, every block is read back, and the ledger's own record is deleted. Bookies then drop it.
//
// The owner deletes no object. Where it does not know whether a write took effect, it has lost its claim, and
// the next one goes by what the record says. One ledger is moved at a time.
type transfer struct {
	// moving is the ledger that cancel would stop the work on.
	moving entry.LedgerID
	cancel context.CancelFunc
	sent   atomic.Int64
	// own is this load's last upload, and ownCompressed how it was written. Only that is tried again under the same key.
	own           *metapb.Object
	ownCompressed bool
}

func (t *transfer) stopTransfer() {
	if t.cancel != nil {
		t.cancel()
	}
}

// transferring does work that ends if the ledger is trimmed, or the log stops.
func transferring[T any](l *Log, id entry.LedgerID, work func(context.Context) (T, error), done func(T, error)) {
	wanted, cancel := context.WithCancel(context.Background())
	if l.cold.moving, l.cold.cancel = id, cancel; l.stopped != nil || l.WasTrimmed(entry.ID{Ledger: id}) {
		cancel()
	}
	loop.Call(l.loop, func(ctx context.Context) (T, error) {
		defer context.AfterFunc(ctx, cancel)()
		return work(wanted)
	}, func(result T, err error) {
		if wanted.Err() != nil {
			err = context.Canceled
		}
		cancel()
		l.cold.moving, l.cold.cancel = 0, nil
		l.cold.sent.Store(0)
		done(result, err)
	})
}

// update gives the topic up if it fails.
func (l *Log) update(while []metastore.Condition, edit func(*metapb.Topic) []metastore.Write, done func(error)) {
	if l.stopped != nil {
		done(l.stopped)
		return
	}
	l.claim.UpdateWhile(while, edit, func(_ int64, err error) {
		if err != nil {
			l.fail(err)
		}
		done(err)
	})
}

// FirstIn is the oldest ledger that is only on bookies, or is in both tiers, unless that is empty.
func (l *Log) FirstIn(place Place) (Segment, bool) {
	through := l.claim.Record().GetOffloadedThrough()
	if place == InBoth {
		through = l.claim.Record().GetReleasedThrough()
	}
	if i := l.chain.after(entry.LedgerID(through)); i < len(l.chain.links) && !l.volatile {
		first := l.segment(i)
		// During a roll, the ledger before the open one may not be closed in etcd yet.
		first.Open = first.Open || l.roll.storing && i == len(l.chain.links)-2
		return first, first.Place == place && first.Start < first.End
	}
	return Segment{}, false
}

// ObjectsRecorded counts those of this load.
func (l *Log) ObjectsRecorded() int { return l.cold.recorded }

// Sent is how much of the ledger that is being uploaded has been.
func (l *Log) Sent() int64 { return l.cold.sent.Load() }

// Target is where and how to store a ledger.
type Target struct {
	Destination offload.Destination
	Compress    bool
	// Aborted entries are stored blank, so that an object can be read without its topic. It must not change.
	Aborted *roaring64.Bitmap
}

// Upload stores a closed ledger that has no object, or whose object is lost. It takes one step at each call, and
// the first may be to settle an upload that is in the way. token must be random.
func (l *Log) Upload(s Segment, to Target, token uint64, done func(error)) {
	pending, own := l.claim.Record().GetUpload(), l.cold.own
	if pending == nil {
		l.cold.ownCompressed, l.cold.own = to.Compress, &metapb.Object{
			Destination: to.Destination.String(), Key: l.config.Tier.NewKey(l.claim.Name(), s.Ledger, token),
			Ledger: int64(s.Ledger), EntriesBefore: int64(s.Start), Entries: int64(s.End - s.Start), Bytes: s.Bytes, FormatVersion: offload.FormatVersion,
		}
		l.update(nil, func(record *metapb.Topic) []metastore.Write {
			if int64(s.Ledger) > record.GetStart().GetLedger() {
				record.Upload = l.cold.own
			}
			return nil
		}, done)
		return
	}
	if pending.GetKey() != own.GetKey() || own.GetLedger() != int64(s.Ledger) || to.Destination.String() != own.GetDestination() || to.Compress != l.cold.ownCompressed {
		l.SettleUpload(to.Destination, done)
		return
	}
	l.config.Ledgers.Lookup(l.loop, s.Ledger, func(source ledger.Ledger, err error) {
		if err == nil && (!source.Closed() || source.Entries() != own.GetEntries()) {
			err = errors.New("the ledger is not closed where its topic says")
		}
		if err != nil {
			done(err)
			return
		}
		object, start := proto.CloneOf(own), l.chain.startOf(l.chain.after(s.Ledger-1))
		object.Partial = source.IsPartial()
		upload := offload.Upload{
			Object: object, Topic: l.claim.Name(), TopicCreatedMillis: l.claim.Record().GetCreatedUnixMillis(), Compress: to.Compress, Progress: &l.cold.sent,
			Read: func(ctx context.Context, first int64) ([]ledger.Entry, error) {
				// A loop of its own keeps all this off the topic's.
				reading := loop.NewSerial(ctx)
				entries, err := loop.Await(ctx, reading, func(done func([]ledger.Entry, error)) {
					readOrStandIn(l.config.Ledgers, reading, source, start, first, source.Entries()-1, done)
				})
				return blank(entries, s.Start, to.Aborted), err
			},
		}
		transferring(l, s.Ledger, func(ctx context.Context) (*metapb.Object, error) { return l.config.Tier.Upload(ctx, upload) }, func(stored *metapb.Object, err error) {
			switch {
			case err == nil:
				l.recordObject(stored, done)
			case offload.IsLost(err):
				l.cold.own = nil // The key may hold something else now.
				fallthrough
			default:
				done(err)
			}
		})
	})
}

func blank(entries []ledger.Entry, start entry.Number, aborted *roaring64.Bitmap) []ledger.Entry {
	if aborted == nil || aborted.IsEmpty() {
		return entries
	}
	entries = slices.Clone(entries)
	for i, e := range entries {
		if aborted.Contains(uint64(int64(start) + e.ID)) {
			entries[i].Data = entry.Blanked(e.Data)
		}
	}
	return entries
}

// HasUpload reports whether the record names one that is to be settled.
func (l *Log) HasUpload() bool {
	pending := l.claim.Record().GetUpload()
	return pending != nil && !l.WasTrimmed(entry.ID{Ledger: entry.LedgerID(pending.GetLedger())})
}

// SettleUpload ends the one that the record names. It is kept if it got to its end: after etcd has been restored from a
// backup, it may be the only copy. If that cannot be found out, it is given up only for another destination, and if the bookies have the ledger.
func (l *Log) SettleUpload(wanted offload.Destination, done func(error)) {
	pending := l.claim.Record().GetUpload()
	id := entry.LedgerID(pending.GetLedger())
	abandon := func() {
		l.update(nil, func(record *metapb.Topic) []metastore.Write {
			if record.GetUpload().GetKey() != pending.GetKey() {
				return nil
			}
			record.Upload = nil
			return []metastore.Write{metastore.Put(metastore.GarbageKey(record), &metapb.Garbage{Abandoned: pending, Unfinished: true})}
		}, done)
	}
	if !l.HasUpload() {
		abandon() // That waits for the trim which is under way, and finds nothing to do.
		return
	}
	transferring(l, id, func(ctx context.Context) (*metapb.Object, error) { return l.config.Tier.Find(ctx, pending) }, func(stored *metapb.Object, err error) {
		switch first := entry.Number(pending.GetEntriesBefore()); {
		case err == nil:
			l.recordObject(stored, done)
		case offload.IsLost(err):
			abandon()
		case wanted == offload.Destination{} || wanted.String() == pending.GetDestination() || first < l.Start() || l.stopped != nil:
			done(err)
		default:
			l.readBookies(first, first, func(_ []entry.Entry, unread error) {
				if unread != nil {
					done(errors.Join(err, unread))
					return
				}
				abandon()
			})
		}
	})
}

func (l *Log) recordObject(stored *metapb.Object, done func(error)) {
	id := entry.LedgerID(stored.GetLedger())
	record := func(replaced *metapb.Object, err error) {
		if err != nil {
			done(err)
			return
		}
		stored.StoredUnixMillis = l.loop.Now().UnixMilli()
		l.update(nil, func(record *metapb.Topic) []metastore.Write {
			if record.GetUpload().GetKey() != stored.GetKey() {
				return nil // It has been trimmed, and is garbage.
			}
			record.Upload, record.OffloadedThrough = nil, max(record.OffloadedThrough, int64(id))
			writes := []metastore.Write{metastore.Put(metastore.ObjectKey(id), stored)}
			if replaced != nil {
				writes = append(writes, metastore.Put(metastore.GarbageKey(record), &metapb.Garbage{Abandoned: replaced}))
			}
			return writes
		}, func(err error) {
			if l.cold.own, l.cold.recorded = nil, l.cold.recorded+1; err == nil {
				l.keepObjects(stored)
			}
			done(err)
		})
	}
	if l.placeOf(id) == OnBookies {
		record(nil, nil)
	} else {
		l.Object(id, record)
	}
}

// Verify reads back all of a ledger's object.
func (l *Log) Verify(object *metapb.Object, done func(error)) {
	transferring(l, entry.LedgerID(object.GetLedger()), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, l.config.Tier.Verify(ctx, object)
	}, func(_ struct{}, err error) { done(err) })
}

// Release takes the first ledger that is in both tiers off the bookies, while the conditions hold. It must have been verified.
func (l *Log) Release(s Segment, while []metastore.Condition, done func(error)) {
	l.update(while, func(record *metapb.Topic) []metastore.Write {
		record.ReleasedThrough = int64(s.Ledger)
		return []metastore.Write{ledger.Delete(s.Ledger)}
	}, done)
}
