// Package batch reads the payload of a Pulsar SEND far enough to verify it and
// count its messages. It never decompresses or decrypts.
//
// A payload, big-endian:
//
//	u16 0x0e01, u32 CRC-32C of all that follows   (a SEND may leave both out)
//	u32 metadata size, MessageMetadata
//	the message, or the members of a batch
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	checksumMagic = 0x0e01
	// ChecksumBytes is the size of the magic and checksum that open a payload.
	ChecksumBytes = 6
	// MaxMessages bounds a batch. Clients size their ack sets by the count.
	MaxMessages = 1 << 20
)

// Fields of MessageMetadata.
const (
	fieldProducerName = 1
	fieldSequence     = 2
	fieldPublishTime  = 3
	fieldBatchSize    = 11
	fieldDeliverAt    = 19
	fieldMarker       = 20
	fieldChunkedID    = 26
	fieldChunks       = 27
	fieldChunk        = 29
)

// ErrChecksum means that a payload changed after its producer built it.
var ErrChecksum = errors.New("the message does not match its checksum")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Summary is what the broker needs from a payload's metadata.
type Summary struct {
	Messages uint32
	// Batch is true whenever the count is stated, even as 1.
	Batch bool
	// ChunkOf is a hash, never zero, of the id that a message's chunks share. Only the
	// last of them counts a message.
	ChunkOf uint64
	// Delayed is true if the producer asked for delivery at a later time.
	Delayed bool
}

// HasChecksum reports whether a payload that starts with these bytes carries one.
func HasChecksum(start []byte) bool {
	return len(start) >= 2 && binary.BigEndian.Uint16(start) == checksumMagic
}

// AddChecksum fills the first ChecksumBytes of payload. Consumers discard a
// message without a checksum, so one is added where the producer left it out.
func AddChecksum(payload []byte) {
	binary.BigEndian.PutUint16(payload, checksumMagic)
	binary.BigEndian.PutUint32(payload[2:], crc32.Checksum(payload[ChecksumBytes:], castagnoli))
}

// Inspect verifies a payload that opens with a checksum, and summarises it.
func Inspect(payload []byte) (Summary, error) {
	if len(payload) < ChecksumBytes+4 || !HasChecksum(payload) {
		return Summary{}, errors.New("the message is too short to hold its metadata")
	}
	covered := payload[ChecksumBytes:]
	if crc32.Checksum(covered, castagnoli) != binary.BigEndian.Uint32(payload[2:]) {
		return Summary{}, ErrChecksum
	}
	size, rest := binary.BigEndian.Uint32(covered), covered[4:]
	if int64(size) > int64(len(rest)) {
		return Summary{}, fmt.Errorf("the message claims %d bytes of metadata and has %d", size, len(rest))
	}
	return summarise(rest[:size])
}

// metadata is the fields of MessageMetadata that matter here.
type metadata struct {
	present   uint32 // A bit per field number.
	numbers   [32]uint64
	chunkedID []byte
}

func (m *metadata) has(field int) bool { return m.present&(1<<field) != 0 }

func (m *metadata) decode(encoded []byte) error {
	for len(encoded) > 0 {
		field, wireType, tagBytes := protowire.ConsumeTag(encoded)
		if tagBytes < 0 {
			return protowire.ParseError(tagBytes)
		}
		if wireType == protowire.StartGroupType {
			return errors.New("it holds a protobuf group")
		}
		value := encoded[tagBytes:]
		valueBytes := protowire.ConsumeFieldValue(field, wireType, value)
		if valueBytes < 0 {
			return protowire.ParseError(valueBytes)
		}
		encoded = value[valueBytes:]

		switch isText := field == fieldProducerName || field == fieldChunkedID; {
		case isText && wireType == protowire.BytesType:
			if m.present |= 1 << field; field == fieldChunkedID {
				m.chunkedID, _ = protowire.ConsumeBytes(value)
			}
		case !isText && wireType == protowire.VarintType && int(field) < len(m.numbers):
			m.present |= 1 << field
			m.numbers[field], _ = protowire.ConsumeVarint(value)
		}
	}
	return nil
}

func summarise(encoded []byte) (Summary, error) {
	var m metadata
	if err := m.decode(encoded); err != nil {
		return Summary{}, fmt.Errorf("malformed message metadata: %w", err)
	}
	// Consumers acknowledge and drop what they cannot parse, so it must not be confirmed.
	if !m.has(fieldProducerName) || !m.has(fieldSequence) || !m.has(fieldPublishTime) {
		return Summary{}, errors.New("the message metadata lacks its producer name, sequence id or publish time")
	}
	if m.has(fieldMarker) {
		return Summary{}, errors.New("only brokers write marker messages")
	}
	summary := Summary{Messages: 1, Batch: m.has(fieldBatchSize), Delayed: int64(m.numbers[fieldDeliverAt]) > int64(m.numbers[fieldPublishTime])}
	if count := m.numbers[fieldBatchSize]; summary.Batch {
		if count < 1 || count > MaxMessages {
			return Summary{}, fmt.Errorf("a batch holds 1 to %d messages, not %d", MaxMessages, int64(count))
		}
		summary.Messages = uint32(count)
	}
	if chunks := m.numbers[fieldChunks]; chunks > 1 {
		hash := fnv.New64a()
		_, _ = hash.Write(m.chunkedID) // It never fails.
		if summary.ChunkOf = hash.Sum64() | 1; m.numbers[fieldChunk] != chunks-1 {
			summary.Messages = 0
		}
	}
	return summary, nil
}
