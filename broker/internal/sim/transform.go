package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// transformation is a client that copies each message of the input to the output exactly once. Each
// transaction acknowledges some, sends their copies, and leaves a note on the input.
type transformation struct {
	*site
	source    *attachment
	producers map[names.Topic]*attachment
	sequence  int64
}

func (s *site) transform(ctx context.Context) {
	t := &transformation{site: s, producers: map[names.Topic]*attachment{}}
	for ; ctx.Err() == nil; s.pause(ctx, s.upTo(thinkTime)) {
		if !t.source.isUsable() || s.isTimeToMove(t.source, false) {
			t.source.close()
			if t.source = s.subscribe(ctx, input, transformer, dispatch.Shared); t.source == nil {
				continue
			}
		}
		if taken := t.source.inbox; len(taken) > 0 {
			t.source.inbox = nil
			// Connecting again brings back what it took.
			t.source.broken = !t.copy(ctx, taken) || t.source.broken
		}
	}
	t.source.close()
	t.producers[input].close()
	t.producers[output].close()
}

// copy reports whether it is known to have committed.
func (t *transformation) copy(ctx context.Context, taken []entry.Entry) bool {
	n, timeout := t.nodes[t.random.IntN(len(t.nodes))], 5*time.Second
	if t.faulty {
		timeout = time.Millisecond + t.upTo(3*time.Second)
	}
	info, err := n.router.Begin(within(ctx, n), uint64(t.random.IntN(2)), "", timeout)
	if t.pause(ctx, 0); err != nil || n.isKilled() {
		return false
	}
	work, sends := t.receipts.begun(info.Txn), map[names.Topic][]*message{}
	add := func(to names.Topic, copyOf *message) {
		t.sequence++
		sends[to] = append(sends[to], t.receipts.add(&message{
			topic: to, producer: transformer, payload: fmt.Sprint(transformer, " ", t.sequence), copyOf: copyOf, transaction: work,
			envelope: entry.Envelope{Sequence: t.sequence, Idempotent: true, Txn: info.Txn},
		}))
	}
	for _, e := range taken {
		if original := t.receipts.byPayload[string(e.Payload)]; original != nil && original.transaction == nil {
			add(output, original)
		}
	}
	if len(sends) > 0 {
		add(input, nil)
	}
	whole := t.send(ctx, output, sends[output]) && t.source.ack(ctx, taken, topic.Acks{Txn: info.Txn}) && t.send(ctx, input, sends[input])
	if t.faulty && t.chance(0.1) {
		t.tracef("transaction %v is left to time out", info.Txn)
		return false
	}
	work.commitAsked = whole && (!t.faulty || t.chance(0.8))
	if t.end(ctx, work); work.outcome == topic.Committed {
		t.receipts.acked(transformer, taken)
	}
	return work.outcome == topic.Committed
}

func (t *transformation) send(ctx context.Context, to names.Topic, messages []*message) bool {
	for tries := 0; len(messages) > 0 && tries < 3 && ctx.Err() == nil; tries++ {
		a := t.producers[to]
		if !a.isUsable() {
			a.close()
			a = t.openProducer(ctx, to, transformer, topic.Rising)
		}
		if t.producers[to] = a; a == nil {
			continue
		}
		outcome, err := a.producer.Join(within(ctx, a.load.node), messages[0].envelope.Txn)
		if t.pause(ctx, 0); err != nil {
			a.broken = true
		} else if outcome != topic.Undecided {
			return false
		} else if a.send(ctx, messages) {
			return true
		}
	}
	return len(messages) == 0
}

// end asks until it knows the outcome.
func (t *transformation) end(ctx context.Context, work *transaction) {
	for ctx.Err() == nil {
		n := t.nodes[t.random.IntN(len(t.nodes))]
		err := n.router.End(within(ctx, n), work.id, "", false, work.commitAsked)
		t.pause(ctx, time.Millisecond)
		switch kind := refusal.KindOf(err); {
		case n.isKilled():
			continue
		case err == nil && work.commitAsked:
			work.outcome = topic.Committed
		case err == nil, kind == refusal.TransactionOver && work.commitAsked, kind == refusal.NoTransaction:
			work.outcome = topic.Aborted
		case kind == refusal.TransactionOver:
			t.failf("transaction %v was never asked to commit: %v", work.id, err)
		default:
			continue
		}
		t.receipts.ended(work)
		return
	}
}
