package swarm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// A client's connections share this much buffer, within these bounds for each.
const allBufferBytes, leastBufferBytes, mostBufferBytes = 8 << 20, 1 << 10, 512 << 10

// read returns why it stopped. Unlike pulsarwire.Reader it neither copies payloads nor
// allocates for receipts and deliveries, which would take the server's share of the cores.
func (n *conn) read() error {
	in := bufio.NewReaderSize(n.socket, min(max(allBufferBytes/n.client.config.Connections, leastBufferBytes), mostBufferBytes))
	for large := []byte(nil); ; {
		frame, err := nextFrame(in, &large)
		if err != nil {
			return err
		}
		if err := n.handle(frame); err != nil {
			n.client.fail(err)
			return err
		}
	}
}

// nextFrame gives what follows a frame's size. It holds until the next call.
func nextFrame(in *bufio.Reader, large *[]byte) ([]byte, error) {
	head, err := in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := 4 + int(binary.BigEndian.Uint32(head))
	if size > pulsarwire.MaxFrameBytes {
		return nil, fmt.Errorf("%w: it has %d bytes", pulsarwire.ErrMalformed, size)
	}
	if size > in.Size() {
		*large = slices.Grow((*large)[:0], size)[:size]
		_, err := io.ReadFull(in, *large)
		return (*large)[4:], err
	}
	frame, err := in.Peek(size)
	if err != nil {
		return nil, err
	}
	_, err = in.Discard(size)
	return frame[4:], err
}

func (n *conn) handle(frame []byte) error {
	command, payload, whole := cutSized(frame)
	if !whole {
		return pulsarwire.ErrMalformed
	}
	switch kind := pulsarpb.Kind(numberField(command, 1)); kind {
	case pulsarpb.Kind_KIND_SEND_RECEIPT:
		receipt := nestedField(command, protowire.Number(kind))
		if p, found := n.parties[numberField(receipt, 1)].(*producer); found {
			return p.onReceipt(int64(numberField(receipt, 2)))
		}
		return errors.New("a receipt came for a producer that is not attached")
	case pulsarpb.Kind_KIND_DELIVERY:
		delivery := nestedField(command, protowire.Number(kind))
		if c, found := n.parties[numberField(delivery, 1)].(*consumer); found {
			id := nestedField(delivery, 2)
			return c.onDelivery(entry.ID{Ledger: entry.LedgerID(numberField(id, 1)), Entry: int64(numberField(id, 2))}, payload)
		}
		return errors.New("a message came for a consumer that is not attached")
	}
	decoded := &pulsarpb.Command{}
	if err := decoded.UnmarshalVT(command); err != nil {
		return err
	}
	return n.handleRare(decoded)
}

func (n *conn) handleRare(command *pulsarpb.Command) error {
	switch command.GetKind() {
	case pulsarpb.Kind_KIND_PING:
		n.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PONG.Enum(), Pong: &pulsarpb.Empty{}})
	case pulsarpb.Kind_KIND_PONG:
	case pulsarpb.Kind_KIND_CONNECTED:
		n.answer(handshakeID, command)
	case pulsarpb.Kind_KIND_LOOKUP_REPLY:
		n.answer(command.LookupReply.GetRequest(), command)
	case pulsarpb.Kind_KIND_PRODUCER_OPENED:
		n.answer(command.ProducerOpened.GetRequest(), command)
	case pulsarpb.Kind_KIND_SUCCESS:
		n.answer(command.Success.GetRequest(), command)
	case pulsarpb.Kind_KIND_FAILURE:
		n.answer(command.Failure.GetRequest(), command)
	case pulsarpb.Kind_KIND_ACK_REPLY:
		n.answer(command.AckReply.GetRequest(), command)
	case pulsarpb.Kind_KIND_CLOSE_PRODUCER:
		n.onEviction(command.CloseProducer.GetProducer())
	case pulsarpb.Kind_KIND_CLOSE_CONSUMER:
		n.onEviction(command.CloseConsumer.GetConsumer())
	default:
		return fmt.Errorf("the broker sent %v", command)
	}
	return nil
}

func (n *conn) onEviction(id uint64) {
	if p, found := n.parties[id]; found {
		delete(n.parties, id)
		n.client.reattach(p, errors.New("its broker has detached it"))
	}
}

// cutSized takes a 32-bit size, and that many bytes.
func cutSized(data []byte) (sized, rest []byte, whole bool) {
	if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
		return nil, nil, false
	}
	end := 4 + binary.BigEndian.Uint32(data)
	return data[4:end], data[end:], true
}

// field is what follows a field's tag, or nil.
func field(encoded []byte, wanted protowire.Number) []byte {
	for len(encoded) > 0 {
		number, wireType, tagBytes := protowire.ConsumeTag(encoded)
		if tagBytes < 0 {
			break
		}
		if encoded = encoded[tagBytes:]; number == wanted {
			return encoded
		}
		valueBytes := protowire.ConsumeFieldValue(number, wireType, encoded)
		if valueBytes < 0 {
			break
		}
		encoded = encoded[valueBytes:]
	}
	return nil
}

func numberField(encoded []byte, wanted protowire.Number) uint64 {
	value, _ := protowire.ConsumeVarint(field(encoded, wanted))
	return value
}

func nestedField(encoded []byte, wanted protowire.Number) []byte {
	value, _ := protowire.ConsumeBytes(field(encoded, wanted))
	return value
}
