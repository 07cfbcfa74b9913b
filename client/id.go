package client

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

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
	if _, whole := read.earlierChunks(); !whole || read.String() != string(text) {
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
