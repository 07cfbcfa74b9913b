package lean

import (
	"fmt"
	"sync/atomic"

	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// PrefetchMessages is how far ahead Consume asks.
const PrefetchMessages = 50_000

// Consume takes the connection over. It joins an Exclusive subscription, verifies each entry's checksum, records its
// messages and acknowledges it by its id, in groups. Once stop returns, the subscription is free.
func (c *Conn) Consume(subscription string, arrivals *message.Arrivals) (stop func(), err error) {
	if err := c.Subscribe(subscription, Exclusive); err != nil {
		return nil, err
	}
	if err := c.flow(PrefetchMessages); err != nil {
		return nil, err
	}
	var leaving atomic.Bool
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		// Waiting for a delivery also ends at the answer to the request below.
		if err := c.consume(arrivals); !leaving.Load() {
			arrivals.Fail(err)
		}
	}()
	return func() {
		leaving.Store(true)
		// If this fails, so does the consumer's read.
		_ = c.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_CONSUMER.Enum(), CloseConsumer: &pulsarpb.CloseConsumer{Consumer: onlyID, Request: onlyID}})
		<-ended
		c.Close()
	}, nil
}

func (c *Conn) consume(arrivals *message.Arrivals) error {
	for {
		ack, messages := &pulsarpb.Ack{Consumer: onlyID, Scope: pulsarpb.Ack_INDIVIDUAL.Enum()}, 0
		for entries := 0; entries < idsPerAck && messages < PrefetchMessages/8; entries++ {
			command, err := c.await(pulsarpb.Kind_KIND_DELIVERY)
			if err != nil {
				return err
			}
			id, _ := pulsarwire.ParseID(command.Delivery.GetId())
			count, err := recordEntry(c.payload, arrivals)
			if err != nil {
				return fmt.Errorf("entry %v: %w", id, err)
			}
			pulsarwire.AddID(ack, id)
			messages += count
		}
		if err := c.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_ACK.Enum(), Ack: ack}); err != nil {
			return err
		}
		if err := c.flow(int64(messages)); err != nil {
			return err
		}
	}
}

func recordEntry(payload []byte, arrivals *message.Arrivals) (messages int, err error) {
	if hasEntryMetadata(payload) {
		payload = afterSized(payload[magicBytes:])
	}
	if !batch.HasChecksum(payload) {
		return 0, batch.ErrChecksum
	}
	if _, err := batch.Inspect(payload); err != nil {
		return 0, err
	}
	metadata, body, err := batch.Unpack(payload)
	if err != nil {
		return 0, err
	}
	if metadata.BatchSize == nil {
		arrivals.Record(body)
		return 1, nil
	}
	messages = int(metadata.GetBatchSize())
	if err := batch.CheckMembers(body, messages); err != nil {
		return 0, err
	}
	var member batch.Message
	for range messages {
		body = batch.NextMember(body, &member)
		arrivals.Record(member.Payload)
	}
	return messages, nil
}
