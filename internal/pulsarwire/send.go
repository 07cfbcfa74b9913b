package pulsarwire

import (
	"encoding/binary"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// plainSend holds a SEND, which comes once per entry, without the allocations of the generated code.
type plainSend struct {
	kind                        pulsarpb.Kind
	body                        pulsarpb.Send
	producer, sequence, highest uint64
	messages                    int32
}

// decode takes only the usual form, and leaves anything else to the generated code.
func (s *plainSend) decode(encoded []byte, into *pulsarpb.Command) bool {
	const kind, kindTag, bodyTag, headBytes = byte(pulsarpb.Kind_KIND_SEND), 1 << 3, byte(pulsarpb.Kind_KIND_SEND)<<3 | 2, 4
	if len(encoded) < headBytes || len(encoded) > 0x7f || [headBytes]byte(encoded) != [...]byte{kindTag, kind, bodyTag, byte(len(encoded) - headBytes)} {
		return false
	}
	s.body.Producer, s.body.Sequence, s.body.Messages, s.body.HighestSequence = nil, nil, nil, nil
	for fields := encoded[headBytes:]; len(fields) > 0; {
		value, size := binary.Uvarint(fields[1:])
		if size <= 0 {
			return false
		}
		switch fields[0] {
		case 1 << 3:
			s.producer, s.body.Producer = value, &s.producer
		case 2 << 3:
			s.sequence, s.body.Sequence = value, &s.sequence
		case 3 << 3:
			s.messages, s.body.Messages = int32(value), &s.messages
		case 6 << 3:
			s.highest, s.body.HighestSequence = value, &s.highest
		default:
			return false
		}
		fields = fields[1+size:]
	}
	if s.body.Producer == nil || s.body.Sequence == nil {
		return false
	}
	s.kind, into.Kind, into.Send = pulsarpb.Kind_KIND_SEND, &s.kind, &s.body
	return true
}
