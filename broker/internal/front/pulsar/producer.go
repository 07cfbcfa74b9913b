package pulsar

import (
	"cmp"
	"fmt"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

var accessModes = map[pulsarpb.OpenProducer_Access]service.Access{
	pulsarpb.OpenProducer_SHARED:                 service.SharedAccess,
	pulsarpb.OpenProducer_EXCLUSIVE:              service.ExclusiveAccess,
	pulsarpb.OpenProducer_WAIT_FOR_EXCLUSIVE:     service.AwaitedAccess,
	pulsarpb.OpenProducer_EXCLUSIVE_WITH_FENCING: service.SeizedAccess,
}

func (c *conn) onOpenProducer(open *pulsarpb.OpenProducer, release func()) {
	c.producers.inTurn(c, open.GetProducer(), release, func(s *slot) {
		if err := untilAttached(func() error { return c.openProducer(s, open) }); err != nil {
			if refusal.KindOf(err) == refusal.QuotaRejects {
				s.resend.evicted.Store(0) // The client fails all that it has pending.
			}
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
	from, err := c.originOf(open.GetName())
	if err != nil {
		return err
	}
	a := s.attached.Load()
	if a.isLive() && a.topic != topic {
		return refusal.New(refusal.Invalid, "producer id %d is in use for %v", a.id, a.topic)
	}
	taken, err := a.takeBack(topic)
	if err != nil {
		return err
	}
	repeated := a.isLive() && open.GetEpoch() <= a.epoch
	// A repeat of the same request just succeeds again.
	if taken {
		a.epoch = open.GetEpoch()
	} else if !repeated {
		if a.isLive() {
			s.resend.noteEviction() // Sends are dropped from here on, as they are after one.
		}
		s.close(false)
		id := open.GetProducer()
		a = c.newAttachment(id, topic, func(next, nextTLS *string) *pulsarpb.Command {
			s.resend.noteEviction()
			return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_PRODUCER.Enum(), CloseProducer: &pulsarpb.CloseProducer{
				Producer: new(id), Request: new(noRequest), NextUrl: next, NextTlsUrl: nextTLS,
			}}
		})
		if a.epoch, a.resend = open.GetEpoch(), &s.resend; from != "" {
			a.from, a.origin = from, entry.ClusterNamed(from)
		}
		info := pulsarwire.ParseSchema(open.Schema)
		a.producer, a.schemaVersion, err = c.server.config.Service.OpenProducer(c.ctx, c.who, topic, open.GetInitialSubscription(), info, service.OpenProducer{
			Name: open.GetName(), From: from, BringsAcks: c.link, Access: access, Epoch: open.TopicEpoch, About: c.about(open.GetMetadata()), Client: a,
		})
		if err != nil {
			return err
		}
		s.attached.Store(a)
	}
	if !repeated {
		s.resend.noteAttachment()
	}
	return a.confirm(func() *pulsarpb.Command {
		a.opening, a.admission = open.GetRequest(), cmp.Or(a.admission, a.producer.Admission())
		return a.opened()
	})
}

// opened needs the lock.
func (a *attachment) opened() *pulsarpb.Command {
	// Older Java clients read the schema version without checking that it is there.
	reply := &pulsarpb.ProducerOpened{Request: new(a.opening), Name: new(a.producer.Name()), SchemaVersion: pulsarwire.WireVersion(a.schemaVersion), Ready: new(a.admission != nil)}
	if a.admission != nil {
		reply.LastSequence, reply.TopicEpoch = &a.admission.LastSequence, a.admission.Epoch
		if reached := &a.admission.Reached; a.conn.link && reached.Cluster != 0 {
			reply.ReachedEra, reply.ReachedSequence = &reached.Era, &reached.Sequence
		}
		if over := a.admission.OverQuota; over != nil && a.conn.link {
			reply.OverQuota = new(over.Error())
		}
	}
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PRODUCER_OPENED.Enum(), ProducerOpened: reply}
}

// Admitted implements the producer's client.
func (a *attachment) Admitted(admission service.Admission, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		if a.ended = true; a.live.Swap(false) {
			a.conn.answer(a.opening, err)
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
