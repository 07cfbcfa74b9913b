package lean

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	// WindowBytes is how much of a Publisher's payloads may be unconfirmed.
	WindowBytes = 16 << 20
	// WriteBytes is how much of its unbatched messages a Publisher gathers for one write.
	WriteBytes = 64 << 10
)

// Batching bounds a batch. The zero value has each message be an entry, with a receipt of its own.
type Batching struct{ Messages, Bytes int }

// Publisher is for sending flat out: a message waits, without a timer, for the rest of its batch or write.
type Publisher struct {
	conn     *Conn
	batching Batching
	payloads *message.Payloads
	window   int64
	receipts message.Receipts

	builder batch.Builder
	frames  []byte
	// framed counts the messages that have left the builder.
	framed int64
	// These are used again for each frame.
	command  pulsarpb.Command
	metadata pulsarpb.Metadata
}

// NewPublisher takes the connection over.
func (c *Conn) NewPublisher(payloadBytes int, batching Batching) (*Publisher, error) {
	if err := c.OpenProducer(); err != nil {
		return nil, err
	}
	p := &Publisher{
		conn: c, batching: batching, payloads: message.NewPayloads(payloadBytes, 1), window: int64(WindowBytes / payloadBytes),
		builder: batch.Builder{Producer: producerName},
		command: pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND.Enum(), Send: &pulsarpb.Send{
			Producer: onlyID, Sequence: new(uint64), HighestSequence: new(uint64), Messages: new(int32),
		}},
		metadata: pulsarpb.Metadata{Producer: new(producerName), Sequence: new(uint64), PublishMillis: new(uint64)},
	}
	go func() { p.receipts.Fail(p.takeReceipts()) }()
	return p, nil
}

func (p *Publisher) takeReceipts() error {
	for {
		reply, err := p.conn.await(pulsarpb.Kind_KIND_SEND_RECEIPT)
		if err != nil {
			return err
		}
		first, last := int64(reply.SendReceipt.GetSequence()), int64(reply.SendReceipt.GetHighestSequence())
		if due := p.receipts.Confirmed(); first != due {
			return fmt.Errorf("message %d was confirmed when %d was due", first, due)
		}
		p.receipts.Add(max(first, last) - first + 1)
	}
}

// Send waits only if too much is unconfirmed.
func (p *Publisher) Send(ctx context.Context) error {
	next := batch.Message{Payload: p.payloads.Next()}
	if p.batching == (Batching{}) {
		if err := p.frameAlone(next.Payload); err != nil || len(p.frames) < WriteBytes {
			return err
		}
		return p.write(ctx)
	}
	if count := p.builder.Count(); count > 0 && (count >= p.batching.Messages || !p.builder.Takes(&next, p.batching.Bytes)) {
		if err := p.write(ctx); err != nil {
			return err
		}
	}
	p.builder.Add(&next)
	return nil
}

func (p *Publisher) frameAlone(payload []byte) error {
	if len(p.frames) == 0 {
		*p.metadata.PublishMillis = uint64(time.Now().UnixMilli())
	}
	*p.metadata.Sequence = uint64(p.framed)
	size := p.metadata.SizeVT()
	p.frameCommand(1, batch.ChecksumBytes+4+size+len(payload))
	start := len(p.frames)
	head := binary.BigEndian.AppendUint32(append(p.frames, make([]byte, batch.ChecksumBytes)...), uint32(size))
	head = slices.Grow(head, size)[:len(head)+size]
	if _, err := p.metadata.MarshalToSizedBufferVT(head); err != nil {
		return err
	}
	p.frames = head
	p.frames = append(p.frames, payload...)
	batch.AddChecksum(p.frames[start:])
	return nil
}

func (p *Publisher) frameCommand(messages, payloadBytes int) {
	send := p.command.Send
	*send.Sequence, *send.Messages = uint64(p.framed), int32(messages)
	p.framed += int64(messages)
	*send.HighestSequence = uint64(p.framed - 1)
	p.frames = pulsarwire.AppendCommand(p.frames, &p.command, payloadBytes)
}

// write sends all that has been gathered, and then waits for room for more.
func (p *Publisher) write(ctx context.Context) error {
	var sealed []byte
	if messages := p.builder.Count(); messages > 0 {
		sealed = p.builder.Seal(p.framed, time.Now().UnixMilli(), nil)
		p.frameCommand(messages, len(sealed))
	}
	if _, err := (&net.Buffers{p.frames, sealed}).WriteTo(p.conn.socket); err != nil {
		return err
	}
	p.frames = p.frames[:0]
	p.builder.Reset()
	return p.receipts.AwaitRoom(ctx, p.framed, p.window)
}

// Flush returns nil once the server has confirmed everything sent.
func (p *Publisher) Flush(ctx context.Context) error {
	if err := p.write(ctx); err != nil {
		return err
	}
	return p.receipts.Await(ctx, p.payloads.Taken())
}

// Close drops the connection.
func (p *Publisher) Close() { p.conn.Close() }
