package batch

import (
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// field is one of an encoded message's. Its text is nil unless it is a string or a message.
type field struct {
	number      protowire.Number
	whole, text []byte
}

// fieldsOf stops at anything malformed.
func fieldsOf(encoded []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(encoded) > 0 {
			number, wireType, size := protowire.ConsumeField(encoded)
			if size < 0 {
				return
			}
			f := field{number: number, whole: encoded[:size]}
			if wireType == protowire.BytesType {
				_, _, tagBytes := protowire.ConsumeTag(encoded)
				f.text, _ = protowire.ConsumeBytes(encoded[tagBytes:])
			}
			if encoded = encoded[size:]; !yield(f) {
				return
			}
		}
	}
}

func (f field) pair() (name, value []byte) {
	for part := range fieldsOf(f.text) {
		switch part.number {
		case 1:
			name = part.text
		case 2:
			value = part.text
		}
	}
	return name, value
}

func appendNumberOrSize(dst []byte, field protowire.Number, kind protowire.Type, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, kind), value)
}

func appendNumber(dst []byte, field protowire.Number, value int64) []byte {
	return appendNumberOrSize(dst, field, protowire.VarintType, uint64(value))
}

func appendText(dst []byte, number protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(dst, number, protowire.BytesType), text)
}

func appendProperty(dst []byte, field protowire.Number, name, value string) []byte {
	dst = appendNumberOrSize(dst, field, protowire.BytesType, uint64(2+protowire.SizeBytes(len(name))+protowire.SizeBytes(len(value))))
	return appendText(appendText(dst, 1, name), 2, value)
}

// seal takes a head that has its metadata after room for the checksum and the size.
func seal(head, body []byte) []byte {
	binary.BigEndian.PutUint32(head[ChecksumBytes:], uint32(len(head)-metadataStart))
	payload := append(head, body...) //nolint:gocritic // The head is used up.
	AddChecksum(payload)
	return payload
}
