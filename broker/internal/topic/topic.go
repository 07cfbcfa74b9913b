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

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dedup"
	"github.com/varve-io/varve/broker/internal/delay"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/origin"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/broker/internal/uncommitted"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// ErrClosed means that this load of the topic has ended or is ending. Another may follow.
var ErrClosed = errors.New("the topic is being unloaded")

// Config is what all of a broker's topics share.
type Config struct {
	// Restore is the cluster's last, or nil.
	Restore *metapb.Restore
	// KeptBelow is the first ledger that policies may delete.
	KeptBelow func() entry.LedgerID
	// Cluster is this one's name.
	Cluster      string
	Remotes      Remotes
	Coordinators Coordinators
	Carrier      Carrier
	Compactor    *Compactor
	// Guest gives nil for an ordinary topic.
	Guest    func(names.Topic) Guest
	KV       metastore.KV
	Log      log.Config
	State    state.Config
	Memory   *budget.Budget
	Policies func(policy.Target) policy.Resolved
	Allows   func(role string, request access.Request) bool
	Tenants  *rate.Tenants
	// TenantIsFull reports whether a tenant was last found to be over its storage quota.
	TenantIsFull func(tenant string) bool
	// IdleAfter is how long a topic goes without writes or acks before it closes its
	// ledgers and, if it has no clients, unloads.
	IdleAfter time.Duration
	// Rests has room for RestsAtOnce.
	Rests *budget.Pool
	// LedgerMaxAge closes a ledger that fills slowly, so that retention can take it.
	LedgerMaxAge time.Duration
	// ReaderGrace is how long trimming waits for the readers of the last load to come back.
	ReaderGrace time.Duration
	// InDoubt reports whether another broker may have been given this one's topics.
	InDoubt func() bool
	// Stirred, if set, is called at a topic's first traffic since its TakeWork.
	Stirred func()
	Random  func() uint64
	Logger  *slog.Logger
	Metrics *Metrics
}

// Client is the far end of a producer or a consumer. Only Gone may block; the rest are called on the loop.
type Client interface {
	// Evicted says that the topic has detached the client, which should attach again: at
	// heir, if that is not empty.
	Evicted(heir string)
	// Gone finds out whether the client's connection is dead, and if so waits until
	// everything on it has detached. It fails if it cannot tell.
	Gone(ctx context.Context) (bool, error)
}

// About is what a client has said of itself, for statistics.
type About struct {
	access.Principal
	Version  string
	Metadata map[string]string
	// Since is set by the topic.
	Since time.Time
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

	work                  atomic.Int64
	deduplicating, linked atomic.Bool
	beingRead             atomic.Bool
	gate                  gate

	// The rest is owned by the loop.
	claim   *metastore.Claim
	log     *log.Log
	state   *state.Store
	cursors *cursor.Set
	// unsavedCursors counts those that are new or have been moved by a consumer, and are not yet stored.
	unsavedCursors int
	dedup          *dedup.Table
	// unsavedMarks means that a failover might not know that idempotent producers have marks.
	unsavedMarks bool
	delays       delay.Index
	policies     policy.Resolved
	guest        Guest
	dispatch     dispatch.Config

	producers      map[string]*Producer // Those that are waiting too.
	waiting        []*Producer          // For exclusive access, in order.
	exclusive      *Producer            // The only one that may publish, if any.
	producerEpochs uint64
	subscriptions  roster // Those with consumers, or waiting for one after a seek.

	origins *origin.Table
	// progress has a cursor for each link, and one for each link and replicated subscription.
	progress     *cursor.Set
	links        map[string]*link     // By cluster.
	inbound      map[string]*Producer // Likewise.
	replicated   map[string]*cursor.Cursor
	linkDispatch *dispatch.Config // Nil until there is a link.
	tell         alarm

	queues *queues // Nil until something needs it.
	outbox outbox.Box

	uncommitted  uncommitted.Table
	transactions transactions
	batchSizes   map[sizedBatch]uint32

	// overQuota is why producers are stopped, if they are.
	overQuota   error
	quotaChecks uint64                     // Only the latest decides.
	oldest      *oldest                    // Nil until one has been read.
	subscribers map[[2]string]rate.Limiter // By host and name.

	derived    derived
	upkeep     upkeep
	offloading offloading
	compaction compaction
	in, out    meter
	writes     *writeMeter // Nil until the first write.

	loadedAt time.Time
	// hadClients means that the last load may have ended with readers attached.
	hadClients bool
	// forgetting is set while the cache is about to be cleared of what nobody wants.
	forgetting       bool
	sentSinceTidying int
	// lastActive is the last write or ack, and lastUsed when a client was last there.
	lastActive, lastUsed time.Time
	idle                 idleness

	heir                                           string
	started, terminated, verifying, closing, ended bool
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
	t.config.Metrics.observeConfirmed(messages, bytes)
	t.countSizes(entries)
	t.in.add(messages, bytes)
	t.noteWork(messages, bytes)
	t.noteActivity()
	t.observe(entries, bytes)
	t.replicate(entries, messages, bytes)
	t.dropForOthers(entries)
	if t.dispatch.Published(messages, bytes); t.queues != nil {
		t.sieveAll(entries)
	}
	for s := range t.subscriptions.all {
		s.dispatch.Published(messages, bytes)
		s.dispatch.Wake(entries)
	}
	if t.queues != nil && !t.closing {
		t.tend(entries)
	}
	if t.name.Volatile {
		// What no consumer could take is dropped.
		t.eachCursor(true, func(c *cursor.Cursor) { c.AckBefore(t.log.End()) })
	} else if t.wanted() < t.log.End() {
		t.log.Keep(entries)
	}
}

func (t *Topic) onDelivered(messages, bytes int) {
	t.config.Metrics.deliveredMessages.Add(float64(messages))
	t.config.Metrics.deliveredBytes.Add(float64(bytes))
	t.out.add(messages, bytes)
	t.noteWork(messages, bytes)
	if t.sentSinceTidying += bytes; t.sentSinceTidying >= tidyBytes {
		t.sentSinceTidying = 0
		passed := min(t.floor(), t.wanted())
		t.log.Forget(passed)
		t.forgetOpened(passed)
	}
}

// tidyBytes is how much is delivered between two looks for cached entries that every subscription has acknowledged.
const tidyBytes = 1 << 20

// messageWork is roughly how many bytes cost as much to move as one more message does.
const messageWork = 256

func (t *Topic) noteWork(messages, bytes int) {
	if work := int64(messages*messageWork + bytes); t.work.Add(work) == work && t.config.Stirred != nil {
		t.config.Stirred()
	}
}

// TakeWork is the traffic in and out since it was last called, in bytes and their equivalent.
func (t *Topic) TakeWork() int64 { return t.work.Swap(0) }

// wanted is the earliest entry that any consumer has yet to be sent.
func (t *Topic) wanted() entry.Number {
	wanted := t.log.End()
	for s := range t.subscriptions.all {
		wanted = min(wanted, s.dispatch.Wanted())
	}
	if t.queues != nil {
		wanted = min(wanted, t.queuesWant())
	}
	for _, l := range t.links {
		if l.isAttached() {
			wanted = min(wanted, l.dispatch.Wanted())
		}
	}
	return wanted
}

// forgetSoon looks at every subscription once, however many have just moved on.
func (t *Topic) forgetSoon() {
	if !t.forgetting {
		t.forgetting = true
		t.loop.Post(func() {
			t.forgetting = false
			wanted := t.wanted()
			t.log.Forget(wanted)
			t.forgetOpened(wanted)
		})
	}
}

// eachCursor changes the cursors behind their consumers' backs.
func (t *Topic) eachCursor(readersToo bool, change func(*cursor.Cursor)) {
	for _, c := range t.cursors.All() {
		change(c)
	}
	for s := range t.subscriptions.all {
		if !s.durable && readersToo {
			change(s.cursor)
		}
		s.reconcile()
	}
}

// floor is the first entry that any subscription or reader has not acknowledged, and needs of the log.
func (t *Topic) floor() entry.Number {
	floor := t.cursors.SlowestMark(t.log.End(), t.isCompacted())
	for s := range t.subscriptions.all {
		if !t.followsView(s.cursor) {
			floor = min(floor, s.cursor.Mark())
		}
	}
	return floor
}

// needed is the first entry that must be kept, whatever retention says.
func (t *Topic) needed() entry.Number { return min(t.unconsumed(), t.uncompacted()) }

// unconsumed is the first entry that anything but compaction needs.
func (t *Topic) unconsumed() entry.Number {
	return min(t.floor(), t.unreplicated(), t.visibleEnd(), t.outbox.Oldest())
}

// hasClients is true too of whatever else keeps it loaded as they do.
func (t *Topic) hasClients() bool {
	return len(t.producers)+len(t.inbound)+len(t.subscriptions) > 0 || t.guest != nil && t.guest.IsBusy() || t.isTending()
}

// noteUse follows a client's coming or going.
func (t *Topic) noteUse() {
	t.noteActivity()
	t.lastUsed, t.upkeep.unwanted = t.lastActive, false
}

func (t *Topic) noteActivity() {
	if t.lastActive = t.loop.Now(); !t.started || t.closing {
		return
	}
	// Naming a method allocates, so the usual case does not.
	if at := t.idleAt(); !t.idle.ringsBy(at) {
		t.idle.setBy(t.loop, at, t.checkIdle)
	}
	if at := t.lastActive.Add(upkeepEvery); !t.upkeep.alarm.ringsBy(at) {
		t.upkeep.alarm.setBy(t.loop, at, t.startUpkeep)
	}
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

// await runs a request on the loop. It has no deadline, so that nothing attaches
// after its caller has gone; ending the topic answers every request.
func await[T any](t *Topic, request func(done func(T, error))) (T, error) {
	return awaitWithin(context.Background(), t, request)
}

// awaitWithin is await for a request that may go on after its caller has gone.
func awaitWithin[T any](ctx context.Context, t *Topic, request func(done func(T, error))) (T, error) {
	return loop.Await(ctx, t.loop, func(done func(T, error)) {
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

// do is await for a request with no result.
func (t *Topic) do(request step) error {
	_, err := await(t, func(done func(struct{}, error)) { request(func(err error) { done(struct{}{}, err) }) })
	return err
}

// alarm is a timer that only ever moves earlier, so that setting it often costs nothing.
type alarm struct {
	timer loop.Timer
	at    time.Time
}

func (a *alarm) ringsBy(at time.Time) bool { return a.timer != nil && !at.Before(a.at) }

func (a *alarm) setBy(l loop.Loop, at time.Time, ring func()) {
	if a.ringsBy(at) {
		return
	}
	a.stop()
	a.at, a.timer = at, l.After(at.Sub(l.Now()), func() {
		a.timer = nil
		ring()
	})
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}
