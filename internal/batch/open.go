package batch

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// ttlProperty is queue.PropertyTTL.
const ttlProperty = "varve.ttl"

const fieldMemberKeyIsBase64 = 6

// Layout is where the members of a payload are. It keeps none of the payload alive, and never changes.
type Layout struct {
	// Sealed means that it is a batch whose members cannot be read, as when it is encrypted.
	Sealed bool
	// HasTTL means that one of its messages may have a time to live of its own.
	HasTTL bool

	codec pulsarpb.Metadata_Compression
	// plain is nil unless it is a batch that was compressed.
	plain []byte
	// starts has the end of the last too. It is nil unless there are members.
	starts []uint32
}

// Size is the memory that it takes.
func (l *Layout) Size() int { return 96 + len(l.plain) + 4*len(l.starts) }

// Opened is a stored payload whose messages can be looked at, and taken out.
type Opened struct {
	*Layout
	payload, encoded, body []byte
}

// Open decompresses a batch. It is the only costly step, which Layout.Of spares.
func Open(payload []byte) Opened {
	var m metadata
	encoded, body, err := split(payload)
	l := &Layout{Sealed: err != nil || m.decode(encoded) != nil}
	l.codec = pulsarpb.Metadata_Compression(m.numbers[fieldCompression])
	switch {
	case l.Sealed:
	case !m.has(fieldBatchSize):
		l.HasTTL = namesTTL(encoded)
	case m.has(fieldEncryptionKeys) || isTooCostlyApart(encoded, m.numbers[fieldBatchSize]):
		l.Sealed = true
	default:
		if body, err = decompress(l.codec, body, m.numbers[fieldPlainBytes]); err != nil || !l.index(body, m.numbers[fieldBatchSize]) {
			l = &Layout{Sealed: true}
		} else if l.codec != pulsarpb.Metadata_NONE {
			l.plain = body
		}
	}
	return l.Of(payload)
}

// isTooCostlyApart bounds what it takes to send each member alone, with its own copy of the batch's metadata. About 200,000 usual ones fit.
func isTooCostlyApart(encoded []byte, members uint64) bool {
	const mostBytes, frameBytes = 32 << 20, 64
	shared := uint64(frameBytes)
	for f := range fieldsOf(encoded) {
		if shared += 4; isShared(f.number) { // Each field costs time too.
			shared += uint64(len(f.whole))
		}
	}
	return min(members, MaxMessages)*shared > mostBytes
}

func (l *Layout) index(body []byte, count uint64) (sound bool) {
	if count < 1 || count > uint64(len(body)/4) {
		return false
	}
	l.starts = make([]uint32, 1, count+1)
	for rest := body; count > 0; count-- {
		var head []byte
		if head, rest, sound = skipMember(rest); !sound {
			return false
		}
		l.starts, l.HasTTL = append(l.starts, uint32(len(body)-len(rest))), l.HasTTL || namesTTL(head)
	}
	return true
}

func namesTTL(head []byte) bool {
	return len(head) > len(ttlProperty)+6 && bytes.Contains(head, []byte(ttlProperty))
}

// anyNamesTTL takes the members of a batch.
func anyNamesTTL(body []byte) bool {
	for {
		// Most have no key and no properties, so their heads are short and begin with their size.
		for len(body) > 6 && body[4] == fieldMemberBytes<<3 && binary.BigEndian.Uint32(body) <= uint32(len(ttlProperty))+6 {
			next := 4 + int(body[3]) + int(body[5]&0x7f)
			if body[5] >= 0x80 {
				next += int(body[6]) << 7
			}
			if body[5]&body[6] >= 0x80 || next > len(body) {
				break
			}
			body = body[next:]
		}
		head, rest, sound := skipMember(body)
		if body = rest; !sound || namesTTL(head) {
			return sound
		}
	}
}

// skipMember is nextMember for every batch that is published. It goes quickly through fields as clients write them.
func skipMember(body []byte) (head, rest []byte, sound bool) {
	if len(body) < 4 || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-4) {
		return nil, nil, false
	}
	end, payloadBytes := 4+int(binary.BigEndian.Uint32(body)), uint64(0)
	for at := 4; at < end; {
		tag := body[at]
		value, size := binary.Uvarint(body[at+1 : end])
		at += 1 + size
		switch isOther := 1<<3 <= tag && tag < 0x80 && tag>>3 != fieldMemberBytes && size > 0; {
		case tag == fieldMemberBytes<<3 && size > 0:
			payloadBytes = value
		case isOther && tag&7 == byte(protowire.VarintType):
		case isOther && tag&7 == byte(protowire.BytesType) && value <= uint64(end-at):
			at += int(value)
		default:
			head, _, _, rest, err := nextMember(body)
			return head, rest, err == nil
		}
	}
	if payloadBytes > uint64(len(body)-end) {
		return nil, nil, false
	}
	return body[4:end], body[end+int(payloadBytes):], true
}

// Of takes the payload that it was made from.
func (l *Layout) Of(payload []byte) Opened {
	o := Opened{Layout: l, payload: payload}
	if o.encoded, o.body, _ = split(payload); l.plain != nil { // One that cannot be split is sealed.
		o.body = l.plain
	}
	return o
}

// IsDivisible reports whether it has members that can be taken out. Anything else is treated as one message.
func (l *Layout) IsDivisible() bool { return l.starts != nil }

// Len is how many messages can be told apart in it.
func (l *Layout) Len() int { return max(len(l.starts)-1, 1) }

func (o *Opened) member(i int) (head, payload []byte) {
	whole := o.body[o.starts[i]:o.starts[i+1]]
	end := 4 + binary.BigEndian.Uint32(whole)
	return whole[4:end], whole[end:]
}

// Payload is a message's own bytes. Those of one that is no member may be compressed or encrypted.
func (o *Opened) Payload(i int) []byte {
	if !o.IsDivisible() {
		return o.body
	}
	_, payload := o.member(i)
	return payload
}

// Head is a message's key and properties.
type Head struct {
	encoded  []byte
	isMember bool
}

// Head is that of the entry itself, unless it is divisible.
func (o *Opened) Head(i int) Head {
	if !o.IsDivisible() {
		return Head{encoded: o.encoded}
	}
	head, _ := o.member(i)
	return Head{head, true}
}

func (h Head) fields() (key, isBase64, property protowire.Number) {
	if h.isMember {
		return fieldMemberKey, fieldMemberKeyIsBase64, fieldMemberProperty
	}
	return fieldKey, fieldKeyIsBase64, fieldProperty
}

// SentKey is as it travels, and chooses a partition.
func (h Head) SentKey() (key []byte, isBase64 bool) {
	keyField, base64Field, _ := h.fields()
	for f := range fieldsOf(h.encoded) {
		switch f.number {
		case keyField:
			key = f.text
		case base64Field:
			isBase64 = f.whole[len(f.whole)-1] != 0
		}
	}
	return key, isBase64
}

// Key is empty if it has none.
func (h Head) Key() []byte {
	key, isBase64 := h.SentKey()
	if isBase64 {
		if decoded, err := base64.StdEncoding.AppendDecode(nil, key); err == nil {
			return decoded
		}
	}
	return key
}

// Properties yields each name and value.
func (h Head) Properties() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		_, _, propertyField := h.fields()
		for f := range fieldsOf(h.encoded) {
			if f.number == propertyField && !yield(f.pair()) {
				return
			}
		}
	}
}

// Property is the last of a name, as it is to clients.
func (h Head) Property(wanted string) (value []byte, found bool) {
	for name, each := range h.Properties() {
		if string(name) == wanted {
			value, found = each, true
		}
	}
	return value, found
}

// Bytes is what a member takes in a batch that is not compressed.
func (l *Layout) Bytes(member int) int { return int(l.starts[member+1] - l.starts[member]) }

// Plain is a message's payload, unless that is encrypted or a chunk.
func (o *Opened) Plain(i int) (payload []byte, readable bool) {
	if o.IsDivisible() || o.Sealed {
		return o.Payload(i), !o.Sealed
	}
	metadata, body, err := Unpack(o.payload)
	return body, err == nil && len(metadata.GetEncryptionKeys()) == 0 && metadata.GetChunks() <= 1
}
