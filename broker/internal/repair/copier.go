package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/metastore"
)

const (
	// Under a rate, a chunk is a turn's worth. That is little, so that no live write waits behind much of it.
	shortestTurn, longestTurn = time.Second / 128, time.Second / 32
	minChunkBytes             = 64 << 10
	maxChunkBytes             = 16 << 20
	maxOneLaneRate            = 64 << 20
	fastLanes                 = 8
	chunkPatience             = 30 * time.Second
)

// copier carries out jobs. It is safe for concurrent use.
type copier struct {
	*Repair

	mu sync.Mutex
	// busyUntil is when each bookie will have had its rate's worth of what it has been given.
	busyUntil map[ledger.BookieID]time.Time
}

// do stores the moves whose copies succeeded, and reports any that did not.
func (c *copier) do(ctx context.Context, j job) (failed error) {
	changed, moved := j.Ledger, false
	for _, t := range j.copies {
		if err := c.fill(ctx, j.health, t); err != nil {
			failed = cmp.Or(failed, fmt.Errorf("to bookie %s: %w", t.to, err))
		} else if t.to != t.share.Bookie {
			changed, moved = changed.WithHeir(t.share.Share, t.to), true
		}
	}
	if !moved {
		return failed
	}
	_, err := changed.Store(ctx, c.config.KV)
	if err == nil {
		c.metrics.moved.Inc()
	}
	return cmp.Or(failed, err)
}

func (c *copier) fill(ctx context.Context, h *health, t transfer) error {
	chunks, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	all := h.toCopy(t)
	wanted, count := all.ManyIterator(), int64(all.GetCardinality())
	next := func(bytes int64) *roaring64.Bitmap {
		ids := make([]uint64, min(max(bytes/h.entryBytes(), 1), count, 1<<16))
		mu.Lock()
		defer mu.Unlock()
		chunk := roaring64.BitmapOf(ids[:wanted.NextMany(ids)]...)
		chunk.RunOptimize()
		return chunk
	}
	for range lanesAt(c.config.Rate) {
		chunks.Go(func() error {
			for took := time.Duration(0); ctx.Err() == nil; {
				chunk := next(chunkBytes(c.config.Rate, took))
				if chunk.IsEmpty() {
					return nil
				}
				c.pace(ctx, t.to, h.bytesOf(chunk))
				began := time.Now()
				if err := c.copyChunk(ctx, h, t.to, chunk); err != nil {
					return err
				}
				took = time.Since(began)
			}
			return context.Cause(ctx)
		})
	}
	return chunks.Wait()
}

// lanesAt is how many of a share's chunks are under way at once. One keeps the entries in order, and a
// bookie then knows which it has without reading its index, which it would do for every chunk and survey.
func lanesAt(rate int64) int {
	if rate > 0 && rate <= maxOneLaneRate {
		return 1
	}
	return fastLanes
}

// chunkBytes grows where the last chunk took longer than its turn, so that slow round trips still reach the rate.
func chunkBytes(rate int64, lastTook time.Duration) int64 {
	if rate == 0 {
		return maxChunkBytes
	}
	turn := min(max(lastTook, shortestTurn), longestTurn)
	return min(max(int64(float64(rate)*turn.Seconds()), minChunkBytes), maxChunkBytes)
}

func (c *copier) pace(ctx context.Context, to ledger.BookieID, bytes int64) {
	if c.config.Rate == 0 {
		return
	}
	c.mu.Lock()
	wait := max(time.Until(c.busyUntil[to]), 0)
	c.busyUntil[to] = time.Now().Add(wait + time.Duration(float64(bytes)/float64(c.config.Rate)*float64(time.Second)))
	c.mu.Unlock()
	metastore.Sleep(ctx, wait)
}

// copyChunk takes what it can from each bookie that has any of it, until nothing is left.
func (c *copier) copyChunk(ctx context.Context, h *health, to ledger.BookieID, left *roaring64.Bitmap) (failed error) {
	// The clock spreads the reading over them.
	sources := slices.Sorted(maps.Keys(h.holdings))
	first := int(time.Now().UnixMicro() % int64(max(len(sources), 1)))
	for _, source := range slices.Concat(sources[first:], sources[:first]) {
		part := roaring64.And(left, h.holdings[source].Entries)
		if part.IsEmpty() {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, chunkPatience)
		bytes, err := ledger.CustodianOf(c.config.Bookies.Bookie(to)).Copy(attempt, h.ID, part, source)
		if cancel(); err != nil {
			failed = errors.Join(failed, fmt.Errorf("from bookie %s: %w", source, err))
			continue
		}
		c.metrics.copied.Add(float64(bytes))
		left.AndNot(part)
	}
	if left.IsEmpty() {
		return nil
	}
	return cmp.Or(failed, errors.New("no bookie has the entries"))
}
