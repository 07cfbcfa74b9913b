package topic

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// A link has this much unconfirmed at first, and more as that is confirmed. It keeps none of it in memory.
// The most fills 100 ms at 640 MB/s; the least is what a cluster that takes nothing is sent again.
const (
	leastWindowBytes = 1 << 20
	mostWindowBytes  = 64 << 20
	// sentOverheadBytes bounds the count of small entries too.
	sentOverheadBytes = 512

	allMayBeSent entry.Number = math.MaxInt64
)

// link sends what was published here to one other cluster. To the topic it is an Exclusive subscription, so
// it reads what a consumer would, from either tier. Entries from elsewhere are acknowledged as they come.
type link struct {
	topic    *Topic
	cluster  string
	cursor   *cursor.Cursor
	dispatch *dispatch.Subscription
	// No entry from unsent on has ever left, so the other cluster cannot rightly know its position.
	// That is saved once an attempt has failed.
	unsent         entry.Number
	clearingUnsent bool

	// attempt is nil between attempts to attach, and whatever an earlier one still reports is ignored.
	attempt *attempt
	retry   alarm
	retries int
	// problem is why it last failed. It is cleared by progress.
	problem error

	// telling is the subscriptions whose acknowledgements are on their way, and refused those that the other cluster would not take.
	telling   map[string]bool
	refused   map[string]error
	takesNone bool
	out       meter
}

type attempt struct {
	// wire is nil until it has attached, and consumer until it sends.
	wire     Wire
	consumer *dispatch.Consumer
	// named is the subscriptions that it has spoken of. It does of each, since the other cluster may have lost its copy.
	named        map[string]bool
	noRoomToTell bool
	// broken is set if the wire was before the link had it.
	broken error
	since  time.Time

	sent                     []sentEntry
	windowBytes, unconfirmed int64
}

type sentEntry struct {
	n               entry.Number
	messages, bytes int
}

func (l *link) isAttached() bool { return l.attempt != nil && l.attempt.wire != nil }

func (l *link) hasBacklog() bool { return l.cursor.Mark() < l.topic.log.End() }

func (l *link) hasWork() bool { return l.hasBacklog() || l.hasUntold() }

// wake takes the entries that have just been confirmed, if any.
func (l *link) wake(fresh []entry.Entry) {
	if l.isAttached() {
		l.dispatch.Wake(fresh)
	} else if l.hasBacklog() {
		l.open()
	}
}

func (l *link) open() {
	t := l.topic
	if l.attempt != nil || l.retry.timer != nil || t.closing {
		return
	}
	a := &attempt{windowBytes: leastWindowBytes, named: map[string]bool{}}
	l.attempt = a
	current := func(then func()) {
		t.loop.Post(func() {
			if l.attempt == a {
				then()
			}
		})
	}
	events := WireEvents{
		Confirmed: func() { current(l.onConfirmed) },
		Resume:    func() { current(l.resume) },
		Broken: func(err error) {
			current(func() {
				if a.broken = err; a.wire != nil {
					l.fail(err)
				}
			})
		},
	}
	loop.Call(t.loop, func(ctx context.Context) (Wire, error) { return t.config.Remotes.Open(ctx, l.cluster, t.name, events) }, func(wire Wire, err error) {
		switch a.wire = wire; {
		case l.attempt != a:
			if err == nil {
				wire.Close()
			}
		case err != nil:
			l.fail(err)
		case a.broken != nil:
			l.fail(a.broken)
		default:
			l.onAttached()
		}
	})
}

func (l *link) onAttached() {
	a, t := l.attempt, l.topic
	reached, unsent := a.wire.Reached(), t.origins.Own(l.sentAtMost())
	if reached.Cluster != 0 && reached.Compare(unsent) >= 0 {
		// It would confirm them, and store none.
		l.unsent = l.cursor.Mark()
		l.fail(fmt.Errorf("cluster %s has had messages that this topic never sent from a cluster named %s, so it would take these for repeats; "+
			"if no other cluster has that name now, run `varve geo forget` there", l.cluster, t.config.Cluster))
		return
	}
	if l.unsent = allMayBeSent; reached.Cluster != 0 && reached.Era == unsent.Era {
		l.cursor.AckBefore(t.origins.Reaching(reached.Sequence+1, t.log.End()))
	}
	if a.since, l.takesNone = t.loop.Now(), !a.wire.TakesAcks(); !l.hasWork() {
		l.noteProgress()
	}
	// A subscription gets there before its entries, or retention there might not wait for it.
	l.tell()
	start := func(err error) {
		switch {
		case err != nil || l.attempt != a:
		case a.wire.OverQuota() != nil:
			l.leaveIfOverQuota()
		default:
			a.consumer, _ = l.dispatch.Attach(dispatch.Attach{Sink: l}) // It is the only one.
			l.resume()
		}
	}
	// The next load must not take what is sent now for another's.
	if l.cursor.Details().Unsent {
		l.cursor.Edit(func(d *cursor.Details) { d.Unsent = false })
		l.clearingUnsent = true
	}
	if !l.clearingUnsent {
		start(nil)
		return
	}
	t.state.Sync(func(err error) {
		l.clearingUnsent = err != nil
		start(err)
	})
}

func (l *link) sentAtMost() entry.Number {
	return max(min(l.unsent, l.topic.log.End()), l.topic.origins.Base())
}

func (l *link) leaveIfOverQuota() {
	if err := l.attempt.wire.OverQuota(); err != nil && len(l.telling) == 0 {
		l.fail(err)
	}
}

func (l *link) resume() {
	if l.isAttached() && l.attempt.noRoomToTell {
		l.attempt.noRoomToTell = false
		l.tell()
	}
	if l.isAttached() && l.attempt.consumer != nil {
		l.dispatch.Flow(l.attempt.consumer, math.MaxUint32)
		if l.dispatch.Wake(nil); !l.topic.forgetting && l.topic.log.CachesBefore(l.dispatch.Wanted()) {
			l.topic.forgetSoon()
		}
	}
}

// Ready implements dispatch.Sink.
func (l *link) Ready() bool {
	a := l.attempt
	return a.broken == nil && a.unconfirmed < a.windowBytes && a.wire.Ready()
}

// Deliver implements dispatch.Sink.
func (l *link) Deliver(d dispatch.Delivery) {
	a, t := l.attempt, l.topic
	switch sent, err := a.wire.Send(d.Entry, t.origins.Own(d.Number)); {
	case err != nil:
		a.broken = fmt.Errorf("cannot send entry %v: %w", d.ID, err)
		t.loop.Post(func() {
			if l.attempt == a {
				l.fail(a.broken)
			}
		})
	case !sent:
		l.cursor.Ack(d.Number)
	default:
		a.sent = append(a.sent, sentEntry{d.Number, int(d.Messages), len(d.Payload)})
		a.unconfirmed += int64(len(d.Payload) + sentOverheadBytes)
	}
}

// RefundsSkipped implements dispatch.Sink.
func (*link) RefundsSkipped() bool { return false }

// SetActive implements dispatch.Sink.
func (*link) SetActive(bool) {}

func (l *link) onConfirmed() {
	a := l.attempt
	e := a.sent[0]
	cost := int64(e.bytes + sentOverheadBytes)
	a.sent, a.unconfirmed, a.windowBytes = a.sent[1:], a.unconfirmed-cost, min(a.windowBytes+cost, mostWindowBytes)
	l.cursor.Ack(e.n)
	l.out.add(e.messages, e.bytes)
	l.topic.noteWork(e.messages, e.bytes)
	l.topic.config.Metrics.observeReplicated("out", l.cluster, e.messages, e.bytes)
	l.noteProgress()
	l.resume()
}

func (l *link) noteProgress() {
	if l.problem != nil {
		l.topic.logger.Debug("replication goes on", "cluster", l.cluster)
	}
	l.problem, l.retries = nil, 0
}

// fail starts again from the first entry that is not confirmed. The other cluster knows those that it has.
func (l *link) fail(err error) {
	t := l.topic
	if l.problem == nil {
		t.logger.Debug("replication is held up", "cluster", l.cluster, "error", err)
	}
	l.detach()
	if l.problem = err; l.unsent != allMayBeSent && !l.cursor.Details().Unsent {
		l.cursor.Edit(func(d *cursor.Details) { d.Unsent, d.Start = true, l.unsent })
	}
	t.config.Metrics.linkFailures.WithLabelValues(t.config.Metrics.remoteClusters.admit(l.cluster)).Inc()
	l.retry.setBy(t.loop, t.loop.Now().Add(retryPause(l.retries)), func() {
		if l.hasWork() {
			l.open()
		}
	})
	l.retries++
}

func (l *link) detach() {
	a := l.attempt
	l.attempt = nil
	l.retry.stop()
	clear(l.telling)
	if a != nil && a.wire != nil {
		a.wire.Close()
	}
	if a != nil && a.consumer != nil {
		l.dispatch.Detach(a.consumer)
		l.topic.forgetSoon()
	}
}
