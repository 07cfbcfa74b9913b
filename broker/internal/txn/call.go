package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// attemptWithin is how long an owner that has fallen silent is waited for, before the topic is looked up again.
	attemptWithin = 5 * time.Second
	longestPause  = 200 * time.Millisecond
	// maxHops keeps brokers that disagree from passing a call round for ever.
	maxHops      = 2
	maxCallBytes = 256 << 20
)

type operation string

// Every operation may be repeated. A Begin that is leaves an empty transaction to time out.
const (
	opBegin    operation = "begin"
	opExpect   operation = "expect"
	opJoin     operation = "join"
	opEnd      operation = "end"
	opAsk      operation = "ask"
	opDescribe operation = "describe"
	opList     operation = "list"
	// opResolve is for a participant, and the others for a coordinator.
	opResolve operation = "resolve"
)

type caller struct {
	Role string `json:",omitempty"`
	Any  bool   `json:",omitempty"`
}

// request is a call on the owner of a topic.
type request struct {
	Op           operation
	Topic        names.Topic
	Caller       caller
	Txns         []entry.TxnID    `json:",omitempty"`
	Timeout      time.Duration    `json:",omitempty"`
	Participants []Participant    `json:",omitempty"`
	Outcome      topic.Outcome    `json:",omitempty"`
	Ended        []topic.Standing `json:",omitempty"`
	Durable      bool             `json:",omitempty"`
	Hops         int              `json:",omitempty"`
}

type response struct {
	Infos   []Info         `json:",omitempty"`
	Refusal *refusal.Error `json:",omitempty"`
}

func (r *Router) call(ctx context.Context, q request, within time.Duration) ([]Info, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	for retry := 0; ; retry++ {
		infos, err := r.attempt(ctx, q)
		if err == nil || refusal.KindOf(err) != refusal.Unavailable {
			return infos, err
		}
		if metastore.Sleep(ctx, min(loop.Backoff(retry), longestPause)); ctx.Err() != nil {
			return nil, fmt.Errorf("%v does not answer: %w", q.Topic, err)
		}
	}
}

func (r *Router) attempt(ctx context.Context, q request) ([]Info, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptWithin)
	defer cancel()
	if !r.config.Topics.Has(q.Topic) {
		switch owner, err := r.config.Locator.Owner(ctx, q.Topic); {
		case err != nil:
			return nil, err
		case !owner.Self && q.Hops >= maxHops:
			return nil, ownership.ErrNotOwner
		case !owner.Self:
			q.Hops++
			return r.post(ctx, owner.HTTP, q)
		}
	}
	infos, err := r.serve(ctx, q)
	if err == nil && q.Op == opEnd {
		r.tell(ctx, infos[0])
	}
	for i := 0; i < len(infos) && q.Op != opDescribe && q.Op != opList; i++ {
		infos[i].Participants = nil
	}
	return infos, err
}

func (r *Router) serve(ctx context.Context, q request) (infos []Info, err error) {
	if q.Op == opBegin && !r.config.Topics.Has(q.Topic) {
		if _, _, err := metastore.Ensure(ctx, r.config.KV, metastore.TopicKey(q.Topic), &metapb.Topic{CreatedUnixMillis: time.Now().UnixMilli()}); err != nil {
			return nil, err
		}
	}
	loaded, err := r.config.Topics.Get(ctx, q.Topic, r.config.Locator)
	switch absent := errors.Is(err, metastore.ErrNoTopic) || errors.Is(err, topic.ErrDeleted); {
	case absent && q.Op != opBegin:
		// Such a topic has nothing of any transaction, and such a coordinator has begun none.
		for _, id := range q.Txns {
			infos = append(infos, Info{Standing: topic.Standing{Txn: id, Outcome: topic.Forgotten}})
		}
		return infos, nil
	case err != nil:
		return nil, err
	case q.Op == opResolve:
		return nil, loaded.Resolve(ctx, q.Ended, q.Durable)
	}
	return topic.Visit(ctx, loaded, func(g topic.Guest, done func([]Info, error)) {
		if c, isOne := g.(*coordinator); isOne {
			c.serve(q, done)
		} else {
			done(nil, refusal.New(refusal.Invalid, "%v is no coordinator", q.Topic))
		}
	})
}

func (c *coordinator) serve(q request, done func([]Info, error)) {
	var (
		infos   []Info
		failure error
	)
	answer := func(info Info, err error) {
		if infos, failure = append(infos, info), errors.Join(failure, err); len(infos) < len(q.Txns) {
			return
		} else if failure != nil {
			infos = nil
		}
		done(infos, failure)
	}
	switch {
	case q.Op == opList:
		done(c.list(), nil)
	case q.Op == opBegin:
		c.begin(q.Caller.Role, q.Timeout, answer)
	case len(q.Txns) == 0:
		done(nil, refusal.New(refusal.Invalid, "the call names no transaction"))
	case q.Op == opAsk || q.Op == opDescribe:
		for _, id := range q.Txns {
			c.describe(id, answer)
		}
	case q.Op == opEnd:
		c.end(q.Txns[0], q.Caller, q.Outcome, answer)
	case q.Op == opJoin || q.Op == opExpect:
		c.join(q.Txns[0], q.Caller, q.Participants, q.Op == opExpect, answer)
	default:
		done(nil, refusal.New(refusal.Unsupported, "this broker does not know the call %q", q.Op))
	}
}
