package compact

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/compactedpb"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// A piece is one closed ledger, which its checksum covers. Each entry is
//
//	u8   format version
//	...  a message of package compactedpb
//
// The last is an Index, which says which of the others are Blocks and which are Keys.
const (
	formatVersion = 1
	blockBytes    = 128 << 10
	keysPerEntry  = 32 << 10
	// maxSources keeps an index within one entry.
	maxSources = 100_000
)

type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVTUnsafe([]byte) error
}

func encode(m message) []byte {
	data := make([]byte, 1+m.SizeVT())
	data[0] = formatVersion
	_, _ = m.MarshalToSizedBufferVT(data[1:]) // It cannot fail.
	return data
}

func read(ctx context.Context, store Store, id int64, at int64, into message) error {
	data, err := store.Read(ctx, entry.LedgerID(id), at)
	switch {
	case err != nil:
	case len(data) == 0:
		err = damaged("an entry is empty")
	case data[0] != formatVersion:
		err = fmt.Errorf("it has format version %d, and this binary knows only %d", data[0], formatVersion)
	default:
		if err = into.UnmarshalVTUnsafe(data[1:]); err != nil {
			err = damaged("%v", err)
		}
	}
	return inLedger(id, err)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ledger.ErrCorrupt, fmt.Sprintf(format, args...))
}

func inLedger(id int64, err error) error {
	if err != nil {
		return fmt.Errorf("ledger %d of the compacted view: %w", id, err)
	}
	return nil
}

type piece struct {
	*metapb.Compacted_Piece
	index *compactedpb.Index
}

// readIndex checks what a reader needs to get from each block to the next.
func (p piece) readIndex(ctx context.Context, store Store) error {
	if err := read(ctx, store, p.GetLedger(), -1, p.index); err != nil {
		return err
	}
	isSound, next := len(p.index.GetBlocks()) > 0, int64(0)
	for _, place := range p.index.GetBlocks() {
		isSound, next = isSound && next <= place.GetNumber() && place.GetNumber() < p.GetEnd(), place.GetNumber()+1
	}
	if !isSound {
		return inLedger(p.GetLedger(), damaged("its index has no blocks, or has them out of order"))
	}
	return nil
}

// kept is an entry with the members that count. Neither set is ever all of them by being empty, as it is when stored.
type kept struct {
	entry.Entry
	values, tombstones entry.Members
}

func decodeKept(stored *compactedpb.Kept) (k kept, err error) {
	k.ID, k.Number = entry.ID{Ledger: entry.LedgerID(stored.GetLedger()), Entry: stored.GetEntry()}, entry.Number(stored.GetNumber())
	if k.Envelope, k.Payload, err = entry.Parse(stored.GetData()); err != nil {
		return k, damaged("entry %v: %v", k.ID, err)
	} else if k.Messages > batch.MaxMessages {
		return k, damaged("entry %v has %d messages", k.ID, k.Messages)
	}
	if k.values, k.tombstones, k.InBlock = stored.GetValues(), stored.GetTombstones(), true; len(k.values)+len(k.tombstones) == 0 {
		k.values = entry.AllMembers(max(k.Messages, 1))
	} else if end := max(k.values.End(), k.tombstones.End()); end == 0 || end > int(max(k.Messages, 1)) {
		return k, damaged("entry %v keeps no member, or one that it does not have", k.ID)
	}
	return k, nil
}

func (k *kept) encode(withPayload bool) *compactedpb.Kept {
	// What served deduplication, delays, links and transactions is left out.
	e := entry.Envelope{Format: k.Format, Batch: k.Batch, Keyed: k.Keyed, KeyHash: k.KeyHash, Messages: k.Messages, Chunk: k.Chunk, ChunkOf: k.ChunkOf}
	var payload []byte
	if withPayload {
		payload = k.Payload
	}
	draft := entry.NewDraft(len(payload))
	copy(draft.Payload(), payload)
	draft = draft.Describe(&e)
	draft.Stamp(k.UnixMillis, k.FirstMessage, k.FirstByte, false)
	stored := &compactedpb.Kept{Number: int64(k.Number), Ledger: int64(k.ID.Ledger), Entry: k.ID.Entry, Data: draft}
	if k.values.Count() < int(max(k.Messages, 1)) {
		stored.Values, stored.Tombstones = k.values, k.tombstones
	}
	return stored
}
