package entry

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/uncleared"
)

// Draft is an entry on its way to the log. It has room for the envelope in front
// of the payload, so that the payload is never copied to gain one.
type Draft []byte

// NewDraft allocates a draft for a payload of the given size, all of which the caller must fill.
func NewDraft(payloadBytes int) Draft {
	d := Draft(uncleared.Bytes(envelopeBytes + maxTaggedBytes + payloadBytes))
	binary.BigEndian.PutUint16(d[4:], maxTaggedBytes)
	return d
}

// Payload is the part of the draft that the producer's bytes go in.
func (d Draft) Payload() []byte { return d[payloadStart(d):] }

// Shorten drops the first bytes of the payload. It comes before Describe.
func (d Draft) Shorten(bytes int) Draft {
	binary.BigEndian.PutUint16(d[bytes+4:], maxTaggedBytes)
	return d[bytes:]
}

// Describe fills in all but what Stamp does. It is called once, and its result replaces the draft.
func (d Draft) Describe(e *Envelope) Draft {
	var scratch [maxTaggedBytes]byte
	tagged := appendFixed(scratch[:0], fieldChunkOf, e.ChunkOf)
	tagged = appendVarint(tagged, fieldChunk, uint64(e.Chunk))
	tagged = appendFixed(tagged, fieldProducer, e.Producer)
	tagged = appendVarint(tagged, fieldSequence, uint64(e.Sequence))
	tagged = appendVarint(tagged, fieldHighest, uint64(e.Highest-e.Sequence))
	if e.Keyed {
		tagged = appendVarint(tagged, fieldKeyHash, uint64(e.KeyHash)+1)
	}
	tagged = appendVarint(tagged, fieldDue, uint64(e.DueMillis))
	tagged = appendFixed(tagged, fieldTxn, uint64(e.Txn))
	if e.For != 0 {
		tagged = appendVarint(appendFixed(tagged, fieldFor, e.For), fieldFollows, uint64(e.Follows))
	} else if e.Origin.Cluster != 0 {
		tagged = appendFixed(tagged, fieldCluster, uint64(e.Origin.Cluster))
		tagged = appendVarint(tagged, fieldEra, uint64(e.Origin.Era+1))
		tagged = appendVarint(tagged, fieldOriginSequence, uint64(e.Origin.Sequence))
	}

	d = d[maxTaggedBytes-len(tagged):]
	d[0], d[1], d[3] = envelopeVersion, byte(e.Format), 0
	d[2] = flag(e.Batch, flagBatch) | flag(e.Unordered, flagUnordered) | flag(e.Txn != 0, flagTracked) | flag(e.Idempotent, flagIdempotent) |
		flag(e.Lost, flagLost) | flag(e.Aborted, flagAborted) | flag(e.HasTTL, flagHasTTL) | flag(e.Moved, flagMoved)
	binary.BigEndian.PutUint16(d[4:], uint16(len(tagged)))
	binary.BigEndian.PutUint32(d[6:], e.Messages)
	clear(d[10:envelopeBytes])
	copy(d[envelopeBytes:], tagged)
	return d
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// A field that is zero is left out.
func appendFixed(tagged []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return tagged
	}
	return protowire.AppendFixed64(protowire.AppendTag(tagged, field, protowire.Fixed64Type), value)
}

func appendVarint(tagged []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return tagged
	}
	return protowire.AppendVarint(protowire.AppendTag(tagged, field, protowire.VarintType), value)
}

// StandIn is the draft of an entry that is lost, and follows so many others that are.
func StandIn(after int64) Draft {
	return NewDraft(0).Describe(&Envelope{Lost: true, Sequence: after, Highest: after})
}

// AbortMarker is the draft of an entry which says that a transaction is aborted.
func AbortMarker(id TxnID) Draft { return NewDraft(0).Describe(&Envelope{Txn: id, Aborted: true}) }

// Labelled is a copy of a described draft that also names its topic. So a ledger tells whose it is, should etcd forget.
func (d Draft) Labelled(topic string) Draft {
	label := protowire.AppendString(protowire.AppendTag(nil, fieldLabel, protowire.BytesType), topic)
	labelled := slices.Concat(d[:envelopeBytes], label, d[envelopeBytes:])
	binary.BigEndian.PutUint16(labelled[4:], uint16(payloadStart(d)-envelopeBytes+len(label)))
	return labelled
}

// Messages is what Describe was told.
func (d Draft) Messages() int { return int(binary.BigEndian.Uint32(d[6:])) }

// Txn is what Describe was told.
func (d Draft) Txn() TxnID {
	if d[2]&flagTracked == 0 {
		return 0
	}
	return d.Envelope().Txn
}

// Envelope is what has been filled in so far.
func (d Draft) Envelope() Envelope {
	envelope, _, err := Parse(d)
	if err != nil {
		panic(fmt.Sprintf("entry: used a draft that was not described: %v", err))
	}
	return envelope
}

// Stamp fills in what the log decides. tracked is that of the entry before.
// The draft must not change afterwards.
func (d Draft) Stamp(unixMillis, firstMessage, firstByte int64, tracked bool) Envelope {
	binary.BigEndian.PutUint64(d[10:], uint64(unixMillis))
	binary.BigEndian.PutUint64(d[18:], uint64(firstMessage))
	binary.BigEndian.PutUint64(d[26:], uint64(firstByte))
	envelope := d.Envelope()
	envelope.Tracked = envelope.Tracked || tracked || envelope.Delayed()
	d[2] |= flag(envelope.Tracked, flagTracked)
	return envelope
}
