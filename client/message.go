package client

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Message is what a producer publishes. Only the payload is needed.
type Message struct {
	Payload []byte
	// Key chooses the partition, as in Pulsar's Java client, and the consumer of a key-shared subscription.
	Key        string
	Properties map[string]string
	// EventTime is the application's own. It is kept to the millisecond.
	EventTime time.Time
	// DeliverAt holds it back from shared and key-shared subscriptions until then.
	DeliverAt time.Time
	// TTL has it expire so long after it is stored, or due, unless its subscription's or its topic's is shorter. It travels as a property.
	TTL time.Duration
	// OrderingKey takes the key's place in a key-shared subscription.
	OrderingKey []byte
	// Clusters, if not empty, are the only ones that it is replicated to.
	Clusters []string
}

// Tombstone is the message that removes a key from a compacted topic: one with that key and no payload.
func Tombstone(key string) Message { return Message{Key: key} }

// IsTombstone reports whether it has a key and no payload.
func (m Message) IsTombstone() bool { return m.Key != "" && len(m.Payload) == 0 }

func millisOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// Delivery is a message as a consumer gets it. Its bytes share memory with the rest of its batch: copy those that are kept for long.
type Delivery struct {
	Message
	ID ID
	// PublishTime is by the clock of the Producer.
	PublishTime time.Time
	Producer    string
	// Redeliveries counts how often it has been given back. Without a delivery limit, that counts the other messages of its batch too.
	Redeliveries int
	// ReplicatedFrom is the cluster that it was published in, if that is another.
	ReplicatedFrom string
	// SchemaVersion is that of the topic's schema which it was written with, or [NoSchema].
	SchemaVersion int64
	// Undecodable, if not nil, is why the payload is a whole entry as it is stored: it is encrypted or malformed.
	Undecodable error

	from *receiver
	// seeks is its consumer's count when it was decoded.
	seeks int
}

// Ack says that the message is done with. That is sent shortly, and is durable
// within 200 ms more; a fault before then brings the message again. [Consumer.Ack] waits for it.
func (d *Delivery) Ack() { d.from.settleSoon(d.seeks, func(s *settlement) { s.ack(d.ID) }) }

// Nack has the message, and no other of its batch, delivered again after a delay.
func (d *Delivery) Nack(delay time.Duration) {
	d.from.settleSoon(d.seeks, func(s *settlement) { s.nack(d.ID, delay) })
}

// ID names a stored message, with the numbers that Pulsar's clients see. It can be compared with ==, and stored as text.
type ID struct {
	Ledger, Entry int64
	// Partition is -1 in a topic that has none.
	Partition int32
	// Index is its place among the BatchSize messages of its entry.
	Index, BatchSize int32

	// chunks is the ledger and entry of each earlier chunk, as varints.
	chunks string
}

// Known is false of the id of a message that was stored by an attempt whose receipt was lost.
func (id ID) Known() bool { return id.Ledger > 0 }

// String is ledger:entry:partition:index:size, which [ID.UnmarshalText] reads.
func (id ID) String() string {
	text := fmt.Sprintf("%d:%d:%d:%d:%d", id.Ledger, id.Entry, id.Partition, id.Index, id.BatchSize)
	if id.chunks != "" {
		text += fmt.Sprintf(":%x", id.chunks)
	}
	return text
}

// MarshalText implements [encoding.TextMarshaler].
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *ID) UnmarshalText(text []byte) error {
	var read ID
	// Most ids end before the chunks, so only the round trip tells.
	_, _ = fmt.Sscanf(string(text), "%d:%d:%d:%d:%d:%x", &read.Ledger, &read.Entry, &read.Partition, &read.Index, &read.BatchSize, &read.chunks)
	if read.String() != string(text) {
		return invalid("%s is not a message id of the form ledger:entry:partition:index:size", names.Quote(string(text)))
	}
	*id = read
	return nil
}

// Proto is the id as the gRPC API has it.
func (id ID) Proto() *varvev1.MessageId {
	return &varvev1.MessageId{Ledger: id.Ledger, Entry: id.Entry, Partition: id.Partition, BatchIndex: id.Index, BatchSize: id.BatchSize, Chunks: []byte(id.chunks)}
}

// IDFromProto undoes [ID.Proto].
func IDFromProto(id *varvev1.MessageId) ID {
	return ID{id.GetLedger(), id.GetEntry(), id.GetPartition(), id.GetBatchIndex(), id.GetBatchSize(), string(id.GetChunks())}
}

// check wants the size, without which one message could be taken for its whole batch.
func (id ID) check() error {
	if _, whole := id.earlierChunks(); !whole || id.BatchSize > batch.MaxMessages || id.Index < 0 || id.Index >= id.BatchSize {
		return invalid("%.100v is not the id of any message; pass one back whole", id.String())
	}
	return nil
}

type entryID struct{ ledger, entry int64 }

func entryIDOf(id *varvev1.EntryId) entryID { return entryID{id.GetLedger(), id.GetEntry()} }

func (e entryID) proto() *varvev1.EntryId { return &varvev1.EntryId{Ledger: e.ledger, Entry: e.entry} }

func (e entryID) compare(other entryID) int {
	return cmp.Or(cmp.Compare(e.ledger, other.ledger), cmp.Compare(e.entry, other.entry))
}

func (e entryID) appendTo(chunks []byte) []byte {
	return binary.AppendVarint(binary.AppendVarint(chunks, e.ledger), e.entry)
}

func (id ID) entryID() entryID { return entryID{id.Ledger, id.Entry} }

func (id ID) earlierChunks() (entries []entryID, whole bool) {
	for rest := []byte(id.chunks); len(rest) > 0; {
		ledger, ledgerBytes := binary.Varint(rest)
		entry, entryBytes := binary.Varint(rest[max(ledgerBytes, 0):])
		if ledgerBytes <= 0 || entryBytes <= 0 {
			return nil, false
		}
		entries, rest = append(entries, entryID{ledger, entry}), rest[ledgerBytes+entryBytes:]
	}
	return entries, true
}

// Position is a place in a topic. The zero value is its end.
type Position struct {
	earliest bool
	time     time.Time
	id       *ID
}

// Earliest is the oldest message that is kept.
func Earliest() Position { return Position{earliest: true} }

// Latest is the next message to be published.
func Latest() Position { return Position{} }

// AtTime is the first message that was stored at or after a time.
func AtTime(t time.Time) Position { return Position{earliest: t.IsZero(), time: t} }

// AtID is a message, or for a subscription the first of its batch. In a partitioned topic it bears on that one partition.
func AtID(id ID) Position { return Position{id: &id} }

// Proto is the position as the gRPC API has it.
func (p Position) Proto() *varvev1.Position {
	switch {
	case p.earliest:
		return &varvev1.Position{At: &varvev1.Position_Earliest{Earliest: true}}
	case p.id != nil:
		first := *p.id
		if chunks, _ := first.earlierChunks(); len(chunks) > 0 {
			first = ID{Ledger: chunks[0].ledger, Entry: chunks[0].entry, Partition: first.Partition}
		}
		return &varvev1.Position{At: &varvev1.Position_Id{Id: first.Proto()}}
	case !p.time.IsZero():
		return &varvev1.Position{At: &varvev1.Position_Time{Time: timestamppb.New(p.time)}}
	}
	return &varvev1.Position{At: &varvev1.Position_Latest{Latest: true}}
}

// partition is one of a topic's, or a topic that has none.
type partition struct {
	path  string
	index int32
}

func parseTopic(text string) (names.Topic, error) {
	topic, err := names.ParseTopic(text)
	if err != nil {
		return topic, invalid("%v", err)
	}
	return topic, nil
}

// partitionsOf leaves out so many that the caller has.
func partitionsOf(topic names.Topic, count uint32, has int) (more []partition) {
	if count == 0 && has == 0 {
		_, index, _ := topic.Partition()
		return []partition{{topic.String(), index}}
	}
	for index := int32(has); index < int32(count); index++ {
		name, _ := topic.PartitionName(index) // The server has checked it.
		more = append(more, partition{name.String(), index})
	}
	return more
}
