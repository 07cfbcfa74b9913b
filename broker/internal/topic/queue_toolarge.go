package topic

import (
	"fmt"

	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/client/queue"
)

// TooLargeError means that a move cannot be forwarded, and that nothing of its shipment has been sent.
type TooLargeError struct {
	Sequence int64
	// ChunkOf is its envelope's.
	ChunkOf uint64
	Cause   error
}

func (e *TooLargeError) Error() string { return e.Cause.Error() }
func (e *TooLargeError) Unwrap() error { return e.Cause }

// endOfRound is past the lane's first move.
func (m *mover) endOfRound(lane *outbox.Lane) (before int64) {
	if before = lane.Pin.Before; m.stopBefore > lane.Moves[0].Sequence {
		before = min(before, m.stopBefore)
	}
	return before
}

// setAside makes a dead letter of a move that is too large, once those ahead of it have gone. With nowhere to keep it, its lane waits.
func (t *Topic) setAside(lane *outbox.Lane, m *mover, large *TooLargeError, done func(error)) {
	switch q, move := t.queueOf(lane.Subscription), lane.Moves[0]; {
	case move.Sequence != large.Sequence:
		m.stopBefore = large.Sequence
		done(nil)
	case t.cursors.Get(lane.Subscription) == nil:
		t.logger.Warn("dropping a message that is too large for its target, since its subscription is deleted", "subscription", lane.Subscription, "error", large)
		if large.ChunkOf != 0 {
			t.outbox.Abandon(lane, large.ChunkOf)
		}
		t.outbox.Done(lane, 1)
		t.state.Changed()
		t.state.Sync(done)
	case large.ChunkOf != 0:
		// The message's other chunks may fit, and it would be whole in neither topic.
		done(fmt.Errorf("%w; raise that, or forward to another topic", large))
	case q == nil || q.settings.DeadLetter == "":
		done(fmt.Errorf("%w; raise that, or give the subscription a dead-letter topic", large))
	default:
		move.Reason = string(queue.TooLarge)
		q.addDeadLetters(move)
		t.outbox.Done(lane, 1)
		t.config.Metrics.shed.WithLabelValues(move.Reason, fateDeadLettered).Add(float64(move.Members.Count()))
		// Were this forgotten after later moves had arrived, and the limit raised, the target would take it for a repeat.
		t.state.Sync(done)
	}
}
