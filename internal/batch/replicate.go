package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
)

const (
	// positionProperty is where Pulsar's replicators put an entry's source position.
	positionProperty = "__MSG_PROP_REPL_SOURCE_POSITION"
	// maxPosition leaves room to count on from any that is accepted.
	maxPosition = 1 << 62
	// OutboundBytes is the most that Outbound adds to a payload.
	OutboundBytes = 384

	metadataStart = ChecksumBytes + 4
)

// ErrMarker means that a replicator sent something which is not a message.
var ErrMarker = errors.New("it is a marker")

// position is the value of a field that is the position's property.
func (f field) position() (value []byte, found bool) {
	if f.number != fieldProperty {
		return nil, false
	}
	name, value := f.pair()
	return value, string(name) == positionProperty
}

// SchemaVersion is that which a stored payload's messages name, if any.
func SchemaVersion(payload []byte) (version []byte) {
	encoded, _, _ := split(payload) // One that is malformed names none.
	for f := range fieldsOf(encoded) {
		if f.number == fieldSchemaVersion {
			version = f.text
		}
	}
	return version
}

// Outbound gives a stored payload as it goes from one cluster to another: a new head, and then its own
// body. They are nil if its producer did not mean it for that cluster. schemaVersion is its schema's there, or empty for none.
func Outbound(payload []byte, from, to string, at entry.Position, schemaVersion []byte) (head, body []byte, err error) {
	encoded, body, err := split(payload)
	if err != nil {
		return nil, nil, err
	}
	head = make([]byte, metadataStart, metadataStart+len(encoded)+len(from)+len(positionProperty)+64)
	limited, wanted := false, false
	for f := range fieldsOf(encoded) {
		if f.number == fieldReplicateTo && f.text != nil {
			limited, wanted = true, wanted || string(f.text) == to
		}
		// An application may have copied another message's properties, and Pulsar goes by the first position that it finds.
		// A transaction's id means nothing there.
		if _, stale := f.position(); !stale && f.number != fieldTxnLow && f.number != fieldTxnHigh && f.number != fieldSchemaVersion {
			head = append(head, f.whole...)
		}
	}
	if limited && !wanted {
		return nil, nil, nil
	}
	if len(schemaVersion) > 0 {
		head = appendText(head, fieldSchemaVersion, string(schemaVersion))
	}
	var scratch [96]byte
	property := appendText(appendText(scratch[:0], 1, positionProperty), 2, at.String())
	head = protowire.AppendBytes(protowire.AppendTag(appendText(head, fieldReplicatedFrom, from), fieldProperty, protowire.BytesType), property)
	binary.BigEndian.PutUint16(head, checksumMagic)
	binary.BigEndian.PutUint32(head[ChecksumBytes:], uint32(len(head)-metadataStart))
	binary.BigEndian.PutUint32(head[2:], crc32.Update(crc32.Checksum(head[ChecksumBytes:], castagnoli), castagnoli, body))
	return head, body, nil
}

// Inbound is Inspect for what a cluster's replicator sends. It moves the position from the properties, where
// consumers would see it, to the envelope. The payload then starts so many bytes further on.
func Inbound(payload []byte, from string) (e entry.Envelope, shorter int, err error) {
	var m metadata
	if err := m.read(payload); err != nil {
		return e, 0, err
	} else if m.has(fieldMarker) {
		return e, 0, ErrMarker
	} else if string(m.from) != from {
		return e, 0, fmt.Errorf("the link is from cluster %s, and the message is marked as from %.255q", from, m.from)
	}
	if e, err = m.describe(); err != nil {
		return e, 0, err
	}
	e.Origin.Era = entry.NoEra
	encoded, _, _ := split(payload) // It has just been read.
	var scratch [512]byte
	kept := scratch[:0]
	for f := range fieldsOf(encoded) {
		// The replicator's is the last.
		if value, found := f.position(); found {
			e.Origin, err = parsePosition(value)
		} else {
			kept = append(kept, f.whole...)
		}
	}
	if shorter = len(encoded) - len(kept); err == nil && shorter > 0 {
		copy(encoded[shorter:], kept)
		binary.BigEndian.PutUint32(payload[shorter+ChecksumBytes:], uint32(len(kept)))
		AddChecksum(payload[shorter:])
	}
	return e, shorter, err
}

func parsePosition(text []byte) (entry.Position, error) {
	first, second, _ := bytes.Cut(text, []byte(":"))
	era, eraErr := strconv.ParseUint(string(first), 10, 63)
	sequence, sequenceErr := strconv.ParseUint(string(second), 10, 63)
	if eraErr != nil || sequenceErr != nil || max(era, sequence) > maxPosition {
		return entry.Position{}, fmt.Errorf("the source position %.64q is not two numbers with a colon between", text)
	}
	return entry.Position{Era: int64(era), Sequence: int64(sequence)}, nil
}
