// Package topic is one loaded topic. It puts the events of its log, its state and
// its clients in order, on one loop. Exported methods may be called from any goroutine.
package topic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// ErrClosed means that this load of the topic has ended or is ending. Another may follow.
var ErrClosed = errors.New("the topic is being unloaded")

// Config is what all of a broker's topics share.
type Config struct {
	KV     metastore.KV
	Log    log.Config
	State  state.Config
	Memory *budget.Budget
	// IdleAfter is how long a topic goes without writes or acks before it closes its
	// ledgers and, if it has no clients, unloads.
	IdleAfter time.Duration
	// InDoubt reports whether another broker may have been given this one's topics.
	InDoubt func() bool
	Random  func() uint64
	Logger  *slog.Logger
	Metrics *Metrics
}

// Client is the far end of a producer or a consumer.
type Client interface {
	// Evicted says that the topic has detached the client, which should attach again: at
	// heir, if that is not empty. It is called on the loop, and must not block.
	Evicted(heir string)
	// Gone finds out whether the client's connection is dead, and if so waits until
	// everything on it has detached. It fails if it cannot tell.
	Gone(ctx context.Context) (bool, error)
}

// BusyError refuses a client because another has what it wants.
type BusyError struct {
	error
	Holder Client
}

func (e *BusyError) Unwrap() error { return e.error }

// Topic is one load of a topic.
type Topic struct {
	config *Config
	name   names.Topic
	loop   loop.Loop
	logger *slog.Logger
	onGone func()
	done   chan struct{}
	work   atomic.Int64

	// Owned by the loop.
	log           *log.Log
	state         *state.Store
	cursors       *cursor.Set
	dispatch      dispatch.Config
	producers     map[string]*Producer
	subscriptions map[string]*subscription // Those with consumers, or waiting for one after a seek.
	lastActive    time.Time
	idleTimer     loop.Timer
	verifying     bool
	heir          string
	closing       bool
	ended         bool
}

// Load claims a topic, fences its last owner, and recovers its log and then its state.
// Its record is written only while the given conditions hold. done runs on the loop.
// onGone is called when a topic that loaded has ended, for any reason.
func Load(config *Config, l loop.Loop, name names.Topic, while []metastore.Condition, onGone func(), done func(*Topic, error)) {
	t := &Topic{
		config: config, name: name, loop: l, logger: config.Logger.With("topic", name.String()),
		onGone: onGone, done: make(chan struct{}),
		producers: map[string]*Producer{}, subscriptions: map[string]*subscription{},
	}
	t.cursors = cursor.NewSet(func() {
		t.state.Changed()
		t.noteActivity()
	})
	failed := func(err error) bool {
		if err != nil {
			done(nil, fmt.Errorf("cannot load %v: %w", name, err))
		}
		return err != nil
	}
	metastore.TakeClaim(l, config.KV, config.Logger, name, config.Random(), while, func(claim *metastore.Claim, err error) {
		if failed(err) {
			return
		}
		log.Load(&config.Log, l, claim, log.Events{Confirmed: t.onConfirmed, Failed: t.fail}, func(loaded *log.Log, err error) {
			if t.log = loaded; failed(err) {
				return
			}
			state.Load(&config.State, l, claim, []state.Section{t.cursors}, t.fail, func(loaded *state.Store, err error) {
				if t.state = loaded; failed(err) || failed(t.cursors.CheckWithin(t.log.End())) {
					return
				}
				t.start()
				done(t, nil)
			})
		})
	})
}

func (t *Topic) start() {
	t.dispatch = dispatch.Config{Loop: t.loop, Log: t.log, Memory: t.config.Memory.Deliveries, Logger: t.logger, Delivered: t.onDelivered}
	t.config.Metrics.topics.Inc()
	t.noteActivity()
}

// Done is closed once the topic has ended.
func (t *Topic) Done() <-chan struct{} { return t.done }

// IsEnding reports whether the topic has begun to close, so that a request which failed is worth
// making again once it is Done.
func (t *Topic) IsEnding() bool {
	ending, _ := loop.Await(context.Background(), t.loop, func(done func(bool, error)) { done(t.closing, nil) })
	return ending
}

func (t *Topic) onConfirmed(entries []entry.Entry) {
	messages, bytes := 0, 0
	for i := range entries {
		messages, bytes = messages+int(entries[i].Messages), bytes+len(entries[i].Payload)
	}
	t.config.Metrics.observeConfirmed(messages, bytes, t.loop.Now().UnixMilli()-entries[0].UnixMillis)
	t.noteWork(messages, bytes)
	t.noteActivity()
	for _, s := range t.subscriptions {
		s.dispatch.Wake(entries)
	}
	if t.wanted() < t.log.End() {
		t.log.Keep(entries)
	}
}

func (t *Topic) onDelivered(messages, bytes int) {
	t.config.Metrics.deliveredMessages.Add(float64(messages))
	t.config.Metrics.deliveredBytes.Add(float64(bytes))
	t.noteWork(messages, bytes)
}

// messageWork is roughly how many bytes cost as much to move as one more message does.
const messageWork = 256

func (t *Topic) noteWork(messages, bytes int) { t.work.Add(int64(messages*messageWork + bytes)) }

// TakeWork is the traffic in and out since it was last called, in bytes and their equivalent.
func (t *Topic) TakeWork() int64 { return t.work.Swap(0) }

// wanted is the earliest entry that any consumer has yet to be sent.
func (t *Topic) wanted() entry.Number {
	wanted := t.log.End()
	for _, s := range t.subscriptions {
		wanted = min(wanted, s.dispatch.Wanted())
	}
	return wanted
}

func (t *Topic) noteActivity() {
	t.lastActive = t.loop.Now()
	if t.idleTimer == nil && !t.closing {
		t.idleTimer = t.loop.After(t.config.IdleAfter, t.checkIdle)
	}
}

// checkIdle leaves an idle topic with no timer, open ledger or buffer.
func (t *Topic) checkIdle() {
	t.idleTimer = nil
	if left := t.config.IdleAfter - t.loop.Now().Sub(t.lastActive); left > 0 {
		t.idleTimer = t.loop.After(left, t.checkIdle)
		return
	}
	if len(t.producers) == 0 && len(t.subscriptions) == 0 {
		t.close()
		return
	}
	t.log.Forget(t.log.End())
	// A failure of either also comes to t.fail.
	t.log.Park(func(error) {})
	t.state.Park(func(error) {})
}

// Close confirms what is pending, evicts the clients, saves the state and closes the
// ledgers. If ctx ends first, the rest is left to the next load's recovery.
// heir is the Pulsar address of the next owner, if that is known.
func (t *Topic) Close(ctx context.Context, heir string) error {
	t.loop.Post(func() {
		t.heir = heir
		t.close()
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

func (t *Topic) close() {
	if t.closing {
		return
	}
	t.beginClosing()
	t.log.Park(func(err error) {
		if err != nil {
			return // The log has stopped, and whoever stopped it ends the topic.
		}
		t.evictAll()
		t.state.Park(func(err error) {
			if err == nil {
				t.end(ErrClosed)
			}
		})
	})
}

func (t *Topic) beginClosing() {
	t.closing = true
	if t.idleTimer != nil {
		t.idleTimer.Stop()
		t.idleTimer = nil
	}
}

func (t *Topic) fail(err error) {
	if !t.ended && !errors.Is(err, context.Canceled) {
		t.logger.Warn("giving up the topic, which may have been loaded elsewhere", "error", err)
	}
	t.end(err)
}

func (t *Topic) end(cause error) {
	if t.ended {
		return
	}
	t.ended = true
	t.beginClosing()
	t.log.Stop(cause)
	t.state.Stop(cause)
	t.evictAll()
	t.config.Metrics.topics.Dec()
	t.onGone()
	close(t.done)
}

func (t *Topic) evictAll() {
	for _, p := range t.producers {
		p.detach()
		p.client.Evicted(t.heir)
	}
	for _, s := range t.subscriptions {
		s.evictConsumers()
		s.release()
	}
}

// await runs a request on the loop. It has no deadline, so that nothing attaches
// after its caller has gone; ending the topic answers every request.
func await[T any](t *Topic, request func(done func(T, error))) (T, error) {
	return loop.Await(context.Background(), t.loop, func(done func(T, error)) {
		t.whenSure(func() {
			if t.closing {
				var zero T
				done(zero, ErrClosed)
				return
			}
			request(done)
		})
	})
}
