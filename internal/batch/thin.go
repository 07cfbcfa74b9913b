package batch

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// removedMember keeps a place in a batch: it has no payload, and says that it was compacted out.
var removedMember = []byte{0, 0, 0, 4, fieldMemberBytes << 3, 0, fieldMemberRemoved << 3, 1}

// Keyed is a payload that has been opened far enough to find its keys.
type Keyed struct {
	metadata               metadata
	payload, encoded, body []byte
}

// OpenKeys reports false for a batch whose members cannot be read, as when it is encrypted.
func OpenKeys(payload []byte) (k Keyed, readable bool) {
	var err error
	if k.encoded, k.body, err = split(payload); err != nil || k.metadata.decode(k.encoded) != nil {
		return k, false
	}
	m := &k.metadata
	if k.payload = payload; !m.has(fieldBatchSize) {
		return k, true
	} else if m.has(fieldEncryptionKeys) {
		return k, false
	}
	k.body, err = decompress(k.codec(), k.body, m.numbers[fieldPlainBytes])
	return k, err == nil && CheckMembers(k.body, int(m.numbers[fieldBatchSize])) == nil
}

func (k *Keyed) codec() pulsarpb.Metadata_Compression {
	return pulsarpb.Metadata_Compression(k.metadata.numbers[fieldCompression])
}

// Each visits the messages that have a key. A tombstone is one with nothing in it.
func (k *Keyed) Each(visit func(member int, key []byte, tombstone bool)) {
	m := &k.metadata
	if !m.has(fieldBatchSize) {
		if m.has(fieldKey) {
			visit(0, m.key, m.isEmpty(k.body))
		}
		return
	}
	body := k.body
	for i := range int(m.numbers[fieldBatchSize]) {
		var encoded, payload []byte
		encoded, payload, _, body, _ = nextMember(body) // They have been checked.
		for f := range fieldsOf(encoded) {
			if f.number == fieldMemberKey && f.text != nil {
				visit(i, f.text, len(payload) == 0)
				break
			}
		}
	}
}

// isEmpty is for a message that is no batch. Nothing is known of one that is encrypted.
func (m *metadata) isEmpty(body []byte) bool {
	compressed := m.numbers[fieldCompression] != 0 && m.has(fieldPlainBytes)
	return !m.has(fieldEncryptionKeys) && m.numbers[fieldChunks] <= 1 && (len(body) == 0 || compressed && m.numbers[fieldPlainBytes] == 0)
}

// Thin gives a batch with only some members, each in its place, and how many places it has. If that
// would be no smaller, it gives the batch as it is.
func (k *Keyed) Thin(keep entry.Members, compressor *Compressor) (payload []byte, members int) {
	var plain []byte
	for i, body := 0, k.body; i < keep.End(); i++ {
		_, _, _, rest, _ := nextMember(body) // They have been checked.
		if keep.Has(i) {
			plain = append(plain, body[:len(body)-len(rest)]...)
		} else {
			plain = append(plain, removedMember...)
		}
		body = rest
	}
	payload = make([]byte, metadataStart)
	for f := range fieldsOf(k.encoded) {
		if f.number != fieldCompression && f.number != fieldPlainBytes && f.number != fieldBatchSize {
			payload = append(payload, f.whole...)
		}
	}
	payload = appendNumber(appendNumber(payload, fieldPlainBytes, int64(len(plain))), fieldBatchSize, int64(keep.End()))
	compressor.Codec = k.codec()
	if smaller := compressor.compress(plain); smaller != nil {
		payload, plain = appendNumber(payload, fieldCompression, int64(compressor.Codec)), smaller
	}
	if len(payload)+len(plain) >= len(k.payload) {
		return k.payload, int(k.metadata.numbers[fieldBatchSize])
	}
	return seal(payload, plain), keep.End()
}

// WithNullValue gives a message that is empty, and no batch, the flag which says that it has no value. It gives any other as it is.
func WithNullValue(payload []byte) []byte {
	// No codec makes more of nothing.
	const mostCompressedBytes = 32
	encoded, body, err := split(payload)
	if err != nil || len(body) > mostCompressedBytes {
		return payload
	}
	var m metadata
	if m.decode(encoded) != nil || m.has(fieldBatchSize) || m.has(fieldNullValue) || !m.isEmpty(body) {
		return payload
	}
	for f := range fieldsOf(encoded) {
		if f.number == fieldProperty {
			return payload
		}
	}
	head := slices.Concat(make([]byte, metadataStart), encoded)
	return seal(appendNumberOrSize(head, fieldNullValue, protowire.VarintType, 1), body)
}
