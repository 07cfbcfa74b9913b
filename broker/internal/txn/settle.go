package txn

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
)

const (
	// settleAfter gathers the outcomes that a topic is to store, and lets it save them with its acknowledgements first.
	settleAfter = 200 * time.Millisecond
	maxSettling = 64
)

// settling aborts what has timed out, and sees to it that every topic stores every outcome.
type settling struct {
	timer loop.Timer
	at    time.Time
	// calls is the topics that are being told.
	calls map[names.Topic]bool
	// last is the latest of those. The next sweep goes on after it, which gives each its turn.
	last names.Topic
}

func (c *coordinator) sweepAt(at time.Time) {
	s := &c.settling
	if c.stopped || s.timer != nil && !at.Before(s.at) {
		return
	} else if s.timer != nil {
		s.timer.Stop()
	}
	s.at, s.timer = at, c.host.Loop.After(at.Sub(c.host.Loop.Now()), c.sweep)
}

func (c *coordinator) sweep() {
	s, soon := &c.settling, c.host.Loop.Now().Add(settleAfter)
	s.timer = nil
	owed := map[names.Topic][]topic.Standing{}
	for _, id := range slices.Sorted(maps.Keys(c.unfinished)) {
		t := c.unfinished[id]
		switch c.expire(t); {
		case t.Outcome == topic.Undecided && t.Deadline.After(soon):
			c.sweepAt(t.Deadline)
		case t.Outcome == topic.Undecided || t.saving > 0:
			c.sweepAt(soon)
		case len(t.topics) == 0:
			c.finish(t)
		default:
			for name := range t.topics {
				owed[name] = append(owed[name], t.Standing)
			}
		}
	}
	topics := slices.SortedFunc(maps.Keys(owed), compareNames)
	from, _ := slices.BinarySearchFunc(topics, s.last, compareNames)
	for _, name := range slices.Concat(topics[from:], topics[:from]) {
		if !s.calls[name] && len(s.calls) < maxSettling {
			c.settle(name, owed[name])
		}
	}
}

func compareNames(a, b names.Topic) int {
	return cmp.Or(cmp.Compare(a.Local, b.Local), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Tenant, b.Tenant))
}

func (c *coordinator) settle(name names.Topic, ended []topic.Standing) {
	s := &c.settling
	s.calls[name], s.last = true, name
	loop.Call(c.host.Loop, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, c.router.resolve(ctx, name, ended, true, callWithin)
	}, func(_ struct{}, err error) {
		if delete(s.calls, name); c.stopped {
			return
		}
		if c.sweepAt(c.host.Loop.Now().Add(settleAfter)); err != nil {
			c.router.config.Logger.Warn("cannot tell a topic that transactions have ended, and will try again", "topic", name.String(), "error", err)
			return
		}
		for _, standing := range ended {
			t := c.unfinished[standing.Txn]
			if delete(t.topics, name); len(t.topics) == 0 {
				c.finish(t)
			}
		}
	})
}

// finish need not be durable: the next load would only tell the topics again.
func (c *coordinator) finish(t *transaction) {
	c.untrack(t)
	c.finished.add(t.Standing)
	c.unsaved.finished.add(t.Standing)
	c.router.metrics.unfinished.Dec()
	c.host.Changed()
}
