package topic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
)

const (
	// Expiry, overflow, forwarding and redriving wait while their lane has laneMoves, and deliveries at mostLaneMoves.
	laneMoves     = 10_000
	mostLaneMoves = 100_000
	// One round sends about so much.
	roundBytes = 2 << 20
	roundMoves = 2000
	// addedBytes is about what the properties of a dead letter take.
	addedBytes = 256
	// reshapeEvery is how soon a lane follows its target's gaining partitions.
	reshapeEvery = 5 * time.Second
	// circlingPause keeps dead letters that go round and round from doing so at the speed of the disks.
	circlingPause = time.Second
)

// Carrier takes messages to other topics of this cluster. Its methods block.
type Carrier interface {
	// Partitions is zero for a plain topic. With create, one that is missing is made as a producer would make it.
	Partitions(ctx context.Context, role string, target names.Topic, create bool) (uint32, error)
	// Carry returns once all is stored. It may be repeated. circling means that some have been dead letters many times.
	Carry(ctx context.Context, s Shipment) (circling bool, err error)
}

// Shipment is a lane's next moves.
type Shipment struct {
	From names.Topic
	// CreatedMillis tells the topic from another that has had its name.
	CreatedMillis int64
	outbox.Key
	Role       string
	Target     names.Topic
	Partitions uint32
	Letters    []Letter
}

// Letter is a move with its entry.
type Letter struct {
	outbox.Move
	Entry  entry.Entry
	Opened batch.Opened
}

// mover works on one lane.
type mover struct {
	running bool
	retry   alarm
	retries int
	problem error
	// stopBefore ends rounds ahead of a move that is too large.
	stopBefore int64
	// waiters are told when the lane is empty, or has failed.
	waiters []func(error)

	shapeOf    string
	shapedAt   time.Time
	partitions uint32
}

func (m *mover) answer(err error) {
	waiters := m.waiters
	m.waiters = nil
	for _, done := range waiters {
		done(err)
	}
}

func (t *Topic) addMove(key outbox.Key, target, role string, move outbox.Move) {
	t.outbox.Add(key, target, role, move, t.loop.Now())
	t.state.Changed()
	t.tendSoon()
}

// aimLanes follows a change of settings. What waits for a topic that they no longer name still goes there.
func (t *Topic) aimLanes(subscription string, settings *queue.Settings, role string) {
	if settings == nil {
		return
	}
	for purpose, target := range map[outbox.Purpose]string{outbox.DeadLetter: settings.DeadLetter, outbox.Forward: settings.Forward} {
		if lane := t.outbox.Lane(outbox.Key{Subscription: subscription, Purpose: purpose}); lane != nil && target != "" {
			t.outbox.Aim(lane, target, role)
		}
	}
}

func (t *Topic) moverOf(key outbox.Key) *mover {
	if t.queues.movers[key] == nil {
		t.queues.movers[key] = &mover{}
	}
	return t.queues.movers[key]
}

func (t *Topic) startMoves() {
	if t.outbox.IsEmpty() || t.closing {
		return
	}
	for _, lane := range t.outbox.Lanes() {
		if m := t.moverOf(lane.Key); !m.running && m.retry.timer == nil {
			m.running = true
			inTurn([]step{
				func(next func(error)) { next(t.checkMayTake(lane)) },
				func(next func(error)) { t.pin(lane, m, next) },
				func(next func(error)) { t.ship(lane, m, next) },
			}, func(err error) { t.endRound(lane, m, err) })
		}
	}
}

// checkMayTake keeps a role whose grant has been revoked from reading on through another topic.
func (t *Topic) checkMayTake(lane *outbox.Lane) error {
	if t.permits(About{Principal: access.Principal{Role: lane.Role}}, access.Consume, lane.Subscription) {
		return nil
	}
	return refusal.New(refusal.Forbidden, "role %s, which asked for that, may no longer consume from %v", names.Quote(lane.Role), t.name)
}

// pin stores where a lane's moves go, and with that the moves themselves.
func (t *Topic) pin(lane *outbox.Lane, m *mover, next func(error)) {
	target, role := lane.Target, lane.Role
	pin := func() {
		t.outbox.Pin(lane, target, m.partitions)
		t.state.Changed()
		t.state.Sync(next)
	}
	switch name, err := names.ParseTopic(target); {
	case lane.IsPinned() || err != nil:
		next(err)
	case name == t.name:
		m.shapeOf, m.partitions = "", 0
		pin()
	case m.shapeOf == target && t.loop.Now().Sub(m.shapedAt) < reshapeEvery:
		pin()
	default:
		loop.Call(t.loop, func(ctx context.Context) (uint32, error) {
			return t.config.Carrier.Partitions(ctx, role, name, lane.Purpose != outbox.Redrive)
		}, func(partitions uint32, err error) {
			if err != nil || t.closing {
				next(err)
				return
			}
			m.shapeOf, m.shapedAt, m.partitions = target, t.loop.Now(), partitions
			pin()
		})
	}
}

func (t *Topic) ship(lane *outbox.Lane, m *mover, done func(error)) {
	memory := t.config.Memory.Moves
	target, _ := names.ParseTopic(lane.Pin.Target) // It was checked as it was pinned.
	s := Shipment{
		From: t.name, CreatedMillis: t.claim.Record().GetCreatedUnixMillis(), Key: lane.Key, Role: lane.Role, Target: target, Partitions: lane.Pin.Partitions,
	}
	finish := func(err error) {
		memory.Release(roundBytes)
		done(err)
	}
	memory.AcquireThen(roundBytes, func() {
		t.loop.Post(func() {
			t.pack(lane, packing{before: m.endOfRound(lane)}, nil, func(p packing, err error) {
				if s.Letters = p.letters; err != nil {
					finish(err)
					return
				}
				loop.Call(t.loop, func(ctx context.Context) (bool, error) { return t.config.Carrier.Carry(ctx, s) }, func(circling bool, err error) {
					if large, is := errors.AsType[*TooLargeError](err); is && !t.closing {
						t.setAside(lane, m, large, finish)
						return
					} else if err == nil && !t.closing {
						t.outbox.Done(lane, p.moves)
						t.config.Metrics.moved.WithLabelValues(lane.Purpose.String()).Add(float64(p.messages))
						if t.noteWork(p.messages, p.bytes); circling {
							m.retry.setBy(t.loop, t.loop.Now().Add(circlingPause), t.tendSoon)
						}
					}
					finish(err)
				})
			})
		})
	})
}

// packing is the first moves of a lane. Those whose entries are lost or given up have no letter.
type packing struct {
	// before is a sequence number that it stops at.
	before                 int64
	letters                []Letter
	moves, messages, bytes int
}

func (t *Topic) pack(lane *outbox.Lane, p packing, read []entry.Entry, done func(packing, error)) {
	if t.closing {
		done(p, ErrClosed)
		return
	}
	for ; p.moves < min(len(lane.Moves), roundMoves) && p.bytes < roundBytes && lane.Moves[p.moves].Sequence < p.before; p.moves++ {
		move := lane.Moves[p.moves]
		if move.Number < t.log.Start() || move.Number >= t.log.End() {
			continue
		} else if entryAmong(read, move.Number) == nil {
			read = t.log.Cached(move.Number)
		}
		if len(read) == 0 {
			t.log.Read(move.Number, lastNearby(lane.Moves[p.moves:]), func(entries []entry.Entry, err error) {
				if err != nil {
					done(p, fmt.Errorf("cannot read entry %v: %w", t.log.IDOf(move.Number), err))
					return
				}
				t.pack(lane, p, entries, done)
			})
			return
		}
		if e := *entryAmong(read, move.Number); !e.Lost && !lane.HasAbandoned(move, e.ChunkOf) {
			if e.InBlock {
				e.Payload, e.InBlock = slices.Clone(e.Payload), false
			}
			opened := t.open(&e)
			p.letters, p.messages = append(p.letters, Letter{move, e, opened}), p.messages+min(move.Members.Count(), int(e.Messages))
			p.bytes += len(e.Payload) + opened.Size() + addedBytes*move.Members.Count()
		}
	}
	done(p, nil)
}

// lastNearby is how far a read goes to take in more of the moves.
func lastNearby(moves []outbox.Move) entry.Number {
	const gap = 64
	last := moves[0].Number
	for _, m := range moves[:min(len(moves), roundMoves)] {
		if m.Number < last || m.Number > last+gap {
			break
		}
		last = m.Number
	}
	return last
}

func (t *Topic) endRound(lane *outbox.Lane, m *mover, err error) {
	if m.running = false; t.closing {
		return
	}
	if err != nil {
		t.failRound(lane, m, err)
	} else {
		m.problem, m.retries = nil, 0
	}
	if t.state.Changed(); len(lane.Moves) == 0 {
		if m.answer(nil); t.queueOf(lane.Subscription) == nil || lane.Purpose == outbox.Redrive {
			m.retry.stop()
			delete(t.queues.movers, lane.Key)
		}
	}
	if err == nil {
		t.noteActivity()
		t.forgetSoon()
	}
	if s := t.subscriptions.named(lane.Subscription); s != nil {
		s.wake()
	}
	t.tendSoon()
}

func (t *Topic) failRound(lane *outbox.Lane, m *mover, err error) {
	if m.problem == nil {
		t.logger.Warn("messages cannot be moved for now", "subscription", lane.Subscription, "purpose", lane.Purpose.String(), "target", lane.Target, "error", err)
	}
	t.config.Metrics.moveFailures.Inc()
	m.problem, m.shapeOf = fmt.Errorf("messages wait to go to %s (%v): %w", lane.Target, lane.Purpose, err), ""
	m.answer(m.problem)
	switch kind := refusal.KindOf(err); {
	case t.cursors.Get(lane.Subscription) == nil && kind != refusal.Unavailable && kind != refusal.QuotaHolds && kind != refusal.QuotaRejects:
		t.logger.Warn("dropping what a deleted subscription could not move", "subscription", lane.Subscription, "entries", len(lane.Moves), "error", err)
		t.outbox.Done(lane, len(lane.Moves))
	case lane.Purpose == outbox.Redrive && slices.Contains([]refusal.Kind{refusal.NotFound, refusal.NoSubscription, refusal.NoNamespace, refusal.NoTenant, refusal.Forbidden}, kind):
		// Their origin has gone, or the grant on it, which goes with a topic. So they are put back.
		t.outbox.Aim(lane, t.name.String(), lane.Role)
		t.outbox.Unpin(lane)
	case lane.Pin.Target != lane.Target || errors.Is(err, ErrReshaped):
		t.outbox.Unpin(lane)
	}
	m.retry.setBy(t.loop, t.loop.Now().Add(retryPause(m.retries)), t.tendSoon)
	m.retries++
}

// ErrReshaped means that a shipment's target has been deleted, or made again with fewer partitions or with some.
var ErrReshaped = refusal.New(refusal.NotFound, "the topic has been deleted")

// MoveStats is what a subscription owes to other topics.
type MoveStats struct {
	Messages int64
	// Stall is why they are not moving, or zero.
	Stall dispatch.Stall
}

func (t *Topic) moveStats(subscription string) (stats MoveStats) {
	if t.queues == nil {
		return stats
	}
	if err := t.queues.tending.readError; err != nil && t.queueOf(subscription) != nil {
		stats.Stall = dispatch.CannotRead(err)
	}
	for _, lane := range t.outbox.Lanes() {
		if lane.Subscription != subscription {
			continue
		}
		for _, move := range lane.Moves {
			stats.Messages += int64(move.Members.Count())
		}
		if problem := t.moverOf(lane.Key).problem; problem != nil {
			stats.Stall = dispatch.MoveFailing.Because("%v", problem)
		}
	}
	return stats
}
