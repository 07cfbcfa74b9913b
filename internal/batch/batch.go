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
	fieldMarker       = 20
)

// ErrChecksum means that a payload changed after its producer built it.
var ErrChecksum = errors.New("the message does not match its checksum")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Summary is what the broker needs from a payload's metadata.
type Summary struct {
	Messages uint32
	// Batch is true whenever the count is stated, even as 1.
	Batch bool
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

func summarise(metadata []byte) (Summary, error) {
	summary := Summary{Messages: 1}
	var hasName, hasSequence, hasTime bool
	for len(metadata) > 0 {
		field, wireType, tagBytes := protowire.ConsumeTag(metadata)
		if tagBytes < 0 {
			return Summary{}, fmt.Errorf("malformed message metadata: %w", protowire.ParseError(tagBytes))
		}
		value := metadata[tagBytes:]
		if wireType == protowire.StartGroupType {
			return Summary{}, errors.New("malformed message metadata: it holds a protobuf group")
		}
		valueBytes := protowire.ConsumeFieldValue(field, wireType, value)
		if valueBytes < 0 {
			return Summary{}, fmt.Errorf("malformed message metadata: %w", protowire.ParseError(valueBytes))
		}
		metadata = value[valueBytes:]

		isNumber := wireType == protowire.VarintType
		switch {
		case field == fieldProducerName && wireType == protowire.BytesType:
			hasName = true
		case field == fieldSequence && isNumber:
			hasSequence = true
		case field == fieldPublishTime && isNumber:
			hasTime = true
		case field == fieldBatchSize && isNumber:
			count, _ := protowire.ConsumeVarint(value)
			if count < 1 || count > MaxMessages {
				return Summary{}, fmt.Errorf("a batch holds 1 to %d messages, not %d", MaxMessages, int64(count))
			}
			summary = Summary{Messages: uint32(count), Batch: true}
		case field == fieldMarker:
			return Summary{}, errors.New("only brokers write marker messages")
		}
	}
	// Consumers acknowledge and drop what they cannot parse, so it must not be confirmed.
	if !hasName || !hasSequence || !hasTime {
		return Summary{}, errors.New("the message metadata lacks its producer name, sequence id or publish time")
	}
	return summary, nil
}
