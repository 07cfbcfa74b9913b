package topic

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// ErrClosed means that this load of the topic has ended or is ending. Another may follow.
var ErrClosed = errors.New("the topic is being unloaded")

// Done is closed once the topic has ended.
func (t *Topic) Done() <-chan struct{} { return t.done }

// IsEnding reports whether the topic has begun to close, so that a request which failed is worth
// making again once it is Done.
func (t *Topic) IsEnding() bool {
	ending, _ := loop.Await(context.Background(), t.loop, func(done func(bool, error)) { done(t.closing, nil) })
	return ending
}

// Close confirms what is pending, evicts the clients, saves the state and closes the
// ledgers. If ctx ends first, the rest is left to the next load's recovery.
// heir is the Pulsar address of the next owner, if that is known.
func (t *Topic) Close(ctx context.Context, heir string) error {
	t.loop.Post(func() {
		t.heir = heir
		// A topic with clients is about to be loaded again.
		t.close(!t.hasClients())
	})
	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		t.Abandon()
		<-t.done
		return fmt.Errorf("%v was not closed cleanly: %w", t.name, context.Cause(ctx))
	}
}

// Abandon ends the topic at once, saving nothing more, for another owner to recover.
func (t *Topic) Abandon() { t.loop.Post(func() { t.end(ErrClosed) }) }

// close with toRest also records what the topic's policies will need to know while it is not loaded.
func (t *Topic) close(toRest bool) {
	if t.closing {
		return
	}
	t.beginClosing()
	steps := []step{t.log.Park, func(next func(error)) {
		t.evictAll()
		t.checkpoint()
		t.state.Park(next)
	}}
	if toRest {
		steps = append(steps, t.edit(func(record *metapb.Topic) { record.Rest, record.StoredBytes = t.rest(), t.totalBytes() }))
	}
	inTurn(steps, func(error) { t.end(ErrClosed) })
}

func (t *Topic) beginClosing() {
	t.closing = true
	t.idle.stop()
	t.upkeep.alarm.stop()
	t.derived.due.stop()
	t.offloading.retry.stop()
	t.tell.stop()
	t.transactions.ask.stop()
	if t.compaction.stop(); t.guest != nil {
		t.guest.Stop()
	}
	t.restLinks()
	t.stopQueues()
}

func (t *Topic) fail(err error) {
	switch {
	case t.ended || errors.Is(err, context.Canceled):
	case errors.Is(err, ledger.ErrFull) || errors.Is(err, ledger.ErrLimbo):
		t.logger.Warn("unloading the topic, since bookies refuse its ledger", "error", err)
	default:
		t.logger.Warn("giving up the topic, which may have been loaded elsewhere", "error", err)
	}
	t.end(err)
}

// stop is all that a load which fails needs of end.
func (t *Topic) stop(cause error) {
	t.beginClosing()
	if t.log != nil {
		t.log.Stop(cause)
	}
	if t.state != nil {
		t.state.Stop(cause)
	}
}

func (t *Topic) end(cause error) {
	if t.ended {
		return
	}
	t.ended = true
	if t.stop(cause); t.started {
		t.evictAll()
		t.config.Metrics.loaded.Add(-1)
		t.onGone()
	}
	t.settle()
	t.endTurn()
	close(t.done)
}

func (t *Topic) evictAll() {
	t.evictProducers(ErrClosed)
	for s := range t.subscriptions.all {
		s.evictConsumers()
		s.release()
	}
}
