package pulsar

import (
	"errors"
	"fmt"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// maxPayloadBytes leaves room for the command that will deliver the payload. Clients
// hang up on a frame over the limit, so a larger one could be stored and never consumed.
const maxPayloadBytes = pulsarwire.MaxFrameBytes - 1<<10

func (c *conn) onOpenProducer(open *pulsarpb.OpenProducer, release func()) {
	c.producers.inTurn(c, open.GetProducer(), release, func(s *slot) {
		if err := c.openProducer(s, open); err != nil {
			c.refuseAttachment(open.GetRequest(), err)
		}
	})
}

func (c *conn) refuseAttachment(request uint64, err error) {
	if refusal.KindOf(err) == refusal.Unavailable && c.ctx.Err() == nil && !service.IsPassing(err) {
		c.logger.Warn("cannot attach a client", "error", err)
	}
	c.answer(request, err)
}

func (c *conn) openProducer(s *slot, open *pulsarpb.OpenProducer) error {
	topic, err := service.ParseTopic(open.GetTopic())
	if err != nil {
		return err
	}
	if open.GetAccess() != pulsarpb.OpenProducer_SHARED {
		return unsupported("exclusive producers")
	}
	if err := checkSchema(open.Schema); err != nil {
		return err
	}
	a := s.attached.Load()
	if a.isLive() && a.topic != topic {
		return refusal.New(refusal.Invalid, "producer id %d is in use for %v", a.id, a.topic)
	}
	// A repeat of the same request just succeeds again.
	if !a.isLive() || open.GetEpoch() > a.epoch {
		s.close(false)
		a = c.newAttachment(open.GetProducer(), topic, func(next *string) *pulsarpb.Command {
			return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_PRODUCER.Enum(), CloseProducer: &pulsarpb.CloseProducer{
				Producer: open.Producer, Request: new(noRequest), NextUrl: next,
			}}
		})
		a.epoch = open.GetEpoch()
		a.producer, err = c.server.config.Service.OpenProducer(c.ctx, c.who, topic, service.OpenProducer{
			Name: open.GetName(), InitialSubscription: open.GetInitialSubscription(), Client: a,
		})
		if err != nil {
			return err
		}
		s.attached.Store(a)
	}
	return a.confirm(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PRODUCER_OPENED.Enum(), ProducerOpened: &pulsarpb.ProducerOpened{
		// Older Java clients read the schema version without checking that it is there.
		Request: open.Request, Name: new(a.producer.Name()), LastSequence: new(int64(-1)), SchemaVersion: []byte{},
	}})
}

func (c *conn) onCloseProducer(request *pulsarpb.CloseProducer, release func()) {
	c.producers.inTurn(c, request.GetProducer(), release, func(s *slot) {
		s.close(true)
		c.answer(request.GetRequest(), nil)
	})
}

func (c *conn) onSend(send *pulsarpb.Send, payloadBytes int) error {
	a := c.producers.current(send.GetProducer())
	if !a.isLive() {
		if c.producers.byID[send.GetProducer()] == nil {
			return misconductf("a message came from producer %d, which was never opened", send.GetProducer())
		}
		// It was sent before the client heard of its eviction, and will be sent again.
		return c.reader.Skip(payloadBytes)
	}
	if payloadBytes > maxPayloadBytes {
		return c.refuseSend(send, fmt.Errorf("the message has %d bytes; the limit is %d", payloadBytes, pulsarwire.MaxMessageBytes))
	}
	if send.TxnHigh != nil || send.TxnLow != nil {
		return c.refuseSend(send, unsupported("transactions"))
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
	summary, err := batch.Inspect(draft.Payload())
	if err != nil {
		writes.Release(cost)
		return c.refuseSend(send, err)
	}
	if summary.Delayed && !a.warnedOfDelay {
		// Refusing would not reach the application: clients answer a refused send by hanging or resending.
		a.warnedOfDelay = true
		c.logger.Warn("delayed delivery is not supported, so this producer's messages are delivered at once",
			"topic", a.topic.String(), "producer", a.producer.Name())
	}
	draft = draft.Describe(entry.Envelope{Format: entry.FormatPulsar, Messages: summary.Messages, Batch: summary.Batch, ChunkOf: summary.ChunkOf})

	sequence, highest := send.GetSequence(), send.GetHighestSequence()
	a.producer.Publish(draft, func(id entry.ID, err error) {
		// A failure needs no reply: the producer is evicted, and sends it all again.
		if err == nil {
			c.out.sendReceipt(pulsarwire.Receipt{Producer: a.id, Sequence: sequence, HighestSequence: highest, ID: id})
		}
		writes.Release(cost)
		c.inFlight.Release(cost)
	})
	return nil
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
	code := pulsarpb.Code_CODE_NOT_ALLOWED
	if errors.Is(cause, batch.ErrChecksum) {
		code = pulsarpb.Code_CODE_CHECKSUM
	}
	answered := make(chan struct{})
	c.producers.inTurn(c, send.GetProducer(), func() { close(answered) }, func(s *slot) {
		s.close(true)
		c.out.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND_ERROR.Enum(), SendError: &pulsarpb.SendError{
			Producer: send.Producer, Sequence: send.Sequence, Code: &code, Reason: new(cause.Error()),
		}})
	})
	c.pause(func() { <-answered })
	return misconductf("message %d of producer %d is refused: %w", send.GetSequence(), send.GetProducer(), cause)
}
