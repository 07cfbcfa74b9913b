package entry

import (
	"encoding/binary"
	"errors"
	"fmt"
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
const (
	envelopeVersion = 1
	envelopeBytes   = 26
	flagBatch       = 1
)

// Format says which protocol's encoding a payload is in.
type Format uint8

// FormatPulsar is what follows the command in a Pulsar SEND, from the checksum's magic on.
const FormatPulsar Format = 1

// Envelope holds what the broker needs to know of an entry without parsing its payload.
type Envelope struct {
	Format   Format
	Batch    bool
	Messages uint32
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
func (d Draft) Payload() []byte { return d[envelopeBytes:] }

// Describe fills in what the protocol front knows.
func (d Draft) Describe(format Format, messages uint32, batch bool) {
	d[0], d[1], d[2] = envelopeVersion, byte(format), 0
	if batch {
		d[2] = flagBatch
	}
	binary.BigEndian.PutUint32(d[6:], messages)
}

// Stamp fills in what the log decides. The draft must not change afterwards.
func (d Draft) Stamp(unixMillis, firstMessage int64) Envelope {
	binary.BigEndian.PutUint64(d[10:], uint64(unixMillis))
	binary.BigEndian.PutUint64(d[18:], uint64(firstMessage))
	return decodeEnvelope(d)
}

var errShortEnvelope = errors.New("entry is shorter than its envelope")

// Parse splits a stored entry. The payload aliases data.
func Parse(data []byte) (Envelope, []byte, error) {
	if len(data) > 0 && data[0] != envelopeVersion {
		return Envelope{}, nil, fmt.Errorf("entry has envelope version %d, and this binary knows only %d", data[0], envelopeVersion)
	}
	if len(data) < envelopeBytes {
		return Envelope{}, nil, errShortEnvelope
	}
	payloadAt := envelopeBytes + int(binary.BigEndian.Uint16(data[4:]))
	if len(data) < payloadAt {
		return Envelope{}, nil, errShortEnvelope
	}
	return decodeEnvelope(data), data[payloadAt:], nil
}

func decodeEnvelope(data []byte) Envelope {
	return Envelope{
		Format:       Format(data[1]),
		Batch:        data[2]&flagBatch != 0,
		Messages:     binary.BigEndian.Uint32(data[6:]),
		UnixMillis:   int64(binary.BigEndian.Uint64(data[10:])),
		FirstMessage: int64(binary.BigEndian.Uint64(data[18:])),
	}
}
