package entry

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A stored entry, big-endian. The ledger's checksum covers all of it.
//
//	0   u8   envelope version
//	1   u8   the payload's format; zero with no payload
//	2   u8   flags; bit 0: Batch, 1: Unordered, 2: Tracked, 3: Idempotent, 4: Lost, 5: Aborted, 6: HasTTL, 7: Moved
//	3   u8   further flags, of which there are none yet
//	4   u16  size of the tagged fields
//	6   u32  message count
//	10  i64  broker time, Unix milliseconds
//	18  i64  index in the topic of the first message
//	26  i64  size of all the topic's earlier entries
//	34  ...  tagged fields in protobuf's encoding; a reader skips those it does not know
//	    ...  the producer's bytes
//
// The tagged fields:
//
//	1  fixed64  ChunkOf
//	2  varint   Chunk
//	3  fixed64  Producer
//	4  varint   Sequence
//	5  varint   Highest, less Sequence
//	6  varint   KeyHash, plus one
//	7  varint   DueMillis
//	8  fixed64  Origin.Cluster
//	9  varint   Origin.Era, plus one
//	10 varint   Origin.Sequence
//	11 bytes    the topic's name, on the first entry of each ledger
//	12 fixed64  Txn
//	13 fixed64  For
//	14 varint   Follows
const (
	envelopeVersion = 1
	envelopeBytes   = 34
	// maxTaggedBytes is the most that Describe writes. No entry has both an Origin and a For.
	maxTaggedBytes = 4*9 + 6 + 5*11 + 4
)

const (
	flagBatch = 1 << iota
	flagUnordered
	flagTracked
	flagIdempotent
	flagLost
	flagAborted
	flagHasTTL
	flagMoved
)

const (
	fieldChunkOf = 1 + iota
	fieldChunk
	fieldProducer
	fieldSequence
	fieldHighest
	fieldKeyHash
	fieldDue
	fieldCluster
	fieldEra
	fieldOriginSequence
	fieldLabel
	fieldTxn
	fieldFor
	fieldFollows
)

// Format says which protocol's encoding a payload is in.
type Format uint8

// FormatPulsar is what follows the command in a Pulsar SEND, from the checksum's magic on.
const FormatPulsar Format = 1

// Envelope holds what the broker needs to know of an entry without parsing its payload.
type Envelope struct {
	Format Format
	Batch  bool
	// Unordered means that its producer may send lower sequence ids after it.
	Unordered bool
	// Idempotent means that a repeat of it is dropped, whatever the topic's policy.
	Idempotent bool
	// Tracked is set on a topic's first entry that is delayed or in a transaction, and on all that follow it. A load has to look at those.
	Tracked bool
	// Lost means that it only stands in for an entry that is gone, as do the Sequence entries before it. It is never delivered.
	Lost bool
	// Aborted means that its transaction has been, and that it holds no message. It is never delivered. Only a topic's state knows all such entries.
	Aborted bool
	// HasTTL means that a message in it was seen to have a time to live of its own. A batch that a Pulsar client has compressed may hide one.
	HasTTL bool
	// Moved means that a broker has brought it from another topic.
	Moved bool
	Keyed bool
	// KeyHash is the key's slot, by which consumers share a Key_Shared subscription.
	KeyHash uint16
	// Messages counts a chunked message once, at its last chunk.
	Messages uint32
	// Follows counts the entries just before it that have the same For.
	Follows uint32
	// ChunkOf is the same, and not zero, for all chunks of a message. Chunk counts them from 0.
	Chunk   uint32
	ChunkOf uint64
	// Producer is a hash of its name, and Sequence and Highest the least and greatest of the ids that it gave.
	Producer          uint64
	Sequence, Highest int64
	// DueMillis is when to deliver it; zero for at once.
	DueMillis int64
	// Txn is the transaction that it was sent in, if any.
	Txn TxnID
	// For, if not zero, is a hash of the only subscription that gets it.
	For uint64
	// Origin is zero unless the entry was replicated from another cluster.
	Origin Position
	// UnixMillis is the broker's time. It never decreases within a topic.
	UnixMillis int64
	// FirstMessage counts the messages before this entry in the topic, and FirstByte the bytes of their entries.
	FirstMessage, FirstByte int64
}

// Delayed reports whether the entry was stored before it was due.
func (e *Envelope) Delayed() bool { return e.DueMillis > e.UnixMillis }

var errMalformed = errors.New("the entry's envelope is malformed")

// Parse splits a stored entry. The payload aliases data.
func Parse(data []byte) (Envelope, []byte, error) {
	if len(data) > 0 && data[0] != envelopeVersion {
		return Envelope{}, nil, fmt.Errorf("entry has envelope version %d, and this binary knows only %d", data[0], envelopeVersion)
	}
	if len(data) < envelopeBytes || len(data) < payloadStart(data) {
		return Envelope{}, nil, errMalformed
	}
	if Format(data[1]) > FormatPulsar || data[3] != 0 {
		return Envelope{}, nil, fmt.Errorf("entry has payload format %d and further flags %#x, and this binary knows only format %d and none", data[1], data[3], FormatPulsar)
	}
	envelope := Envelope{
		Format:       Format(data[1]),
		Batch:        data[2]&flagBatch != 0,
		Unordered:    data[2]&flagUnordered != 0,
		Idempotent:   data[2]&flagIdempotent != 0,
		Tracked:      data[2]&flagTracked != 0,
		Lost:         data[2]&flagLost != 0,
		Aborted:      data[2]&flagAborted != 0,
		HasTTL:       data[2]&flagHasTTL != 0,
		Moved:        data[2]&flagMoved != 0,
		Messages:     binary.BigEndian.Uint32(data[6:]),
		UnixMillis:   int64(binary.BigEndian.Uint64(data[10:])),
		FirstMessage: int64(binary.BigEndian.Uint64(data[18:])),
		FirstByte:    int64(binary.BigEndian.Uint64(data[26:])),
	}
	for tagged := data[envelopeBytes:payloadStart(data)]; len(tagged) > 0; {
		field, wireType, size := protowire.ConsumeTag(tagged)
		if size < 0 {
			return Envelope{}, nil, errMalformed
		}
		var value uint64
		switch tagged = tagged[size:]; wireType {
		case protowire.VarintType:
			value, size = protowire.ConsumeVarint(tagged)
		case protowire.Fixed64Type:
			value, size = protowire.ConsumeFixed64(tagged)
		default:
			field, size = 0, protowire.ConsumeFieldValue(field, wireType, tagged)
		}
		if size < 0 {
			return Envelope{}, nil, errMalformed
		}
		envelope.set(field, value)
		tagged = tagged[size:]
	}
	envelope.Highest += envelope.Sequence
	return envelope, data[payloadStart(data):], nil
}

func (e *Envelope) set(field protowire.Number, value uint64) {
	switch field {
	case fieldChunkOf:
		e.ChunkOf = value
	case fieldChunk:
		e.Chunk = uint32(value)
	case fieldProducer:
		e.Producer = value
	case fieldSequence:
		e.Sequence = int64(value)
	case fieldHighest:
		e.Highest = int64(value)
	case fieldKeyHash:
		e.Keyed, e.KeyHash = true, uint16(value-1)
	case fieldDue:
		e.DueMillis = int64(value)
	case fieldTxn:
		e.Txn = TxnID(value)
	case fieldFor:
		e.For = value
	case fieldFollows:
		e.Follows = uint32(value)
	case fieldCluster:
		e.Origin.Cluster, e.Origin.Era = ClusterID(value), NoEra
	case fieldEra:
		e.Origin.Era = int64(value - 1)
	case fieldOriginSequence:
		e.Origin.Sequence = int64(value)
	}
}

func payloadStart(data []byte) int { return envelopeBytes + int(binary.BigEndian.Uint16(data[4:])) }

// Label is the topic that a stored entry names, if it does.
func Label(data []byte) string {
	if _, _, err := Parse(data); err == nil {
		tagged := data[envelopeBytes:payloadStart(data)]
		if field, wireType, size := protowire.ConsumeTag(tagged); field == fieldLabel && wireType == protowire.BytesType {
			label, _ := protowire.ConsumeString(tagged[size:])
			return label
		}
	}
	return ""
}

// Blanked is a copy of a stored entry of an aborted transaction. It says so, and has zeroes for its payload.
func Blanked(data []byte) []byte {
	blank := make([]byte, len(data))
	copy(blank, data[:payloadStart(data)])
	blank[2] |= flagAborted
	return blank
}
