package topic

import (
	"context"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

// Keeper is the subscription that a topic is given with its first dead letter, if it has none.
const Keeper = "dead-letters"

// Return is dead letters of one entry, which came from one partition.
type Return struct {
	// Entry needs no payload.
	Entry   entry.Entry
	Members entry.Members
	// Whole means that the entry cannot be divided, and goes with all its members.
	Whole  bool
	Origin string
}

// KeptBy finds the subscription that dead letters are taken from, and its backlog. With no name, that is the Keeper or the only one.
// It gives no name for a topic that has none.
func (t *Topic) KeptBy(name string) (found string, backlog Span, err error) {
	err = t.do(func(done func(error)) {
		var all []string
		for each := range t.cursors.All() {
			all = append(all, each)
		}
		switch {
		case name != "" && t.cursors.Get(name) == nil:
			done(t.errNoSubscription(name))
			return
		case name != "" || len(all) == 0:
			found = name
		case slices.Contains(all, Keeper):
			found = Keeper
		case len(all) == 1:
			found = all[0]
		default:
			done(refusal.New(refusal.Invalid, "%v has several subscriptions (%.200s); name the one to take the dead letters from", t.name, strings.Join(all, ", ")))
			return
		}
		if c := t.cursors.Get(found); c != nil {
			backlog = Span{max(c.Mark(), t.log.Start()), min(t.visibleEnd(), c.Sieved())}
		}
		done(nil)
	})
	return found, backlog, err
}

// Redrive takes those of some dead letters that a subscription has not acknowledged, up to a count, and hands them to the outbox.
// They go to the subscription to of their origins, with a role's permission.
func (t *Topic) Redrive(from, to, role string, returns []Return, most int) (taken int, err error) {
	return await(t, func(done func(int, error)) {
		c := t.cursors.Get(from)
		if c == nil {
			done(0, t.errNoSubscription(from))
			return
		}
		done(t.redrive(t.asQueue(from, c), to, role, returns, most), nil)
	})
}

func (t *Topic) redrive(q *activeQueue, to, role string, returns []Return, most int) (taken int) {
	for _, r := range returns {
		var members entry.Members
		if taken >= most {
			break
		} else if r.Whole {
			r.Members = entry.AllMembers(max(r.Entry.Messages, 1))
		}
		for i := range r.Members.Within(q.unclaimed(&r.Entry)).All() {
			// A message's chunks come together, and only its last counts.
			if (taken < most || r.Whole) && q.isMeant(&r.Entry) {
				members.Add(i)
				taken += int(min(r.Entry.Messages, 1))
			}
		}
		if len(members) > 0 {
			key := outbox.Key{Subscription: q.name, Purpose: outbox.Redrive, Origin: r.Origin, OriginSubscription: to}
			t.addMove(key, r.Origin, role, outbox.Move{Number: r.Entry.Number, Members: members})
			q.remove(&r.Entry, members, false)
		}
	}
	return taken
}

// AwaitRedriven returns once all that is on its way from one subscription to another, of the origins that
// are picked, has arrived, or an attempt has failed. From now on that is done with a role's permission.
func (t *Topic) AwaitRedriven(ctx context.Context, from, to, role string, picks func(origin string) bool) error {
	_, err := awaitWithin(ctx, t, func(done func(struct{}, error)) {
		var steps []step
		for _, lane := range t.outbox.Lanes() {
			if lane.Subscription == from && lane.OriginSubscription == to && picks(lane.Origin) {
				t.outbox.Aim(lane, lane.Target, role)
				steps = append(steps, func(next func(error)) {
					switch {
					case t.closing:
						next(ErrClosed)
					case t.outbox.Lane(lane.Key) == nil:
						next(nil)
					default:
						m := t.moverOf(lane.Key)
						m.waiters = append(m.waiters, next)
					}
				})
			}
		}
		inTurn(steps, func(err error) { done(struct{}{}, err) })
	})
	return err
}
