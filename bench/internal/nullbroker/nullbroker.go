// Package nullbroker confirms Pulsar messages without looking at them or storing
// them, and passes them on to a consumer if there is one. What a client reaches against it is that client's own limit.
package nullbroker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const readBytes = 1 << 20

// Serve announces its address on standard output, and serves until ctx ends.
func Serve(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	fmt.Println(urlOf(listener.Addr()))
	var subscriber atomic.Pointer[consumer]
	for {
		socket, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			if err := (&conn{socket: socket, subscriber: &subscriber}).serve(); !errors.Is(err, io.EOF) {
				fmt.Fprintln(os.Stderr, err)
			}
			_ = socket.Close()
		}()
	}
}

func urlOf(address net.Addr) string { return "pulsar://" + address.String() }

// consumer is sent to from the producer's goroutine. Once it has granted permits, only
// its socket holds the producer back.
type consumer struct {
	socket  net.Conn
	id      uint64
	flowing chan struct{}
	onFlow  func()
}

type conn struct {
	socket                       net.Conn
	subscriber                   *atomic.Pointer[consumer]
	replies, deliveries, payload []byte
	lastID                       entry.ID
}

// Read first sends the replies and deliveries for all that was read before, in one write each.
func (c *conn) Read(dst []byte) (int, error) {
	if len(c.replies) > 0 {
		if _, err := c.socket.Write(c.replies); err != nil {
			return 0, err
		}
		c.replies = c.replies[:0]
	}
	if to := c.subscriber.Load(); to != nil && len(c.deliveries) > 0 {
		<-to.flowing
		if _, err := to.socket.Write(c.deliveries); err != nil {
			return 0, err
		}
		c.deliveries = c.deliveries[:0]
	}
	return c.socket.Read(dst)
}

func (c *conn) serve() error {
	frames := pulsarwire.NewReader(bufio.NewReaderSize(c, readBytes))
	for {
		sizes, err := frames.Next(pulsarwire.MaxFrameBytes)
		if err != nil {
			return err
		}
		command, err := frames.Command(sizes)
		if err != nil {
			return err
		}
		switch reply := c.answer(command); {
		case command.Send != nil:
			err = c.onSend(command.Send, frames, sizes.Payload)
		case command.Flow != nil:
			if to := c.subscriber.Load(); to != nil {
				to.onFlow()
			}
		case reply != nil:
			c.replies = pulsarwire.AppendCommand(c.replies, reply, 0)
		case command.Ack == nil:
			err = fmt.Errorf("the null broker has no answer to %v", command.GetKind())
		}
		if err != nil {
			return err
		}
	}
}

func (c *conn) onSend(send *pulsarpb.Send, frames *pulsarwire.Reader, payloadBytes int) (err error) {
	c.lastID.Entry++
	if to := c.subscriber.Load(); to == nil {
		err = frames.Skip(payloadBytes)
	} else {
		// Reading may flush c.deliveries, so the payload is added only once it is whole.
		c.payload = slices.Grow(c.payload[:0], payloadBytes)[:payloadBytes]
		err = frames.Payload(c.payload)
		delivery := pulsarwire.Delivery{Consumer: to.id, ID: c.lastID, Partition: -1}
		c.deliveries = append(pulsarwire.AppendDelivery(c.deliveries, delivery, payloadBytes), c.payload...)
	}
	c.replies = pulsarwire.AppendReceipt(c.replies, pulsarwire.Receipt{
		Producer: send.GetProducer(), Sequence: send.GetSequence(), HighestSequence: send.GetHighestSequence(), ID: c.lastID,
	})
	return err
}

func (c *conn) answer(command *pulsarpb.Command) *pulsarpb.Command {
	switch command.GetKind() {
	case pulsarpb.Kind_KIND_CONNECT:
		return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECTED.Enum(), Connected: &pulsarpb.Connected{
			ServerVersion: new("null"), ProtocolVersion: new(int32(pulsarwire.ProtocolVersion)), MaxMessageBytes: new(int32(pulsarwire.MaxMessageBytes)),
		}}
	case pulsarpb.Kind_KIND_PING:
		return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PONG.Enum(), Pong: &pulsarpb.Empty{}}
	case pulsarpb.Kind_KIND_PARTITIONS:
		return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PARTITIONS_REPLY.Enum(), PartitionsReply: &pulsarpb.PartitionsReply{
			Request: new(command.Partitions.GetRequest()), Outcome: pulsarpb.PartitionsReply_OK.Enum(), Partitions: new(uint32(0)),
		}}
	case pulsarpb.Kind_KIND_LOOKUP:
		return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_LOOKUP_REPLY.Enum(), LookupReply: &pulsarpb.LookupReply{
			Request: new(command.Lookup.GetRequest()), Outcome: pulsarpb.LookupReply_CONNECT.Enum(),
			Url: new(urlOf(c.socket.LocalAddr())), Authoritative: new(true),
		}}
	case pulsarpb.Kind_KIND_OPEN_PRODUCER:
		return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PRODUCER_OPENED.Enum(), ProducerOpened: &pulsarpb.ProducerOpened{
			Request: new(command.OpenProducer.GetRequest()), Name: new("null"), LastSequence: new(int64(-1)),
		}}
	case pulsarpb.Kind_KIND_CLOSE_PRODUCER:
		return success(command.CloseProducer.GetRequest())
	case pulsarpb.Kind_KIND_SUBSCRIBE:
		flowing := make(chan struct{})
		c.subscriber.Store(&consumer{c.socket, command.Subscribe.GetConsumer(), flowing, sync.OnceFunc(func() { close(flowing) })})
		return success(command.Subscribe.GetRequest())
	case pulsarpb.Kind_KIND_CLOSE_CONSUMER:
		c.subscriber.Store(nil)
		return success(command.CloseConsumer.GetRequest())
	default:
		return nil
	}
}

func success(request uint64) *pulsarpb.Command {
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SUCCESS.Enum(), Success: &pulsarpb.Success{Request: &request}}
}
