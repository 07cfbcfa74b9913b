package swarm

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// A message is its number in its topic, as package message has it, a hash of the topic's name, and random bytes.
const stampBytes = 16

// Fields of a payload's metadata, and of a batch member's.
const producerField, sequenceField, timeField, plainBytesField, batchSizeField, memberBytesField = 1, 2, 3, 9, 11, 3

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	noise      = sync.OnceValue(func() []byte {
		data := make([]byte, 2*pulsarwire.MaxMessageBytes)
		_, _ = rand.Read(data) // It never fails.
		return data
	})
)

// Shape is that of an entry. One of a single message is not a batch.
type Shape struct {
	// MessageBytes is at least 16.
	Messages, MessageBytes int64
}

// Bytes is the size of its messages together.
func (s Shape) Bytes() int64 { return s.Messages * s.MessageBytes }

func tagOf(topic string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(topic)) // It never fails.
	return hash.Sum64()
}

func appendNumber(dst []byte, field protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), uint64(value))
}

// appendSend appends a whole frame, with the messages from first on.
func (s Shape) appendSend(dst []byte, producer, tag uint64, first int64) []byte {
	var metadataRoom, memberRoom [64]byte
	metadata := protowire.AppendString(protowire.AppendTag(metadataRoom[:0], producerField, protowire.BytesType), "swarm")
	metadata = appendNumber(appendNumber(metadata, sequenceField, first), timeField, time.Now().UnixMilli())
	member, bodyBytes := memberRoom[:0], s.Bytes()
	if s.Messages > 1 {
		member = appendNumber(memberRoom[:4], memberBytesField, s.MessageBytes)
		binary.BigEndian.PutUint32(member, uint32(len(member)-4))
		bodyBytes += s.Messages * int64(len(member))
		metadata = appendNumber(appendNumber(metadata, plainBytesField, bodyBytes), batchSizeField, s.Messages)
	}
	payloadBytes := batch.ChecksumBytes + 4 + len(metadata) + int(bodyBytes)
	kind, sequence, messages := pulsarpb.Kind_KIND_SEND, uint64(first), int32(s.Messages)
	dst = pulsarwire.AppendCommand(dst, &pulsarpb.Command{Kind: &kind, Send: &pulsarpb.Send{Producer: &producer, Sequence: &sequence, Messages: &messages}}, payloadBytes)

	start := len(dst)
	dst = slices.Grow(dst, payloadBytes)[:start+batch.ChecksumBytes]
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(metadata))), metadata...)
	random := noise()[(tag+uint64(first*s.MessageBytes))%pulsarwire.MaxMessageBytes:]
	for i := range s.Messages {
		dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(dst, member...), uint64(first+i)), tag)
		dst = append(dst, random[i*s.MessageBytes+stampBytes:(i+1)*s.MessageBytes]...)
	}
	batch.AddChecksum(dst[start:])
	return dst
}

// check verifies a delivered payload and each message in it, and gives the first one's number.
func (s Shape) check(payload []byte, tag uint64) (first int64, err error) {
	if len(payload) < batch.ChecksumBytes || crc32.Checksum(payload[batch.ChecksumBytes:], castagnoli) != binary.BigEndian.Uint32(payload[2:]) {
		return 0, batch.ErrChecksum
	}
	_, rest, _ := cutSized(payload[batch.ChecksumBytes:])
	for i := range s.Messages {
		if s.Messages > 1 {
			_, rest, _ = cutSized(rest)
		}
		if int64(len(rest)) < s.MessageBytes {
			return 0, errors.New("an entry is shorter than was sent")
		}
		number := int64(binary.BigEndian.Uint64(rest))
		if i == 0 {
			first = number
		}
		if binary.BigEndian.Uint64(rest[8:]) != tag {
			return 0, errors.New("a message of another topic arrived")
		} else if number != first+i {
			return 0, fmt.Errorf("a batch has message %d in place of %d", number, first+i)
		}
		rest = rest[s.MessageBytes:]
	}
	if len(rest) > 0 {
		return 0, errors.New("an entry is longer than was sent")
	}
	return first, nil
}
