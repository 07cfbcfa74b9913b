package pulsar

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// deliveryOverheadBytes leaves room for the command that will deliver a payload. Without it,
// one could be stored and never consumed.
const deliveryOverheadBytes = 1 << 10

var accessModes = map[pulsarpb.OpenProducer_Access]service.Access{
	pulsarpb.OpenProducer_SHARED:                 service.SharedAccess,
	pulsarpb.OpenProducer_EXCLUSIVE:              service.ExclusiveAccess,
	pulsarpb.OpenProducer_WAIT_FOR_EXCLUSIVE:     service.AwaitedAccess,
	pulsarpb.OpenProducer_EXCLUSIVE_WITH_FENCING: service.SeizedAccess,
}

func (c *conn) onOpenProducer(open *pulsarpb.OpenProducer, release func()) {
	c.producers.inTurn(c, open.GetProducer(), release, func(s *slot) {
		if err := untilAttached(func() error { return c.openProducer(s, open) }); err != nil {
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
	access, known := accessModes[open.GetAccess()]
	if !known {
		return unsupported(fmt.Sprint("access mode ", open.GetAccess()))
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
		a.producer, err = c.server.config.Service.OpenProducer(c.ctx, c.who, topic, open.GetInitialSubscription(), service.OpenProducer{
			Name: open.GetName(), Access: access, Epoch: open.TopicEpoch, About: c.about(open.GetMetadata()), Client: a,
		})
		if err != nil {
			return err
		}
		s.attached.Store(a)
	}
	return a.confirm(func() *pulsarpb.Command {
		a.opening, a.admission = open, cmp.Or(a.admission, a.producer.Admission())
		return a.opened()
	})
}

// opened needs the lock.
func (a *attachment) opened() *pulsarpb.Command {
	// Older Java clients read the schema version without checking that it is there.
	reply := &pulsarpb.ProducerOpened{Request: a.opening.Request, Name: new(a.producer.Name()), SchemaVersion: []byte{}, Ready: new(a.admission != nil)}
	if a.admission != nil {
		reply.LastSequence, reply.TopicEpoch = &a.admission.LastSequence, a.admission.Epoch
	}
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PRODUCER_OPENED.Enum(), ProducerOpened: reply}
}

// Admitted implements the producer's client.
func (a *attachment) Admitted(admission service.Admission, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		if a.ended = true; a.live.Swap(false) {
			a.conn.answer(a.opening.GetRequest(), err)
		}
	} else if a.admission = &admission; a.live.Load() {
		a.conn.out.send(a.opened())
	}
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
	if payloadBytes > c.server.maxFrameBytes()-deliveryOverheadBytes {
		return c.refuseSend(send, fmt.Errorf("the message has %d bytes; the limit is %d", payloadBytes, c.server.config.MaxMessageBytes))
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
	envelope, err := batch.Inspect(draft.Payload())
	if err != nil {
		writes.Release(cost)
		return c.refuseSend(send, err)
	}
	a.identify(&envelope, int64(send.GetHighestSequence()), draft.Payload())
	draft = draft.Describe(&envelope)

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

// identify fills in what deduplication goes by. Java's client keeps its ids in order, and states a
// batch's highest. The others state only one id of a batch.
func (a *attachment) identify(e *entry.Envelope, statedHighest int64, payload []byte) {
	e.Producer, e.Highest = a.producer.ID(), max(e.Highest, statedHighest)
	if e.Unordered = !a.conn.java && statedHighest == 0; e.Unordered && e.Messages > 1 && a.producer.Deduplicates() {
		if least, greatest, known := batch.Sequences(payload); known {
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
