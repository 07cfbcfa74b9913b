package metastore

import (
	"context"
	"log/slog"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// relistEvery bounds how long a watch that has silently stopped can mislead.
const relistEvery = 10 * time.Second

// Follow passes on the records under a small prefix, on the loop, at first and after every
// change, until ctx ends. It lists them afresh each time, so no missed event or compaction
// leaves it wrong. refresh, called on the loop, has them listed again.
func Follow[R any, P Record[R]](ctx context.Context, l loop.Loop, kv KV, prefix Key[R], logger *slog.Logger, update func(Listing[R])) (refresh func()) {
	var (
		listing, again bool
		failures       int
		next           loop.Timer
	)
	refresh = func() {
		if again = listing; listing || ctx.Err() != nil {
			return
		}
		if listing = true; next != nil {
			next.Stop()
		}
		loop.Call(l, func(ctx context.Context) (Listing[R], error) { return List[R, P](ctx, kv, prefix) }, func(listed Listing[R], err error) {
			if listing = false; ctx.Err() != nil {
				return
			}
			if err != nil {
				if failures++; failures == 1 {
					logger.Warn("cannot follow the cluster's metadata; going on with what is known", "prefix", string(prefix), "error", err)
				}
				next = l.After(loop.Backoff(failures), refresh)
				return
			}
			if failures, next = 0, l.After(relistEvery, refresh); again {
				refresh()
			}
			update(listed)
		})
	}
	kv.Watch(ctx, string(prefix), func() { l.Post(refresh) })
	l.Post(refresh)
	return refresh
}
