package pulsar

import (
	"errors"
	"fmt"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// deliveryOverheadBytes leaves room for the command that will deliver a payload. Without it,
// one could be stored and never consumed.
const deliveryOverheadBytes = 1 << 10

func (c *conn) onSend(send *pulsarpb.Send, payloadBytes int) error {
	slot := c.producers.byID[send.GetProducer()]
	if slot == nil {
		return misconductf("a message came from producer %d, which was never opened", send.GetProducer())
	}
	a := slot.attached.Load()
	place, skip := uint64(0), !a.isLive()
	if c.golang {
		start, err := c.reader.Peek(min(payloadBytes, batch.ChecksumBytes))
		if err != nil {
			return err
		}
		mark := fingerprint{sequence: send.GetSequence()}
		copy(mark.checksum[:], start)
		place, skip = slot.resend.noteSend(a, mark)
	}
	if skip {
		// It was sent before the client heard of its eviction, and will be sent again.
		return c.reader.Skip(payloadBytes)
	}
	if a.held.active.Load() {
		a.slowDown(payloadBytes)
	}
	if a.held.dropping.Load() {
		return c.reader.Skip(payloadBytes)
	}
	if payloadBytes-a.addedBytes() > c.server.maxFrameBytes()-deliveryOverheadBytes {
		return c.refuseSend(send, fmt.Errorf("the message has %d bytes; the limit is %d", payloadBytes, c.server.config.MaxMessageBytes))
	}

	cost, writes := int64(commandOverheadBytes+payloadBytes), c.server.config.Memory.Writes
	if err := c.acquire(c.inFlight, cost); err != nil {
		return err
	}
	if lag := c.server.config.Memory.Lag; lag.Full() {
		if err := c.acquire(lag, 0); err != nil {
			return err
		}
	}
	if err := c.acquire(writes, cost); err != nil {
		return err
	}
	draft, err := c.readDraft(payloadBytes)
	if err != nil {
		writes.Release(cost)
		return err
	}
	next := pendingSend{place: place, sequence: send.GetSequence(), highest: send.GetHighestSequence(), cost: cost}
	var envelope entry.Envelope
	if a.from != "" {
		envelope, draft, err = a.inspectReplicated(draft, &next)
	} else if envelope, err = batch.InspectPublished(draft.Payload()); err == nil {
		a.identify(&envelope, int64(send.GetHighestSequence()), draft.Payload())
	}
	if err != nil {
		writes.Release(cost)
		return c.refuseSend(send, err)
	}
	if next.messages = int(envelope.Messages); draft != nil {
		next.refused = a.producer.Vet(&envelope, len(draft.Payload())-a.addedBytes(), func() bool { return batch.IsEncrypted(draft.Payload()) })
	}
	if draft != nil && next.refused == nil {
		envelope.Txn, next.refused = a.transactionOf(send, &envelope)
	}
	switch {
	case draft == nil || next.refused != nil:
	case envelope.Txn != 0 && !a.producer.HasJoined(envelope.Txn):
		next.draft, next.unjoined = draft, new(envelope)
	default:
		next.draft = draft.Describe(&envelope)
	}
	if next.refused != nil || next.unjoined != nil || a.held.active.Load() || a.producer.Pace(next.messages, payloadBytes) > 0 {
		a.hold(next)
		writes.Release(cost)
		c.inFlight.Release(cost)
		return nil
	}
	a.publish(next, false)
	return nil
}

// pendingSend is a message that has been read.
type pendingSend struct {
	place, sequence, highest uint64
	messages                 int
	cost                     int64
	// It has one of these, unless it is a marker.
	draft   entry.Draft
	refused error
	// unjoined is set while the draft waits to be described with it.
	unjoined *entry.Envelope
}

// publish releases the cost from the memory for writes, and from where it waited, once that is over.
func (a *attachment) publish(send pendingSend, wasHeld bool) {
	place, sequence, highest, cost := send.place, send.sequence, send.highest, send.cost
	done := func(id entry.ID, err error) {
		// A failure needs no reply: the producer is evicted, and sends it all again.
		if err == nil {
			a.resend.answered.Store(place)
			a.conn.out.sendReceipt(pulsarwire.Receipt{Producer: a.id, Sequence: sequence, HighestSequence: highest, ID: id})
		}
		memory := a.conn.server.config.Memory
		if memory.Writes.Release(cost); wasHeld {
			memory.Held.Release(a.topic.Tenant, cost)
		} else {
			a.conn.inFlight.Release(cost)
		}
	}
	if send.draft == nil {
		a.producer.Then(func(err error) { done(entry.Earliest, err) })
	} else {
		a.producer.Publish(send.draft, done)
	}
}

func sendError(producer, sequence uint64, cause error) *pulsarpb.Command {
	code := pulsarpb.Code_CODE_NOT_ALLOWED
	if errors.Is(cause, batch.ErrChecksum) {
		code = pulsarpb.Code_CODE_CHECKSUM
	}
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND_ERROR.Enum(), SendError: &pulsarpb.SendError{
		Producer: &producer, Sequence: &sequence, Code: &code, Reason: new(cause.Error()),
	}}
}

// identify fills in what deduplication goes by. Java's client keeps its ids in order, and states a
// batch's highest. The others state only one id of a batch.
func (a *attachment) identify(e *entry.Envelope, statedHighest int64, payload []byte) {
	e.Producer, e.Highest = a.producer.ID(), max(e.Highest, statedHighest)
	if e.Unordered = !a.conn.java && statedHighest == 0; e.Unordered && e.Messages > 1 && a.producer.Deduplicates() {
		a.conn.server.unpacking <- struct{}{}
		least, greatest, known := batch.Sequences(payload)
		if <-a.conn.server.unpacking; known {
			e.Sequence, e.Highest = least, greatest
		}
	}
}

// readDraft reads a payload straight into the buffer that is stored, cached and delivered.
func (c *conn) readDraft(payloadBytes int) (entry.Draft, error) {
	c.health.holding.Store(true)
	defer c.health.holding.Store(false)
	start, err := c.reader.Peek(min(payloadBytes, 2))
	if err != nil {
		return nil, err
	}
	if batch.HasChecksum(start) {
		draft := entry.NewDraft(payloadBytes)
		return draft, c.reader.Payload(draft.Payload())
	}
	draft := entry.NewDraft(batch.ChecksumBytes + payloadBytes)
	if err := c.reader.Payload(draft.Payload()[batch.ChecksumBytes:]); err != nil {
		return nil, err
	}
	batch.AddChecksum(draft.Payload())
	return draft, nil
}

// refuseSend answers after the producer's earlier receipts, and then ends the connection:
// storing its later messages would put them ahead of the one that it sends again.
func (c *conn) refuseSend(send *pulsarpb.Send, cause error) error {
	answered := make(chan struct{})
	c.producers.inTurn(c, send.GetProducer(), func() { close(answered) }, func(s *slot) {
		s.close(true)
		c.out.send(sendError(send.GetProducer(), send.GetSequence(), cause))
	})
	c.pause(func() { <-answered })
	return misconductf("message %d of producer %d is refused: %w", send.GetSequence(), send.GetProducer(), cause)
}
