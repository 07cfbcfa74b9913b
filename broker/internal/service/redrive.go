package service

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/varve-io/varve/internal/policy"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/queuewire"
)

// Redrive is what to take out of a topic of dead letters.
type Redrive struct {
	// Those that Subscription of Origin, or of a partition of that, gave up on.
	Origin       names.Topic
	Subscription string
	// From is the subscription that has them, or empty for the usual one.
	From string
	// Before leaves out those that have come since the redrive began, which it may itself have returned.
	Before time.Time
	// Limit is zero for none.
	Limit int64
}

func (r *Redrive) originOf(head batch.Head) (origin string, wanted bool) {
	if _, forwarded := head.Property(queue.PropertyVia); forwarded {
		return "", false // Its properties are whatever its producer wrote.
	} else if subscription, _ := head.Property(queue.PropertyDeadSubscription); string(subscription) != r.Subscription {
		return "", false
	}
	text, _ := head.Property(queue.PropertyDeadTopic)
	return string(text), r.isOrigin(string(text))
}

func (r *Redrive) isOrigin(text string) bool {
	name, err := names.ParseTopic(text)
	parent, _, _ := name.Partition()
	return err == nil && (name == r.Origin || parent == r.Origin)
}

// Redrive does one page for a partition of the dead-letter topic, and returns once those have arrived. The caller has checked that who may have them do so.
func (s *Service) Redrive(ctx context.Context, who Principal, t *Topic, name names.Topic, r Redrive, token string) (page queuewire.Page, err error) {
	from, backlog, err := t.KeptBy(r.From)
	if err != nil || from == "" {
		return page, err
	} else if err := s.Authorize(ctx, who, Request{Action: Consume, Target: policy.Target(name), Subscription: from}); err != nil {
		return page, err
	}
	await := func() error {
		ctx, cancel := context.WithTimeoutCause(ctx, returnWithin, errors.New("they are slow to arrive"))
		defer cancel()
		if err := t.AwaitRedriven(ctx, from, r.Subscription, who.Role, r.isOrigin); err != nil {
			return refusal.New(refusal.Unsure, "dead letters have been taken from %v, and the broker will keep trying to return them: %v", name, err)
		}
		return nil
	}
	at, err := parsePlace(token, func() (topic.Span, error) {
		span, err := t.SpanOf(time.Time{}, r.Before)
		return topic.Span{First: backlog.First, End: max(min(span.End, backlog.End), backlog.First)}, err
	})
	if err := cmp.Or(err, await()); err != nil {
		return page, err
	}
	var returns []topic.Return
	began := at
	if err := s.scanPage(ctx, t, &at, func(e *entry.Entry) bool {
		returns = r.appendReturns(returns, e)
		return len(returns) < maxReturnMoves
	}); err != nil {
		return page, err
	}
	taken, err := t.Redrive(from, r.Subscription, who.Role, returns, int(cmp.Or(r.Limit, math.MaxInt32)))
	if page.Returned = int64(taken); err != nil {
		return page, err
	} else if err := await(); err != nil {
		return page, err
	} else if r.Limit > 0 && page.Returned >= r.Limit {
		at = began // Some that were found may be left.
	}
	return page, describePage(t, at, &page)
}

func (r *Redrive) appendReturns(returns []topic.Return, e *entry.Entry) []topic.Return {
	if !e.Moved {
		return returns // A producer can write any properties.
	}
	opened := batch.Open(e.Payload)
	for i := range opened.Len() {
		origin, wanted := r.originOf(opened.Head(i))
		if !wanted {
			continue
		} else if last := len(returns) - 1; last < 0 || returns[last].Entry.Number != e.Number || returns[last].Origin != origin {
			returns = append(returns, topic.Return{Entry: entry.Entry{Number: e.Number, Envelope: e.Envelope}, Origin: origin, Whole: !opened.IsDivisible()})
		}
		returns[len(returns)-1].Members.Add(i)
	}
	return returns
}
