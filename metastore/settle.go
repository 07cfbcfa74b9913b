package metastore

import (
	"context"
	"errors"
	"log/slog"

	"github.com/varve-io/varve/internal/loop"
)

// Settle commits the swap again and again until etcd says who won. A request that
// timed out may still commit, so nothing short of an answer settles it. done runs
// on the loop, with the new revision, ErrConflict, or context.Canceled once the
// loop's work is cancelled.
func (s Swap) Settle(l loop.Loop, kv KV, logger *slog.Logger, done func(revision int64, err error)) {
	var attempt func(retry int)
	attempt = func(retry int) {
		cancelled := false
		loop.Call(l, func(ctx context.Context) (int64, error) {
			revision, err := s.Commit(ctx, kv)
			cancelled = ctx.Err() != nil
			return revision, err
		}, func(revision int64, err error) {
			switch {
			case err == nil || errors.Is(err, ErrConflict):
				done(revision, err)
			case cancelled:
				done(0, context.Canceled)
			default:
				if retry == 0 {
					logger.Warn("waiting for etcd", "key", s.Write.Key, "error", err)
				}
				l.After(loop.Backoff(retry), func() { attempt(retry + 1) })
			}
		})
	}
	attempt(0)
}
