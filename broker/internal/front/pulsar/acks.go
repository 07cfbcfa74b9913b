package pulsar

import (
	"errors"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

func (c *conn) onAck(ack *pulsarpb.Ack, release func()) {
	consumer, request := ack.Consumer, ack.Request
	done := func(err error) {
		if request != nil {
			reply := &pulsarpb.AckReply{Consumer: consumer, Request: request, TxnHigh: ack.TxnHigh, TxnLow: ack.TxnLow}
			if err != nil {
				reply.Code, reply.Reason = codeOf(err).Enum(), new(err.Error())
			}
			c.out.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_ACK_REPLY.Enum(), AckReply: reply})
		}
		release()
	}
	acks := service.Acks{Cumulative: ack.GetScope() == pulsarpb.Ack_CUMULATIVE, Durable: request != nil, Accumulated: c.golang}
	if ack.TxnHigh != nil || ack.TxnLow != nil {
		var err error
		if acks.Txn, err = service.TxnID(ack.GetTxnHigh(), ack.GetTxnLow()); err != nil {
			done(err)
			return
		} else if c.golang {
			done = c.abortingIfFailed(acks.Txn, done)
		}
	}
	a := c.consumers.current(*consumer)
	if !a.isLive() {
		done(notAttached(*consumer))
		return
	}
	var err error
	acks.Entries, err = pulsarwire.ReadIDs(ack, func(id entry.ID, unacked []uint64) service.Ack { return service.Ack{ID: id, Unacked: unacked} })
	if errors.Is(err, pulsarwire.ErrTooManyIDs) && request != nil {
		done(refusal.New(refusal.TooLarge, "%v", err))
		return
	} else if err != nil {
		c.cancel(misconduct{err})
		release()
		return
	}
	if ack.DecodeError == nil || len(acks.Entries) == 0 {
		a.consumer.Ack(acks, done)
		return
	}
	discarded := acks.Entries[0].ID
	c.logger.Warn("a consumer is discarding an entry that it cannot decode",
		"topic", a.topic.String(), "subscription", a.subscription, "entry", discarded.String(), "code", *ack.DecodeError)
	a.consumer.Reject(discarded, nil, func(err error) {
		if err != nil {
			done(err)
			return
		}
		a.consumer.Ack(acks, func(err error) { a.consumer.Discarded(discarded, func(error) { done(err) }) })
	})
}

func (c *conn) onRedeliver(request *pulsarpb.Redeliver, release func()) {
	ids, err := pulsarwire.ReadIDs(request, func(id entry.ID, _ []uint64) entry.ID { return id })
	if err != nil {
		c.cancel(misconduct{err})
	}
	if a := c.consumers.current(request.GetConsumer()); a.isLive() && err == nil {
		a.consumer.Redeliver(ids, request.Epoch, func(error) { release() })
	} else {
		release()
	}
}
