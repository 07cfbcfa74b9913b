package pulsarwire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// AppendCommand appends a frame up to its payload, which the caller sends next.
func AppendCommand(dst []byte, command *pulsarpb.Command, payloadBytes int) []byte {
	size := command.SizeVT()
	dst = appendSizes(slices.Grow(dst, sizesBytes+size), size, payloadBytes)
	if _, err := command.MarshalToSizedBufferVT(dst[len(dst) : len(dst)+size]); err != nil {
		panic(fmt.Sprintf("pulsarwire: %v built without a required field: %v", command.GetKind(), err))
	}
	return dst[:len(dst)+size]
}

// Receipts and deliveries are sent once per entry, so they are encoded by hand,
// without the allocations of the generated code.

// Receipt confirms a SEND.
type Receipt struct {
	Producer, Sequence uint64
	// HighestSequence is echoed as the SEND had it; zero stands for absent.
	HighestSequence uint64
	ID              entry.ID
}

// AppendReceipt appends a whole SEND_RECEIPT frame.
func AppendReceipt(dst []byte, r Receipt) []byte {
	var scratch [64]byte
	body := appendNumber(scratch[:0], 1, r.Producer)
	body = appendNumber(body, 2, r.Sequence)
	body = appendID(body, 3, r.ID, -1)
	if r.HighestSequence != 0 {
		body = appendNumber(body, 4, r.HighestSequence)
	}
	return appendFrame(dst, pulsarpb.Kind_KIND_SEND_RECEIPT, body, 0)
}

// Delivery hands an entry to a consumer.
type Delivery struct {
	Consumer uint64
	ID       entry.ID
	// Partition is -1 for an unpartitioned topic.
	Partition    int32
	Redeliveries uint32
	// Unacked is set for a batch that is partly acknowledged.
	Unacked []uint64
	// Epoch is nil for a consumer that does not use epochs.
	Epoch *uint64
	// BrokerMillis, if not zero, goes before the payload, with the index in the topic of the entry's last message.
	BrokerMillis, LastMessage int64
}

// AppendDelivery appends a MESSAGE frame up to its payload.
func AppendDelivery(dst []byte, d Delivery, payloadBytes int) []byte {
	var scratch [128]byte
	body := appendNumber(scratch[:0], 1, d.Consumer)
	body = appendID(body, 2, d.ID, d.Partition)
	if d.Redeliveries != 0 {
		body = appendNumber(body, 3, uint64(d.Redeliveries))
	}
	for _, word := range d.Unacked {
		body = appendNumber(body, 4, word)
	}
	if d.Epoch != nil {
		body = appendNumber(body, 5, *d.Epoch)
	}
	if d.BrokerMillis == 0 {
		return appendFrame(dst, pulsarpb.Kind_KIND_DELIVERY, body, payloadBytes)
	}
	const entryMetadataMagic, headerBytes = 0x0e02, 6
	var fields [24]byte
	metadata := appendNumber(appendNumber(fields[:0], 1, uint64(d.BrokerMillis)), 2, uint64(d.LastMessage))
	dst = appendFrame(dst, pulsarpb.Kind_KIND_DELIVERY, body, headerBytes+len(metadata)+payloadBytes)
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, entryMetadataMagic), uint32(len(metadata)))
	return append(dst, metadata...)
}

func appendFrame(dst []byte, kind pulsarpb.Kind, body []byte, payloadBytes int) []byte {
	bodyField := protowire.Number(kind)
	size := protowire.SizeTag(1) + protowire.SizeVarint(uint64(kind)) + protowire.SizeTag(bodyField) + protowire.SizeBytes(len(body))
	dst = appendSizes(dst, size, payloadBytes)
	dst = appendNumber(dst, 1, uint64(kind))
	dst = protowire.AppendTag(dst, bodyField, protowire.BytesType)
	return protowire.AppendBytes(dst, body)
}

func appendSizes(dst []byte, commandBytes, payloadBytes int) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(4+commandBytes+payloadBytes))
	return binary.BigEndian.AppendUint32(dst, uint32(commandBytes))
}

func appendID(dst []byte, field protowire.Number, id entry.ID, partition int32) []byte {
	var scratch [36]byte
	body := appendNumber(scratch[:0], 1, uint64(id.Ledger))
	body = appendNumber(body, 2, uint64(id.Entry))
	if partition >= 0 {
		body = appendNumber(body, 3, uint64(partition))
	}
	return protowire.AppendBytes(protowire.AppendTag(dst, field, protowire.BytesType), body)
}

func appendNumber(dst []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), value)
}
