// Package batch reads the payload of a Pulsar SEND far enough to verify it and
// describe it. Only Unpack, Sequences, Open and OpenKeys decompress, and nothing decrypts.
//
// A payload, big-endian:
//
//	u16 0x0e01, u32 CRC-32C of all that follows   (a SEND may leave both out)
//	u32 metadata size, MessageMetadata
//	the message, or the members of a batch
package batch

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
)

const (
	checksumMagic = 0x0e01
	// ChecksumBytes is the size of the magic and checksum that open a payload.
	ChecksumBytes = 6
	// MaxMessages bounds a batch. Clients size their ack sets by the count.
	MaxMessages = 1 << 20
	// MaxProperties bounds those of a message. In an entry's own metadata, clusters and encryption keys count too.
	MaxProperties = 10_000
)

// Fields of MessageMetadata.
const (
	fieldProducerName   = 1
	fieldSequence       = 2
	fieldPublishTime    = 3
	fieldProperty       = 4
	fieldReplicatedFrom = 5
	fieldKey            = 6
	fieldReplicateTo    = 7
	fieldCompression    = 8
	fieldPlainBytes     = 9
	fieldEncryptionKeys = 13
	fieldSchemaVersion  = 16
	fieldKeyIsBase64    = 17
	fieldOrderingKey    = 18
	fieldHighest        = 24
	fieldBatchSize      = 11
	fieldDeliverAt      = 19
	fieldMarker         = 20
	fieldTxnLow         = 22
	fieldTxnHigh        = 23
	fieldNullValue      = 25
	fieldChunkedID      = 26
	fieldChunks         = 27
	fieldChunk          = 29
)

// ErrChecksum means that a payload changed after its producer built it.
var ErrChecksum = errors.New("the message does not match its checksum")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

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

// Inspect verifies a payload that opens with a checksum, and describes it.
func Inspect(payload []byte) (entry.Envelope, error) { return inspect(payload, math.MaxInt) }

// InspectPublished is Inspect for what a client sends. A broker that moves a message adds to its properties, so only a client is held to MaxProperties.
func InspectPublished(payload []byte) (entry.Envelope, error) { return inspect(payload, MaxProperties) }

func inspect(payload []byte, mostListed int) (entry.Envelope, error) {
	var m metadata
	switch err := m.read(payload); {
	case err != nil:
		return entry.Envelope{}, err
	case m.listed > mostListed:
		return entry.Envelope{}, fmt.Errorf("the message has %d properties, clusters and encryption keys; the limit is %d", m.listed, mostListed)
	case m.has(fieldMarker):
		return entry.Envelope{}, errors.New("only brokers write marker messages")
	case m.has(fieldReplicatedFrom):
		return entry.Envelope{}, errors.New("only a link from another cluster may mark a message as replicated")
	}
	return m.describe()
}

func (m *metadata) read(payload []byte) error {
	encoded, body, err := split(payload)
	if len(payload) >= ChecksumBytes && crc32.Checksum(payload[ChecksumBytes:], castagnoli) != binary.BigEndian.Uint32(payload[2:]) && HasChecksum(payload) {
		err = ErrChecksum
	}
	if err != nil {
		return err
	}
	if err := m.decode(encoded); err != nil {
		return fmt.Errorf("malformed message metadata: %w", err)
	}
	inPlainSight := m.has(fieldBatchSize) && m.numbers[fieldCompression] == 0 && !m.has(fieldEncryptionKeys)
	m.hasTTL = namesTTL(encoded) || inPlainSight && anyNamesTTL(body)
	return nil
}

func split(payload []byte) (metadata, body []byte, err error) {
	if len(payload) < ChecksumBytes+4 || !HasChecksum(payload) {
		return nil, nil, errors.New("the message is too short to hold its metadata")
	}
	size, rest := binary.BigEndian.Uint32(payload[ChecksumBytes:]), payload[ChecksumBytes+4:]
	if int64(size) > int64(len(rest)) {
		return nil, nil, fmt.Errorf("the message claims %d bytes of metadata and has %d", size, len(rest))
	}
	return rest[:size], rest[size:], nil
}

// metadata is the fields of MessageMetadata that matter here.
type metadata struct {
	present                           uint32 // A bit per field number.
	numbers                           [32]uint64
	chunkedID, key, orderingKey, from []byte
	hasTTL                            bool
	// listed counts the elements of its lists.
	listed int
}

const textFields = 1<<fieldProducerName | 1<<fieldReplicatedFrom | 1<<fieldKey | 1<<fieldEncryptionKeys | 1<<fieldOrderingKey | 1<<fieldChunkedID

const listFields = 1<<fieldProperty | 1<<fieldReplicateTo | 1<<fieldEncryptionKeys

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
		if encoded = value[valueBytes:]; int(field) >= len(m.numbers) {
			continue
		}

		m.listed += int(uint32(listFields) >> field & 1)
		switch isText := textFields&(1<<field) != 0; {
		case isText && wireType == protowire.BytesType:
			m.present |= 1 << field
			switch text, _ := protowire.ConsumeBytes(value); field {
			case fieldChunkedID:
				m.chunkedID = text
			case fieldKey:
				m.key = text
			case fieldReplicatedFrom:
				m.from = text
			case fieldOrderingKey:
				m.orderingKey = text
			}
		case !isText && wireType == protowire.VarintType:
			m.present |= 1 << field
			m.numbers[field], _ = protowire.ConsumeVarint(value)
		}
	}
	return nil
}

func (m *metadata) describe() (e entry.Envelope, err error) {
	// Consumers acknowledge and drop what they cannot parse, so it must not be confirmed.
	if !m.has(fieldProducerName) || !m.has(fieldSequence) || !m.has(fieldPublishTime) {
		return e, errors.New("the message metadata lacks its producer name, sequence id or publish time")
	}
	e = entry.Envelope{Format: entry.FormatPulsar, Messages: 1, Batch: m.has(fieldBatchSize), HasTTL: m.hasTTL, Sequence: int64(m.numbers[fieldSequence])}
	e.Highest = max(e.Sequence, int64(m.numbers[fieldHighest]))
	e.DueMillis = max(int64(m.numbers[fieldDeliverAt]), 0)
	if count := m.numbers[fieldBatchSize]; e.Batch {
		if count < 1 || count > MaxMessages {
			return e, fmt.Errorf("a batch holds 1 to %d messages, not %d", MaxMessages, int64(count))
		}
		e.Messages = uint32(count)
	}
	if chunks := m.numbers[fieldChunks]; chunks > 1 {
		// A producer that restarts gives its next message the same id, and another time.
		hash := fnv.New64a()
		_, _ = hash.Write(binary.AppendUvarint(slices.Clip(m.chunkedID), m.numbers[fieldPublishTime])) // It never fails.
		if e.ChunkOf, e.Chunk = hash.Sum64()|1, uint32(m.numbers[fieldChunk]); m.numbers[fieldChunk] != chunks-1 {
			e.Messages = 0
		}
	}
	if e.Keyed = m.has(fieldOrderingKey) || m.has(fieldKey); e.Keyed {
		e.KeyHash = KeyHash(m.stickyKey())
	}
	return e, nil
}

func (m *metadata) stickyKey() []byte {
	if m.has(fieldOrderingKey) {
		return m.orderingKey
	}
	if m.numbers[fieldKeyIsBase64] != 0 {
		if decoded, err := base64.StdEncoding.AppendDecode(nil, m.key); err == nil {
			return decoded
		}
	}
	return m.key
}
