package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/cli/jsonl"
)

const (
	// Output is flushed once no message has come for quietFor, or at flushEvery messages.
	quietFor   = 2 * time.Millisecond
	flushEvery = 10_000
)

// printer acknowledges a message only once it has left the process.
type printer struct {
	out       messageWriter
	source    *source
	schemas   *decoder // Nil for --raw.
	lingering context.Context
	// leftOut rules out a cumulative acknowledgement, which would cover a message that was never printed.
	leftOut *atomic.Bool

	unflushed int
	unacked   map[int32]unacked // By partition.
}

// unacked is all up to one message, if any, and then some singly.
type unacked struct {
	through pulsar.MessageID
	each    []pulsar.MessageID
}

func (u unacked) ack(consumer pulsar.Consumer) (err error) {
	if u.through != nil {
		err = consumer.AckIDCumulative(u.through)
	}
	if err == nil && len(u.each) > 0 {
		err = consumer.AckIDList(u.each)
	}
	return err
}

func (p *printer) run(ctx context.Context, count int64) error {
	quiet := time.NewTimer(quietFor)
	defer quiet.Stop()
	for printed := int64(0); count == 0 || printed < count; {
		flush := false
		select {
		case <-ctx.Done():
			return p.finish(nil)
		case <-quiet.C:
			flush = true
		case message, more := <-p.source.messages:
			if !more {
				return p.finish(p.source.err)
			}
			decoded, err := p.schemas.jsonOf(ctx, message)
			if err != nil && ctx.Err() != nil {
				return p.finish(nil)
			} else if err != nil {
				return p.finish(err)
			}
			p.print(message, decoded)
			if printed, flush = printed+1, p.unflushed >= flushEvery; len(p.source.messages) == 0 {
				quiet.Reset(quietFor)
			}
		}
		if flush {
			if err := p.flush(); err != nil {
				return err
			}
			_ = p.ack() // While the client reconnects this fails, and the next flush tries again.
		}
	}
	return p.finish(nil)
}

func (p *printer) print(message pulsar.Message, decoded []byte) {
	switch {
	case p.out.asJSON:
		p.out.writeJSON(storedOf(message, decoded))
	case decoded != nil:
		p.out.writeText(decoded)
	default:
		p.out.writeText(message.Payload())
	}
	if p.unflushed++; p.source.consumer != nil {
		id := message.ID()
		u := p.unacked[id.PartitionIdx()]
		if p.source.cumulative && !p.leftOut.Load() {
			u.through = id
		} else {
			u.each = append(u.each, id)
		}
		p.unacked[id.PartitionIdx()] = u
	}
}

func storedOf(message pulsar.Message, decoded []byte) *jsonl.Stored {
	id := message.ID()
	m := &jsonl.Stored{
		Content: jsonl.Content{Key: message.Key(), OrderingKey: message.OrderingKey(), Properties: message.Properties(), EventTime: message.EventTime()},
		Topic:   message.Topic(), ID: fmt.Sprint(id.LedgerID(), ":", id.EntryID()), Producer: message.ProducerName(), PublishTime: message.PublishTime(), Decoded: decoded,
	}
	if !message.IsNullValue() {
		m.Payload = orNothing(message.Payload())
	}
	if id.BatchSize() > 1 {
		m.BatchIndex = new(int(id.BatchIdx()))
	}
	return m
}

func (p *printer) flush() error {
	p.unflushed = 0
	if err := p.out.Flush(); err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return nil
}

func (p *printer) ack() error {
	for partition, u := range p.unacked {
		if _, err := untilEnd(p.lingering, func() (any, error) { return nil, u.ack(p.source.consumer) }); err != nil {
			return fmt.Errorf("the last messages printed are not acknowledged, and will come again: %w", err)
		}
		delete(p.unacked, partition)
	}
	return nil
}

func (p *printer) finish(cause error) error {
	if err := p.flush(); err != nil {
		return err
	}
	return errors.Join(cause, p.ack())
}
