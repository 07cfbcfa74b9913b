package entry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A stored entry, big-endian. The ledger's checksum covers all of it.
//
//	0   u8   envelope version
//	1   u8   the payload's format
//	2   u8   flags; bit 0: the payload is a batch, even if of one message
//	3   u8   zero
//	4   u16  size of the tagged fields
//	6   u32  message count
//	10  i64  broker time, Unix milliseconds
//	18  i64  index in the topic of the first message
//	26  ...  tagged fields in protobuf's encoding; a reader skips those it does not know
//	    ...  the producer's bytes
//
// The tagged fields:
//
//	1  fixed64  for a chunk, what it shares with the other chunks of its message
const (
	envelopeVersion = 1
	envelopeBytes   = 26
	flagBatch       = 1
	fieldChunkOf    = 1
)

// Format says which protocol's encoding a payload is in.
type Format uint8

// FormatPulsar is what follows the command in a Pulsar SEND, from the checksum's magic on.
const FormatPulsar Format = 1

// Envelope holds what the broker needs to know of an entry without parsing its payload.
type Envelope struct {
	Format Format
	Batch  bool
	// Messages counts a chunked message once, at its last chunk.
	Messages uint32
	// ChunkOf is the same, and not zero, for all chunks of a message.
	ChunkOf uint64
	// UnixMillis is the broker's time. It never decreases within a topic.
	UnixMillis int64
	// FirstMessage counts the messages before this entry in the topic.
	FirstMessage int64
}

// Draft is an entry on its way to the log. It has room for the envelope in front
// of the payload, so that the payload is never copied to gain one.
type Draft []byte

// NewDraft allocates a draft for a payload of the given size.
func NewDraft(payloadBytes int) Draft { return make(Draft, envelopeBytes+payloadBytes) }

// Payload is the part of the draft that the producer's bytes go in.
func (d Draft) Payload() []byte { return d[payloadStart(d):] }

func payloadStart(data []byte) int { return envelopeBytes + int(binary.BigEndian.Uint16(data[4:])) }

// Describe fills in what the protocol front knows, which is all but the time and the
// first message. It is called once, and copies the draft if that needs tagged fields.
func (d Draft) Describe(e Envelope) Draft {
	d[0], d[1] = envelopeVersion, byte(e.Format)
	if e.Batch {
		d[2] = flagBatch
	}
	binary.BigEndian.PutUint32(d[6:], e.Messages)
	if e.ChunkOf == 0 {
		return d
	}
	tagged := protowire.AppendFixed64(protowire.AppendTag(nil, fieldChunkOf, protowire.Fixed64Type), e.ChunkOf)
	binary.BigEndian.PutUint16(d[4:], uint16(len(tagged)))
	return slices.Concat(d[:envelopeBytes], tagged, d[envelopeBytes:])
}

// Stamp fills in what the log decides. The draft must not change afterwards.
func (d Draft) Stamp(unixMillis, firstMessage int64) Envelope {
	binary.BigEndian.PutUint64(d[10:], uint64(unixMillis))
	binary.BigEndian.PutUint64(d[18:], uint64(firstMessage))
	envelope, _, err := Parse(d)
	if err != nil {
		panic(fmt.Sprintf("entry: stamped a draft that was not described: %v", err))
	}
	return envelope
}

var errMalformed = errors.New("the entry's envelope is malformed")

// Parse splits a stored entry. The payload aliases data.
func Parse(data []byte) (Envelope, []byte, error) {
	if len(data) > 0 && data[0] != envelopeVersion {
		return Envelope{}, nil, fmt.Errorf("entry has envelope version %d, and this binary knows only %d", data[0], envelopeVersion)
	}
	if len(data) < envelopeBytes || len(data) < payloadStart(data) {
		return Envelope{}, nil, errMalformed
	}
	envelope := Envelope{
		Format:       Format(data[1]),
		Batch:        data[2]&flagBatch != 0,
		Messages:     binary.BigEndian.Uint32(data[6:]),
		UnixMillis:   int64(binary.BigEndian.Uint64(data[10:])),
		FirstMessage: int64(binary.BigEndian.Uint64(data[18:])),
	}
	for tagged := data[envelopeBytes:payloadStart(data)]; len(tagged) > 0; {
		field, wireType, size := protowire.ConsumeField(tagged)
		if size < 0 {
			return Envelope{}, nil, errMalformed
		}
		if field == fieldChunkOf && wireType == protowire.Fixed64Type {
			envelope.ChunkOf, _ = protowire.ConsumeFixed64(tagged[size-8:])
		}
		tagged = tagged[size:]
	}
	return envelope, data[payloadStart(data):], nil
}
