package metastore

import (
	"context"
	"log/slog"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// relistEvery bounds how long a watch that has silently stopped can mislead.
const relistEvery = 10 * time.Second

// Follow passes on the records under a small prefix, at first and after every change, until
// ctx ends. It lists them afresh each time, so no missed event or compaction leaves it wrong.
func Follow[R any, P Record[R]](ctx context.Context, kv KV, prefix Key[R], logger *slog.Logger, update func(Listing[R])) {
	for failures := 0; ctx.Err() == nil; failures++ {
		err := followOnce[R, P](ctx, kv, prefix, func(listing Listing[R]) {
			failures = 0
			update(listing)
		})
		if err != nil && failures == 0 && ctx.Err() == nil {
			logger.Warn("cannot follow the cluster's metadata; going on with what is known", "prefix", string(prefix), "error", err)
		}
		Sleep(ctx, loop.Backoff(failures))
	}
}

func followOnce[R any, P Record[R]](ctx context.Context, kv KV, prefix Key[R], update func(Listing[R])) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	giveUp := time.AfterFunc(requestTimeout, cancel)
	changed, err := kv.Watch(ctx, string(prefix))
	if giveUp.Stop(); err != nil {
		return err
	}
	for open := true; open; {
		listing, err := List[R, P](ctx, kv, prefix)
		if err != nil {
			return err
		}
		update(listing)
		select {
		case _, open = <-changed:
		case <-time.After(relistEvery):
		}
	}
	return nil
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
