package batch

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// maxBuiltMessages is as many as a broker takes partial acknowledgements of before it has sent the batch.
	maxBuiltMessages = 1000
	// fixedHeadBytes covers the checksum, the metadata's size, its numbers, and word of a time to live.
	fixedHeadBytes = metadataStart + 80
	// textOverheadBytes covers a tag and a length.
	textOverheadBytes = 7
)

// Message is one of a batch.
type Message struct {
	Payload, OrderingKey []byte
	Key                  string
	Properties           map[string]string
	// Each is zero for none.
	EventMillis, DueMillis int64
	Clusters               []string
}

// Builder makes the payload of a batch. It can be used again after Reset.
type Builder struct {
	Producer string
	// MixesKeys lets in messages of any key. A broker then deals the whole batch by the first.
	MixesKeys bool
	// SchemaVersion is nil for none.
	SchemaVersion *int64

	// The members follow room for the head, so that sealing copies nothing.
	buffer      []byte
	room, count int
	hasTTL      bool
	// first has what the whole batch shares.
	first Message
}

// Count is how many messages it has.
func (b *Builder) Count() int { return b.count }

// Capacity is the memory that it holds.
func (b *Builder) Capacity() int { return cap(b.buffer) }

// Reset keeps the memory.
func (b *Builder) Reset() { b.count = 0 }

// Takes reports whether a message can join the others, in a payload of at most so many bytes.
func (b *Builder) Takes(m *Message, bytes int) bool {
	return b.count < maxBuiltMessages && len(b.buffer)+memberBytes(m) <= bytes && m.DueMillis == b.first.DueMillis && slices.Equal(m.Clusters, b.first.Clusters) &&
		(b.MixesKeys || m.Key == b.first.Key && string(m.OrderingKey) == string(b.first.OrderingKey))
}

// BytesAlone is at least the size of a batch of one message.
func BytesAlone(producer string, m *Message) int { return headBytes(producer, m) + memberBytes(m) }

func headBytes(producer string, m *Message) int {
	size := fixedHeadBytes + 3*textOverheadBytes + len(producer) + len(m.Key) + len(m.OrderingKey)
	for _, cluster := range m.Clusters {
		size += textOverheadBytes + len(cluster)
	}
	return size
}

func memberBytes(m *Message) int {
	size := 4 + 17 + 2*textOverheadBytes + len(m.Key) + len(m.OrderingKey) + len(m.Payload)
	if len(m.Properties) > 0 {
		for name, value := range m.Properties {
			size += 3*textOverheadBytes + len(name) + len(value)
		}
	}
	return size
}

// Add copies a message, which must be the first or one that it Takes.
func (b *Builder) Add(m *Message) {
	if b.count++; b.count == 1 {
		b.room, b.hasTTL = headBytes(b.Producer, m), false
		b.buffer = slices.Grow(b.buffer[:0], b.room+memberBytes(m))[:b.room]
		b.first = Message{Key: m.Key, OrderingKey: append(b.first.OrderingKey[:0], m.OrderingKey...), DueMillis: m.DueMillis, Clusters: append(b.first.Clusters[:0], m.Clusters...)}
	}
	start, encoded := len(b.buffer), binary.BigEndian.AppendUint32(b.buffer, 0)
	if len(m.Properties) > 0 {
		for name, value := range m.Properties {
			encoded, b.hasTTL = appendProperty(encoded, fieldMemberProperty, name, value), b.hasTTL || name == ttlProperty
		}
	}
	encoded = appendKeys(encoded, m, fieldMemberKey, fieldMemberOrderingKey)
	if encoded = appendNumber(encoded, fieldMemberBytes, int64(len(m.Payload))); m.EventMillis != 0 {
		encoded = appendNumber(encoded, fieldMemberEventTime, m.EventMillis)
	}
	binary.BigEndian.PutUint32(encoded[start:], uint32(len(encoded)-start-4))
	b.buffer = encoded
	b.buffer = append(b.buffer, m.Payload...)
}

func appendKeys(dst []byte, m *Message, key, orderingKey protowire.Number) []byte {
	if m.Key != "" {
		dst = appendText(dst, key, m.Key)
	}
	if len(m.OrderingKey) > 0 {
		dst = protowire.AppendBytes(protowire.AppendTag(dst, orderingKey, protowire.BytesType), m.OrderingKey)
	}
	return dst
}

// Seal ends the batch. The payload is good until Reset. compressor may be nil.
func (b *Builder) Seal(sequence, publishMillis int64, compressor *Compressor) []byte {
	var scratch [256]byte
	head := appendText(append(scratch[:0], make([]byte, metadataStart)...), fieldProducerName, b.Producer)
	head = appendNumber(appendNumber(head, fieldSequence, sequence), fieldPublishTime, publishMillis)
	head = appendNumber(appendNumber(head, fieldPlainBytes, int64(len(b.buffer)-b.room)), fieldBatchSize, int64(b.count))
	if head = appendKeys(head, &b.first, fieldKey, fieldOrderingKey); b.first.DueMillis != 0 {
		head = appendNumber(head, fieldDeliverAt, b.first.DueMillis)
	}
	for _, cluster := range b.first.Clusters {
		head = appendText(head, fieldReplicateTo, cluster)
	}
	if smaller := compressor.compress(b.buffer[b.room:]); smaller != nil {
		b.buffer, head = append(b.buffer[:b.room], smaller...), appendNumber(head, fieldCompression, int64(compressor.Codec))
		if b.hasTTL {
			head = appendProperty(head, fieldProperty, ttlProperty, "") // Or no broker would look inside.
		}
	}
	if b.SchemaVersion != nil {
		// It comes last, where Restamp finds it.
		head = binary.BigEndian.AppendUint64(appendNumberOrSize(head, fieldSchemaVersion, protowire.BytesType, 8), uint64(*b.SchemaVersion))
	}
	binary.BigEndian.PutUint32(head[ChecksumBytes:], uint32(len(head)-metadataStart))
	payload := b.buffer[b.room-len(head):]
	copy(payload, head)
	AddChecksum(payload)
	return payload
}

// Restamp changes the schema version of the payload that Seal gave, if that has one.
func (b *Builder) Restamp(payload []byte, version int64) {
	if b.SchemaVersion != nil && *b.SchemaVersion != version {
		b.SchemaVersion = new(version)
		binary.BigEndian.PutUint64(b.buffer[b.room-8:], uint64(version))
		AddChecksum(payload)
	}
}
