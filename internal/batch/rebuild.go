package batch

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/zlib"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// recompressBytes is the least of a compressed batch that is compressed again.
const recompressBytes = 16 << 10

// Edit is what changes as messages are taken out of a payload. The zero value is nothing.
type Edit struct {
	// Moved is for another topic. It leaves out the transaction, the clusters and the schema's version, and with Undelayed the due time.
	Moved, Undelayed bool
	// SchemaVersion is empty for none.
	SchemaVersion []byte
	// ChunkedID, if set, names the message that a chunk is of.
	ChunkedID string
	// Removes picks properties to leave out, and Adds gives a message more, as names and values in turn. Both or neither are set.
	Removes func(name []byte) bool
	Adds    func(member int) []string
}

func (e *Edit) leavesOut(number protowire.Number) bool {
	switch number {
	case fieldTxnLow, fieldTxnHigh, fieldReplicatedFrom, fieldReplicateTo, fieldSchemaVersion:
		return e.Moved
	}
	return number == fieldDeliverAt && e.Undelayed || number == fieldChunkedID && e.ChunkedID != ""
}

func (e *Edit) appendHead(dst []byte, h Head, member int) []byte {
	_, _, propertyField := h.fields()
	for f := range fieldsOf(h.encoded) {
		if f.number == propertyField && e.Removes != nil {
			if name, _ := f.pair(); e.Removes(name) {
				continue
			}
		}
		if h.isMember || !e.leavesOut(f.number) {
			dst = append(dst, f.whole...)
		}
	}
	if e.Adds != nil {
		for pair := range slices.Chunk(e.Adds(member), 2) {
			dst = appendProperty(dst, propertyField, pair[0], pair[1])
		}
	}
	return dst
}

func (e *Edit) appendSchema(head []byte) []byte {
	if len(e.SchemaVersion) == 0 {
		return head
	}
	return appendText(head, fieldSchemaVersion, string(e.SchemaVersion))
}

// Rebuild gives a payload with only some members, which it must have, in their order. One that is not divisible comes whole.
func (o *Opened) Rebuild(members entry.Members, edit Edit) []byte {
	if !o.IsDivisible() {
		head := edit.appendSchema(edit.appendHead(make([]byte, metadataStart), o.Head(0), 0))
		if edit.ChunkedID != "" {
			head = appendText(head, fieldChunkedID, edit.ChunkedID)
		}
		return seal(head, o.body)
	}
	size := 0
	for i := range members.All() {
		size += o.Bytes(i)
	}
	var scratch [256]byte
	head := o.appendBatchHead(scratch[:metadataStart], &edit, o.Head(members.First()))
	// The members follow room for the head, so that they are copied once.
	const sizesBytes = 2 * (1 + binary.MaxVarintLen64)
	room := len(head) + sizesBytes
	buffer, hasTTL := make([]byte, room, room+size), false
	for i := range members.All() {
		encoded, payload := o.member(i)
		start := len(buffer)
		if buffer = append(buffer, 0, 0, 0, 0); edit.Adds == nil {
			buffer = append(buffer, encoded...)
		} else {
			buffer = edit.appendHead(buffer, o.Head(i), i)
		}
		binary.BigEndian.PutUint32(buffer[start:], uint32(len(buffer)-start-4))
		hasTTL = hasTTL || edit.Moved && o.HasTTL && namesTTL(buffer[start:])
		buffer = append(buffer, payload...)
	}
	head = appendNumber(appendNumber(head, fieldPlainBytes, int64(len(buffer)-room)), fieldBatchSize, int64(members.Count()))
	if smaller := o.recompress(buffer[room:]); smaller != nil {
		if head = appendNumber(head, fieldCompression, int64(o.codec)); hasTTL {
			head = appendProperty(head, fieldProperty, ttlProperty, "")
		}
		return seal(slices.Clone(head), smaller)
	}
	binary.BigEndian.PutUint32(head[ChecksumBytes:], uint32(len(head)-metadataStart))
	payload := buffer[room-len(head):]
	copy(payload, head)
	AddChecksum(payload)
	return payload
}

// isShared reports whether a field of a batch's metadata goes into each part of it.
func isShared(number protowire.Number) bool {
	switch number {
	case fieldCompression, fieldPlainBytes, fieldBatchSize, fieldProperty, fieldKey, fieldKeyIsBase64, fieldOrderingKey:
		return false
	}
	return true
}

// appendBatchHead leaves out what a client has copied from the first member. Brokers deal a batch that is stored by the key of its own first.
func (o *Opened) appendBatchHead(head []byte, edit *Edit, first Head) []byte {
	for f := range fieldsOf(o.encoded) {
		if isShared(f.number) && !edit.leavesOut(f.number) {
			head = append(head, f.whole...)
		}
	}
	if !edit.Moved {
		return head
	}
	if key, isBase64 := first.SentKey(); key != nil {
		if head = appendText(head, fieldKey, string(key)); isBase64 {
			head = appendNumber(head, fieldKeyIsBase64, 1)
		}
	}
	var orderingKey []byte
	for f := range fieldsOf(first.encoded) {
		if f.number == fieldMemberOrderingKey {
			orderingKey = f.text
		}
	}
	if orderingKey != nil {
		head = appendText(head, fieldOrderingKey, string(orderingKey))
	}
	return edit.appendSchema(head)
}

// recompress keeps a part from outgrowing a frame. It is nil where that is not worth it.
func (o *Opened) recompress(plain []byte) (smaller []byte) {
	switch {
	case o.codec == pulsarpb.Metadata_NONE || len(plain) < min(recompressBytes, len(o.payload)):
	case o.codec == pulsarpb.Metadata_ZLIB:
		var out bytes.Buffer
		writer := zlib.NewWriter(&out)
		_, _ = writer.Write(plain) // Neither can fail, into memory.
		_ = writer.Close()
		smaller = out.Bytes()
	default:
		smaller = encode(o.codec, nil, plain)
	}
	if len(smaller) == 0 || len(smaller) >= len(plain) {
		return nil
	}
	return smaller
}

// SchemaVersion is that which its messages name, if any.
func (o *Opened) SchemaVersion() []byte { return SchemaVersion(o.payload) }
