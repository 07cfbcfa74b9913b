package pulsar

import (
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

func (c *conn) onSubscribe(request *pulsarpb.Subscribe, release func()) {
	c.consumers.inTurn(c, request.GetConsumer(), release, func(s *slot) {
		if err := untilAttached(func() error { return c.subscribe(s, request) }); err != nil {
			c.refuseAttachment(request.GetRequest(), err)
		}
	})
}

func (c *conn) subscribe(s *slot, request *pulsarpb.Subscribe) error {
	topic, err := service.ParseTopic(request.GetTopic())
	if err != nil {
		return err
	}
	wanted, err := subscriptionOf(request)
	if err != nil {
		return err
	}
	a := s.attached.Load()
	if a.isLive() && (a.topic != topic || a.subscription != wanted.Subscription) {
		return refusal.New(refusal.Invalid, "consumer id %d is in use for subscription %q of %v", a.id, a.subscription, a.topic)
	}
	// A repeat starts afresh: the client has dropped what it had queued, and its permits.
	s.close(false)
	id := request.GetConsumer()
	a = c.newAttachment(id, topic, func(next, nextTLS *string) *pulsarpb.Command {
		return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_CONSUMER.Enum(), CloseConsumer: &pulsarpb.CloseConsumer{
			Consumer: new(id), Request: new(noRequest), NextUrl: next, NextTlsUrl: nextTLS,
		}}
	})
	a.subscription, wanted.Client, wanted.Sink = wanted.Subscription, a, a
	wanted.About = c.about(request.GetMetadata())
	if a.consumer, err = c.server.config.Service.Subscribe(c.ctx, c.who, topic, request.GetCreateTopic(), typedSchema(request.Schema), wanted); err != nil {
		return err
	}
	s.attached.Store(a)
	return a.confirm(func() *pulsarpb.Command { return success(request.GetRequest()) })
}

var subscriptionTypes = map[pulsarpb.Subscribe_Type]service.SubscriptionType{
	pulsarpb.Subscribe_EXCLUSIVE:  service.Exclusive,
	pulsarpb.Subscribe_SHARED:     service.Shared,
	pulsarpb.Subscribe_FAILOVER:   service.Failover,
	pulsarpb.Subscribe_KEY_SHARED: service.KeyShared,
}

func subscriptionOf(request *pulsarpb.Subscribe) (service.Subscribe, error) {
	wanted := service.Subscribe{
		Subscription: request.GetSubscription(), Durable: request.GetDurable(), Replicated: request.GetReplicated(),
		Properties: propertiesOf(request.GetProperties()),
	}
	kind, known := subscriptionTypes[request.GetType()]
	if !known {
		return wanted, unsupported(fmt.Sprint("subscription type ", request.GetType()))
	}
	wanted.Type, wanted.Name, wanted.Priority, wanted.Epoch = kind, request.GetName(), request.GetPriority(), request.Epoch
	wanted.Compacted = request.GetCompacted()
	// Some clients send their default policy for keys whatever the type.
	if keys := request.GetKeys(); kind == service.KeyShared || kind == service.Exclusive && len(keys.GetRanges()) > 0 {
		wanted.Keys.Sticky, wanted.Keys.OutOfOrder = keys.GetMode() == pulsarpb.KeySharing_STICKY, keys.GetOutOfOrder()
		for _, r := range keys.GetRanges() {
			wanted.Keys.Ranges = append(wanted.Keys.Ranges, service.KeyRange{First: r.GetFirst(), Last: r.GetLast()})
		}
	}
	switch {
	case request.GetRollbackSeconds() > 0:
		wanted.Start.Time = time.Now().Add(-time.Duration(min(request.GetRollbackSeconds(), math.MaxUint32)) * time.Second)
	case request.StartId != nil && !wanted.Durable:
		id, _ := pulsarwire.ParseID(request.StartId)
		wanted.Start.ID = &id
	case request.GetStart() == pulsarpb.Subscribe_EARLIEST:
		wanted.Start.ID = new(entry.Earliest)
	}
	return wanted, nil
}

// Ready implements the consumer's sink.
func (a *attachment) Ready() bool { return a.conn.out.hasRoomFor(a) }

// RefundsSkipped implements the consumer's sink. The Go and C++ clients do.
func (a *attachment) RefundsSkipped() bool { return !a.conn.java }

func (a *attachment) resume() { a.consumer.Flow(0, func(error) {}) }

// Deliver implements the consumer's sink.
func (a *attachment) Deliver(d service.Delivery) {
	// Repeating acknowledged members is better than a frame that the client hangs up on.
	const commandBytes, bytesPerWord = 160, 11
	if len(d.Payload)+commandBytes+bytesPerWord*len(d.Unacked) > a.conn.server.maxFrameBytes() {
		d.Unacked = nil
	}
	delivery := pulsarwire.Delivery{Consumer: a.id, ID: d.ID, Partition: a.partition, Redeliveries: d.Redeliveries, Unacked: d.Unacked, Epoch: d.Epoch}
	if a.conn.entryMetadata {
		// A chunk has the index that its message will.
		delivery.BrokerMillis, delivery.LastMessage = d.UnixMillis, d.FirstMessage+int64(max(d.Messages, 1))-1
	}
	payload := d.Payload
	if a.conn.golang && !d.Batch {
		payload = batch.WithNullValue(payload) // Or it would discard an empty one, and so miss the removal of a key.
	}
	a.conn.out.sendDelivery(delivery, payload)
}

// SetActive implements the consumer's sink.
func (a *attachment) SetActive(active bool) {
	a.tell(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_ACTIVE_CHANGE.Enum(), ActiveChange: &pulsarpb.ActiveChange{Consumer: &a.id, Active: &active}})
}

// Ended implements the consumer's client.
func (a *attachment) Ended() {
	// The Go and C++ clients hang up on it.
	if a.conn.java {
		a.tell(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_END_OF_TOPIC.Enum(), EndOfTopic: &pulsarpb.EndOfTopic{Consumer: &a.id}})
	}
}

func (c *conn) onCloseConsumer(request *pulsarpb.CloseConsumer, release func()) {
	c.consumers.inTurn(c, request.GetConsumer(), release, func(s *slot) {
		s.close(true)
		c.answer(request.GetRequest(), nil)
	})
}

func (c *conn) onUnsubscribe(request *pulsarpb.Unsubscribe, release func()) {
	c.consumers.inTurn(c, request.GetConsumer(), release, func(s *slot) {
		a := s.attached.Load()
		if !a.isLive() {
			c.answer(request.GetRequest(), notAttached(request.GetConsumer()))
			return
		}
		result := make(chan error, 1)
		a.consumer.Unsubscribe(request.GetForce(), func(err error) { result <- err })
		err := <-result
		if err == nil {
			s.close(false)
		}
		c.answer(request.GetRequest(), err)
	})
}

func notAttached(consumer uint64) error { return fmt.Errorf("consumer %d is not attached", consumer) }

func (c *conn) onFlow(flow *pulsarpb.Flow, release func()) {
	if a := c.consumers.current(flow.GetConsumer()); a.isLive() {
		a.consumer.Flow(flow.GetPermits(), func(error) { release() })
	} else {
		release()
	}
}

func (c *conn) onSeek(seek *pulsarpb.Seek, release func()) {
	done := func(err error) {
		c.answer(seek.GetRequest(), err)
		release()
	}
	a := c.consumers.current(seek.GetConsumer())
	switch id, unacked := pulsarwire.ParseID(seek.Id); {
	case !a.isLive():
		done(notAttached(seek.GetConsumer()))
	case seek.Id != nil:
		a.consumer.Seek(service.Start{ID: &id}, unacked, done)
	case seek.UnixMillis != nil:
		a.consumer.Seek(service.Start{Time: time.UnixMilli(max(int64(*seek.UnixMillis), 0))}, nil, done)
	default:
		done(refusal.New(refusal.Invalid, "a seek needs a message id or a time"))
	}
}

func (c *conn) onLastID(request *pulsarpb.LastId, release func()) {
	a := c.consumers.current(request.GetConsumer())
	done := func(position service.Position, err error) {
		defer release()
		if err != nil {
			c.answer(request.GetRequest(), err)
			return
		}
		last := pulsarwire.WireID(position.Last, a.partition)
		if position.LastEnvelope.Batch {
			last.BatchIndex = new(int32(position.LastEnvelope.Messages) - 1)
		} else if position.LastEnvelope.ChunkOf != 0 {
			// Any negative index means no batch. The Go client reads -1 as 0, which it would find to be
			// after its own id for the message, and wait for more.
			last.BatchIndex = new(int32(-2))
		}
		c.out.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_LAST_ID_REPLY.Enum(), LastIdReply: &pulsarpb.LastIdReply{
			Request: request.Request, Last: last, AckedThrough: pulsarwire.WireID(position.AckedThrough, a.partition),
		}})
	}
	if a == nil {
		done(service.Position{}, notAttached(request.GetConsumer()))
		return
	}
	a.consumer.Position(done)
}
