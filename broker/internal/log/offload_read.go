package log

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

const (
	// objectsPerLookup is how many records one visit to etcd brings, and so how many ledgers can be read ahead.
	objectsPerLookup = 32
	maxObjects       = 8 * objectsPerLookup
	// readWithin is how long a read waits for an object before it also asks the bookies.
	readWithin = time.Second
)

// Place is which tiers hold a ledger. Ledgers move in order, so those of each place are consecutive.
type Place int

// The places, from the newest ledgers' to the oldest's.
const (
	OnBookies Place = iota
	InBoth
	InObject
)

// IsOffloaded reports whether there is an object.
func (p Place) IsOffloaded() bool { return p != OnBookies }

// IsReleased reports whether there is only an object.
func (p Place) IsReleased() bool { return p == InObject }

// cold is what a log keeps about its objects. It is empty while nobody reads or moves one.
type cold struct {
	objects map[entry.LedgerID]*metapb.Object
	// recorded counts new objects, any of which may have replaced another.
	recorded int
	trails   offload.Trails
	transfer
}

func (l *Log) placeOf(id entry.LedgerID) Place {
	switch record := l.claim.Record(); {
	case id <= 0 || int64(id) > record.GetOffloadedThrough():
		return OnBookies
	case int64(id) > record.GetReleasedThrough():
		return InBoth
	}
	return InObject
}

// BookiesStart is the first entry that bookies hold, or End.
func (l *Log) BookiesStart() entry.Number {
	if released := l.claim.Record().GetReleasedThrough(); released > int64(l.chain.trimmed.ledger) {
		return l.chain.startOf(l.chain.after(entry.LedgerID(released))).entries
	}
	return l.Start()
}

// Object gives the record of a ledger that has been offloaded.
func (l *Log) Object(id entry.LedgerID, done func(*metapb.Object, error)) {
	if known := l.cold.objects[id]; known != nil {
		done(known, nil)
		return
	}
	keys, recorded := []metastore.Key[metapb.Object]{metastore.ObjectKey(id)}, l.cold.recorded
	for _, later := range l.chain.links[l.chain.after(id):] {
		if len(keys) == objectsPerLookup || l.placeOf(later.ledger) == OnBookies {
			break
		}
		keys = append(keys, metastore.ObjectKey(later.ledger))
	}
	loop.Call(l.loop, func(ctx context.Context) ([]*metapb.Object, error) {
		return metastore.GetEach(ctx, l.config.KV, keys...)
	}, func(found []*metapb.Object, err error) {
		switch {
		case err != nil:
			done(nil, fmt.Errorf("cannot find the object of ledger %d: %w", id, err))
		case found[0] == nil:
			done(nil, fmt.Errorf("ledger %d is offloaded, and etcd has no record of its object", id))
		default:
			if recorded == l.cold.recorded {
				l.keepObjects(found...)
			}
			done(found[0], nil)
		}
	})
}

func (l *Log) keepObjects(objects ...*metapb.Object) {
	if l.cold.objects == nil || len(l.cold.objects)+len(objects) > maxObjects {
		l.cold.objects = map[entry.LedgerID]*metapb.Object{}
	}
	for _, object := range objects {
		if object != nil {
			l.cold.objects[entry.LedgerID(object.GetLedger())] = object
		}
	}
}

// withObject does blocking work on the object that holds an entry.
func withObject[T any](l *Log, n entry.Number, work func(context.Context, *metapb.Object) (T, error), done func(T, error)) {
	var none T
	if n < l.Start() {
		done(none, errTrimmed)
		return
	}
	l.Object(l.IDOf(n).Ledger, func(object *metapb.Object, err error) {
		if err != nil {
			done(none, err)
			return
		}
		loop.Call(l.loop, func(ctx context.Context) (T, error) { return work(ctx, object) }, done)
	})
}

// cachedBlock is the whole block that holds an entry, if that is in memory.
func (l *Log) cachedBlock(n entry.Number) []entry.Entry {
	if n < l.Start() || n >= l.End() {
		return nil
	}
	if object := l.cold.objects[l.IDOf(n).Ledger]; object != nil {
		return l.config.Tier.Cached(object, n)
	}
	return nil
}

func (l *Log) readBlock(n entry.Number, done func([]entry.Entry, error)) {
	withObject(l, n, func(ctx context.Context, object *metapb.Object) ([]entry.Entry, error) {
		return l.config.Tier.Read(ctx, object, n)
	}, done)
}

// follow reads ahead of a reader that has a block, which may be nil, and returns the block from an entry on.
func (l *Log) follow(block []entry.Entry, from entry.Number) []entry.Entry {
	if len(block) == 0 {
		return nil
	}
	id := block[0].ID.Ledger
	if object := l.cold.objects[id]; object != nil {
		l.config.Tier.Follow(&l.cold.trails, object, block, func(yield func(*metapb.Object) bool) {
			for _, later := range l.chain.links[l.chain.after(id):] {
				if object := l.cold.objects[later.ledger]; object == nil || !yield(object) {
					return
				}
			}
		})
	}
	return block[from-block[0].Number:]
}

// hedge asks a ledger's object, and turns to another way if that fails or is slow, or lately has been. The first success counts.
func hedge[T any](l *Log, id entry.LedgerID, patience time.Duration, object, other func(func(T, error)), done func(T, error)) {
	known := l.cold.objects[id]
	if known != nil && l.config.Tier.IsTroubled(known.GetDestination()) {
		other(done)
		return
	}
	var (
		timer            loop.Timer
		failures         []error
		turned, answered bool
		answer           func(T, error)
	)
	turn := func() {
		if !turned {
			turned = true
			other(answer)
		}
	}
	answer = func(result T, err error) {
		if timer.Stop(); answered {
			return
		}
		if failures = append(failures, err); err != nil && len(failures) == 1 {
			turn()
			return
		} else if err != nil {
			err = errors.Join(failures...)
		}
		answered = true
		done(result, err)
	}
	timer = l.loop.After(patience, func() {
		if known := l.cold.objects[id]; known != nil {
			l.config.Tier.NoteSlow(known.GetDestination())
		}
		turn()
	})
	object(answer)
}
