// Package lean is a Pulsar client for one topic of a standalone server, for work on millions of
// entries where the stock client would be what is measured. It never reconnects or retries.
package lean

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// Only one request is ever open, and there is one producer or consumer, so all have the same id.
var onlyID = new(uint64(1))

// Conn is not safe for concurrent use.
type Conn struct {
	topic   string
	socket  net.Conn
	frames  *pulsarwire.Reader
	payload []byte
	detach  func() bool
}

// patientReader fails once the server has been silent for too long.
type patientReader struct{ net.Conn }

func (r patientReader) Read(dst []byte) (int, error) {
	if err := r.SetReadDeadline(time.Now().Add(message.Patience)); err != nil {
		return 0, err
	}
	return r.Conn.Read(dst)
}

// Dial connects and looks the topic up. The connection ends with ctx.
func Dial(ctx context.Context, url, topic string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(url, "pulsar://"))
	if err != nil {
		return nil, err
	}
	c := &Conn{
		topic: "persistent://public/default/" + topic, socket: socket,
		frames: pulsarwire.NewReader(bufio.NewReaderSize(patientReader{socket}, 256<<10)),
		detach: context.AfterFunc(ctx, func() { _ = socket.Close() }),
	}
	_, err = c.call(pulsarpb.Kind_KIND_CONNECTED, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{
		ClientVersion: new("varve-bench"), ProtocolVersion: new(int32(pulsarwire.ProtocolVersion)), Features: &pulsarpb.Features{EntryMetadata: new(true)},
	}})
	if err == nil {
		_, err = c.call(pulsarpb.Kind_KIND_LOOKUP_REPLY, &pulsarpb.Command{
			Kind: pulsarpb.Kind_KIND_LOOKUP.Enum(), Lookup: &pulsarpb.TopicQuery{Topic: &c.topic, Request: onlyID},
		})
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close drops the connection, with no goodbye.
func (c *Conn) Close() {
	c.detach()
	_ = c.socket.Close()
}

func (c *Conn) send(command *pulsarpb.Command) error {
	_, err := c.socket.Write(pulsarwire.AppendCommand(nil, command, 0))
	return err
}

func (c *Conn) call(reply pulsarpb.Kind, command *pulsarpb.Command) (*pulsarpb.Command, error) {
	if err := c.send(command); err != nil {
		return nil, err
	}
	return c.await(reply)
}

// await returns the next command of a kind, which holds, like c.payload, until the next is read.
func (c *Conn) await(kind pulsarpb.Kind) (*pulsarpb.Command, error) {
	for {
		command, err := c.read()
		switch {
		case err != nil:
			return nil, fmt.Errorf("waiting for %v: %w", kind, err)
		case command.GetKind() == kind:
			return command, nil
		case command.GetKind() == pulsarpb.Kind_KIND_PING:
			// A write may be held up until more is read. If it fails, so does the next read.
			go func() { _ = c.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PONG.Enum(), Pong: &pulsarpb.Empty{}}) }()
		case command.CloseConsumer != nil && kind == pulsarpb.Kind_KIND_SUCCESS:
			// A seek evicts its own consumer.
		default:
			return nil, fmt.Errorf("got %v while waiting for %v", command, kind)
		}
	}
}

func (c *Conn) read() (*pulsarpb.Command, error) {
	sizes, err := c.frames.Next(pulsarwire.MaxFrameBytes)
	if err != nil {
		return nil, err
	}
	command, err := c.frames.Command(sizes)
	if err != nil {
		return nil, err
	}
	c.payload = slices.Grow(c.payload[:0], sizes.Payload)[:sizes.Payload]
	return command, c.frames.Payload(c.payload)
}
