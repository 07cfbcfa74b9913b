package topic

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/broker/internal/compact"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
)

const (
	// sparesPerTxn keeps under etcd's limit of 128 operations.
	sparesPerTxn = 100
	// roundPatience keeps a topic that is stuck from holding up the broker's others.
	roundPatience      = 30 * time.Second
	maxCompactionPause = time.Minute
)

// Compactor is what all of a broker's topics share, so that the memory for keys is taken once.
type Compactor struct {
	// Keys and PieceBytes are as in compact.Round.
	Keys       int
	PieceBytes int64
	turn       chan struct{}
}

// NewCompactor has the usual sizes.
func NewCompactor() *Compactor {
	return &Compactor{Keys: compact.RoundKeys, PieceBytes: compact.PieceBytes, turn: make(chan struct{}, 1)}
}

// compaction runs one round at a time, beside upkeep.
type compaction struct {
	// view is nil until it is first needed.
	view    *compact.View
	opening []func(error)

	// cancel is set while a round runs.
	cancel  context.CancelFunc
	running bool
	// target is the end that was visible when a policy last called for compaction.
	target   entry.Number
	retry    alarm
	failures int
	err      error
	// drops counts the times that the view has been deleted, and dropping those that are not yet stored.
	drops, dropping int
}

func (c *compaction) stop() {
	if c.retry.stop(); c.cancel != nil {
		c.cancel()
	}
}

// horizon is the first entry that has yet to be compacted.
func (t *Topic) horizon() entry.Number {
	horizon := entry.Number(t.claim.Record().GetCompacted().GetHorizon())
	if t.compaction.view != nil {
		horizon = t.compaction.view.Horizon()
	}
	return max(horizon, t.log.Start())
}

// isCompacted reports whether the topic has a view, or is to.
func (t *Topic) isCompacted() bool {
	record := t.claim.Record()
	return !t.name.Volatile && (record.GetCompacted() != nil || record.CompactionAsked != nil || t.policies.CompactionThreshold > 0 || t.compaction.running)
}

// uncompacted is the first entry that must be kept for compaction's sake.
func (t *Topic) uncompacted() entry.Number {
	if !t.isCompacted() {
		return t.log.End()
	}
	return t.horizon()
}

func (t *Topic) uncompactedBytes() int64 {
	return max(t.log.BytesFrom(t.horizon())-t.log.BytesFrom(t.visibleEnd()), 0)
}

func (t *Topic) isCompactionAsked() bool {
	return int64(t.horizon()) < t.claim.Record().GetCompactionAsked()
}

// isCompactionDue is also true if only that keeps retention from taking a ledger.
func (t *Topic) isCompactionDue() bool {
	c, threshold := &t.compaction, t.policies.CompactionThreshold
	if t.uncompacted() >= t.visibleEnd() {
		return false
	}
	first, found := t.log.FirstSegment()
	if threshold > 0 && t.uncompactedBytes() > threshold || found && first.End > t.horizon() && t.awaitsOnlyCompaction(first) {
		c.target = t.visibleEnd()
	}
	return t.horizon() < c.target || t.isCompactionAsked()
}

func (t *Topic) awaitsOnlyCompaction(s log.Segment) bool {
	return t.isUnwanted(s, t.unconsumed()) && (!s.Open || t.isDue(time.UnixMilli(s.EndMillis).Add(quietBeforeClosing)))
}

func (t *Topic) advanceCompaction() {
	c := &t.compaction
	if c.running || c.dropping > 0 || t.closing || c.retry.timer != nil || !t.policies.Understood || t.config.InDoubt() {
		return
	}
	next := t.compactOnce
	if len(t.claim.Record().GetSpareLedgers()) > 0 {
		next = t.editCompacted(func(*metapb.Topic) {})
	} else if !t.isCompactionDue() {
		return
	}
	c.running = true
	next(func(err error) {
		if c.running = false; err != nil && !t.closing && !errors.Is(err, context.Canceled) {
			t.noteCompactionFailure(err)
		}
		t.loop.Post(func() {
			t.advanceCompaction()
			t.advanceOffload()
		})
	})
}

func (t *Topic) noteCompactionFailure(err error) {
	c := &t.compaction
	if t.config.Metrics.compactionFailures.Inc(); c.err == nil {
		t.logger.Warn("cannot compact, and will try again", "error", err)
	}
	c.err, c.failures = err, c.failures+1
	c.retry.setBy(t.loop, t.loop.Now().Add(min(time.Duration(c.failures)*time.Second, maxCompactionPause)), t.advanceCompaction)
}

func (t *Topic) compactOnce(done func(error)) {
	c, drops := &t.compaction, t.compaction.drops
	t.openView(func(err error) {
		if err != nil || t.closing || c.drops != drops {
			done(err)
			return
		}
		wanted, cancel := context.WithCancel(context.Background())
		from, round := c.view, t.nextRound()
		c.cancel = cancel
		loop.Call(t.loop, func(ctx context.Context) (*compact.View, error) {
			defer context.AfterFunc(ctx, cancel)()
			return t.config.Compactor.extend(wanted, from, round)
		}, func(next *compact.View, err error) {
			if cancel(); err != nil || t.closing || c.drops != drops {
				done(err)
				return
			}
			t.adopt(next, done)
		})
	})
}

func (t *Topic) nextRound() compact.Round {
	aborted := t.uncommitted.Aborted.Clone()
	return compact.Round{
		LogStart: t.log.Start(), End: t.visibleEnd(), Now: t.loop.Now(), Keys: t.config.Compactor.Keys, PieceBytes: t.config.Compactor.PieceBytes,
		Skips: func(e *entry.Entry) bool { return isNeverDelivered(e, aborted) || e.For != 0 },
		Read: func(ctx context.Context, from entry.Number) ([]entry.Entry, error) {
			return awaitWithin(ctx, t, func(done func([]entry.Entry, error)) { t.log.Scan(from, t.log.End()-1, done) })
		},
	}
}

func (c *Compactor) extend(ctx context.Context, from *compact.View, round compact.Round) (*compact.View, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stuck := time.AfterFunc(roundPatience, func() { cancel(errors.New("storage has not answered for " + roundPatience.String())) })
	defer stuck.Stop()
	round.Progress = func() { stuck.Reset(roundPatience) }
	return from.Extend(ctx, round)
}

func (t *Topic) adopt(next *compact.View, done func(error)) {
	c, drops := &t.compaction, t.compaction.drops
	t.editCompacted(func(record *metapb.Topic) { replaceView(record, next.Record()) })(func(err error) {
		if err == nil && c.drops == drops {
			t.config.Metrics.compactionRounds.Inc()
			t.config.Metrics.compactedEntries.Add(float64(next.Horizon() - t.horizon()))
			c.view, c.err, c.failures = t.withKnownLedgers(next), nil, 0
			t.upkeepAt(t.loop.Now())
		}
		done(err)
	})
}
