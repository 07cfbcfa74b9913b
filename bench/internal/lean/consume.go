package lean

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// The types of subscription that are used.
const (
	Exclusive = pulsarpb.Subscribe_EXCLUSIVE
	Shared    = pulsarpb.Subscribe_SHARED
)

// idsPerAck is how many the stock client groups.
const idsPerAck = 1000

// Series is Count message numbers, Step apart.
type Series struct{ First, Step, Count int64 }

func (s Series) at(i int64) int64 { return s.First + i*s.Step }

// Message is one that Fill sent.
type Message struct {
	Number int64
	// Stored is the broker's time, which a seek goes by.
	Stored time.Time
}

// Subscribe joins a durable subscription, creating it at the first message if need be.
func (c *Conn) Subscribe(name string, kind pulsarpb.Subscribe_Type) error {
	return c.request(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SUBSCRIBE.Enum(), Subscribe: &pulsarpb.Subscribe{
		Topic: &c.topic, Subscription: &name, Type: &kind, Consumer: onlyID, Request: onlyID, Start: pulsarpb.Subscribe_EARLIEST.Enum(),
	}})
}

// Unsubscribe deletes the subscription.
func (c *Conn) Unsubscribe() error {
	return c.request(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_UNSUBSCRIBE.Enum(), Unsubscribe: &pulsarpb.Unsubscribe{Consumer: onlyID, Request: onlyID}})
}

// SeekTime moves the subscription, which must then be joined again.
func (c *Conn) SeekTime(to time.Time) error {
	return c.seek(&pulsarpb.Seek{UnixMillis: new(uint64(to.UnixMilli()))})
}

// SeekID is like SeekTime.
func (c *Conn) SeekID(to entry.ID) error {
	return c.seek(&pulsarpb.Seek{Id: pulsarwire.WireID(to, -1)})
}

func (c *Conn) seek(seek *pulsarpb.Seek) error {
	seek.Consumer, seek.Request = onlyID, onlyID
	return c.request(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEEK.Enum(), Seek: seek})
}

func (c *Conn) request(command *pulsarpb.Command) error {
	_, err := c.call(pulsarpb.Kind_KIND_SUCCESS, command)
	return err
}

// Ack acknowledges each message by its own id, and returns once all of that is durable.
func (c *Conn) Ack(topic *Filled, numbers Series) error {
	for i := int64(0); i < numbers.Count; {
		ack := &pulsarpb.Ack{Consumer: onlyID, Scope: pulsarpb.Ack_INDIVIDUAL.Enum()}
		for end := min(i+idsPerAck, numbers.Count); i < end; i++ {
			pulsarwire.AddID(ack, topic.ID(numbers.at(i)))
		}
		if i == numbers.Count {
			ack.Request = onlyID
		}
		if err := c.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_ACK.Enum(), Ack: ack}); err != nil {
			return err
		}
	}
	reply, err := c.await(pulsarpb.Kind_KIND_ACK_REPLY)
	if err == nil && reply.AckReply.Code != nil {
		err = fmt.Errorf("an ack was refused: %s", reply.AckReply.GetReason())
	}
	return err
}

// Next asks for one message, and waits for it.
func (c *Conn) Next() (Message, error) {
	if err := c.flow(1); err != nil {
		return Message{}, err
	}
	return c.receive()
}

// Expect asks for as many messages as the series has, and fails unless they are those.
func (c *Conn) Expect(numbers Series) error {
	if err := c.flow(numbers.Count); err != nil {
		return err
	}
	for i := range numbers.Count {
		m, err := c.receive()
		if err != nil {
			return err
		}
		if m.Number != numbers.at(i) {
			return fmt.Errorf("message %d arrived when %d was due", m.Number, numbers.at(i))
		}
	}
	return nil
}

func (c *Conn) flow(permits int64) error {
	return c.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_FLOW.Enum(), Flow: &pulsarpb.Flow{Consumer: onlyID, Permits: new(uint32(permits))}})
}

func (c *Conn) receive() (Message, error) {
	if _, err := c.await(pulsarpb.Kind_KIND_DELIVERY); err != nil {
		return Message{}, err
	}
	stored, sent, err := splitDelivery(c.payload)
	if err != nil {
		return Message{}, err
	}
	return Message{int64(binary.BigEndian.Uint64(sent[len(sent)-PayloadBytes:])), stored}, nil
}

// The broker's metadata, if any, comes first: a magic number, a size, and then the time's tag and value.
const entryMetadataMagic, magicBytes = 0x0e02, 2

func hasEntryMetadata(payload []byte) bool {
	return len(payload) >= magicBytes && binary.BigEndian.Uint16(payload) == entryMetadataMagic
}

// splitDelivery gives the broker's time, and what the producer sent.
func splitDelivery(payload []byte) (stored time.Time, sent []byte, err error) {
	const timeOffset = 7
	if len(payload) < timeOffset || !hasEntryMetadata(payload) {
		return time.Time{}, nil, errors.New("a message arrived without the broker's time")
	}
	if sent = afterSized(payload[magicBytes:]); len(sent) < PayloadBytes {
		return time.Time{}, nil, errors.New("a message arrived without its number")
	}
	millis, _ := protowire.ConsumeVarint(payload[timeOffset:])
	return time.UnixMilli(int64(millis)), sent, nil
}

// afterSized skips a 32-bit size and that many bytes. It is empty if there are fewer.
func afterSized(data []byte) []byte {
	if len(data) < 4 {
		return nil
	}
	return data[min(4+int(binary.BigEndian.Uint32(data)), len(data)):]
}
