package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// Fields of a member's metadata.
const (
	fieldMemberProperty    = 1
	fieldMemberKey         = 2
	fieldMemberBytes       = 3
	fieldMemberRemoved     = 4
	fieldMemberEventTime   = 5
	fieldMemberOrderingKey = 7
	fieldMemberSequence    = 8
)

var errMembers = errors.New("the batch's members are malformed")

// Unpack returns a payload's metadata, and what follows it. That is decompressed, unless it
// is encrypted or a chunk.
func Unpack(payload []byte) (*pulsarpb.Metadata, []byte, error) {
	encoded, body, err := split(payload)
	if err != nil {
		return nil, nil, err
	}
	metadata := &pulsarpb.Metadata{}
	if err := metadata.UnmarshalVT(encoded); err != nil {
		return nil, nil, fmt.Errorf("malformed message metadata: %w", err)
	}
	if len(metadata.GetEncryptionKeys()) == 0 && metadata.GetChunks() <= 1 {
		body, err = decompress(metadata.GetCompression(), body, uint64(metadata.GetPlainBytes()))
	}
	return metadata, body, err
}

// Join gives the payload of a message whose chunks have been unpacked and put end to end.
func Join(metadata *pulsarpb.Metadata, chunks []byte) ([]byte, error) {
	return decompress(metadata.GetCompression(), chunks, uint64(metadata.GetPlainBytes()))
}

// IsEncrypted takes a payload that has been inspected.
func IsEncrypted(payload []byte) bool {
	var m metadata
	encoded, _, err := split(payload)
	return err == nil && m.decode(encoded) == nil && m.has(fieldEncryptionKeys)
}

// Sequences is the least and greatest sequence id among a batch's members, if they can be read and all have one.
func Sequences(payload []byte) (least, greatest int64, known bool) {
	var m metadata
	encoded, body, err := split(payload)
	if err != nil || m.decode(encoded) != nil || m.has(fieldEncryptionKeys) {
		return 0, 0, false
	}
	if body, err = decompress(pulsarpb.Metadata_Compression(m.numbers[fieldCompression]), body, m.numbers[fieldPlainBytes]); err != nil {
		return 0, 0, false
	}
	for least = math.MaxInt64; len(body) > 0; {
		var sequence int64
		if _, _, sequence, body, err = nextMember(body); err != nil || sequence < 0 {
			return 0, 0, false
		}
		least, greatest = min(least, sequence), max(greatest, sequence)
	}
	return least, greatest, least <= greatest
}

// EachMember visits the messages of a batch that has been unpacked.
func EachMember(body []byte, visit func(*pulsarpb.Member, []byte)) (err error) {
	for len(body) > 0 {
		var encoded, payload []byte
		if encoded, payload, _, body, err = nextMember(body); err != nil {
			return err
		}
		member := &pulsarpb.Member{}
		if member.UnmarshalVT(encoded) != nil {
			return errMembers
		}
		visit(member, payload)
	}
	return nil
}

// CheckMembers makes sure that an unpacked batch has so many.
func CheckMembers(body []byte, count int) (err error) {
	if count < 1 {
		return errMembers
	}
	for i := 0; i < count && err == nil; i++ {
		_, _, _, body, err = nextMember(body)
	}
	return err
}

// NextMember reads the first message of what CheckMembers has passed. Its bytes are not copied.
func NextMember(body []byte, into *Message) (rest []byte) {
	encoded, payload, _, rest, _ := nextMember(body)
	*into = Message{Payload: payload[:len(payload):len(payload)]}
	for f := range fieldsOf(encoded) {
		switch f.number {
		case fieldMemberKey:
			into.Key = string(f.text)
		case fieldMemberOrderingKey:
			into.OrderingKey = slices.Clip(f.text)
		case fieldMemberEventTime:
			millis, _ := protowire.ConsumeVarint(f.whole[1:])
			into.EventMillis = int64(millis)
		case fieldMemberProperty:
			name, value := f.pair()
			if into.Properties == nil {
				into.Properties = map[string]string{}
			}
			into.Properties[string(name)] = string(value)
		}
	}
	return rest
}

// nextMember reads a u32 size, that much metadata, and the payload whose size the metadata gives.
// The sequence id is -1 if it has none.
func nextMember(body []byte) (metadata, payload []byte, sequence int64, rest []byte, err error) {
	if len(body) < 4 || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-4) {
		return nil, nil, 0, nil, errMembers
	}
	end := 4 + int(binary.BigEndian.Uint32(body))
	var payloadBytes uint64
	sequence = -1
	for fields := body[4:end]; len(fields) > 0; {
		field, wireType, size := protowire.ConsumeTag(fields)
		if size < 0 || wireType == protowire.StartGroupType {
			return nil, nil, 0, nil, errMembers
		}
		var value uint64
		if fields = fields[size:]; wireType == protowire.VarintType {
			value, size = protowire.ConsumeVarint(fields)
		} else {
			size = protowire.ConsumeFieldValue(field, wireType, fields)
		}
		if size < 0 {
			return nil, nil, 0, nil, errMembers
		}
		switch fields = fields[size:]; field {
		case fieldMemberBytes:
			payloadBytes = value
		case fieldMemberSequence:
			sequence = int64(value)
		}
	}
	if payloadBytes > uint64(len(body)-end) {
		return nil, nil, 0, nil, errMembers
	}
	return body[4:end], body[end:][:payloadBytes], sequence, body[end:][payloadBytes:], nil
}
