package metastore

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

const (
	// relistEvery bounds how long a watch that has silently stopped can mislead. A listing
	// that is slow comes more seldom, and takes no more than a twentieth of the time.
	relistEvery = 10 * time.Second
	// maxBuffered bounds the changes that wait for a listing. More bring another.
	maxBuffered = 10_000
)

// Follow passes on the records under a prefix, on the loop, at first and after every change, until ctx
// ends. It lists them afresh whenever it may have missed a change, and now and then anyway.
// refresh, called on the loop, has them listed again. Nobody may change a Listing.
func Follow[R any, P Record[R]](ctx context.Context, l loop.Loop, kv KV, prefix Key[R], logger *slog.Logger, update func(Listing[R])) (refresh func()) {
	f := &follower[R, P]{ctx: ctx, loop: l, kv: kv, prefix: prefix, logger: logger, update: update}
	kv.Watch(ctx, string(prefix), func(changes []Value) { l.Post(func() { f.onChanges(changes) }) })
	l.Post(f.refresh)
	return f.refresh
}

type follower[R any, P Record[R]] struct {
	ctx    context.Context
	loop   loop.Loop
	kv     KV
	prefix Key[R]
	logger *slog.Logger
	update func(Listing[R])

	current Listing[R]
	// whole means that current lacks only what the watch has yet to bring.
	whole, listing, again bool
	buffered              []Value
	failures              int
	next                  loop.Timer
}

func (f *follower[R, P]) onChanges(changes []Value) {
	switch {
	case f.ctx.Err() != nil:
	case len(changes) > 0 && f.listing && len(f.buffered) < maxBuffered:
		f.buffered = append(f.buffered, changes...)
	case len(changes) > 0 && f.whole && f.apply(changes):
		f.update(f.current)
	default:
		f.refresh()
	}
}

// apply changes nothing if a record cannot be read.
func (f *follower[R, P]) apply(changes []Value) bool {
	next := Listing[R]{maps.Clone(f.current.Records), f.current.Revision}
	for _, change := range changes {
		if change.Revision <= f.current.Revision {
			continue
		}
		name := change.Key[len(f.prefix):]
		if next.Revision = change.Revision; len(change.Data) == 0 {
			delete(next.Records, name)
			continue
		}
		var err error
		if next.Records[name], err = decode[R, P](Key[R](change.Key), change); err != nil {
			return false
		}
	}
	f.current = next
	return true
}

func (f *follower[R, P]) refresh() {
	if f.again, f.whole = f.listing, false; f.listing || f.ctx.Err() != nil {
		return
	}
	if f.listing, f.buffered = true, nil; f.next != nil {
		f.next.Stop()
	}
	began := f.loop.Now()
	loop.Call(f.loop, func(ctx context.Context) (Listing[R], error) { return List[R, P](ctx, f.kv, f.prefix) }, func(listed Listing[R], err error) {
		if f.listing = false; f.ctx.Err() != nil {
			return
		}
		if err != nil {
			if f.failures++; f.failures == 1 {
				f.logger.Warn("cannot follow the cluster's metadata; going on with what is known", "prefix", string(f.prefix), "error", err)
			}
			f.next = f.loop.After(loop.Backoff(f.failures), f.refresh)
			return
		}
		f.current, f.failures, f.next = listed, 0, f.loop.After(max(relistEvery, min(20*f.loop.Now().Sub(began), time.Minute)), f.refresh)
		if f.whole, f.buffered = !f.again && f.apply(f.buffered), nil; !f.whole {
			f.refresh()
		}
		f.update(f.current)
	})
}
