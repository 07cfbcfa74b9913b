package compact

import (
	"context"

	"github.com/varve-io/varve/internal/pb/compactedpb"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// builder writes pieces, one after another.
type builder struct {
	store      Store
	pieceBytes int64
	pieces     []piece

	// The rest is of the open piece, if there is a writer.
	writer          Writer
	open            piece
	added           int64
	block           compactedpb.Block
	blockBytes      int
	keys            compactedpb.Keys
	last, lastValue kept
}

func (b *builder) add(ctx context.Context, k *kept, fingerprints []uint64) (err error) {
	if b.writer == nil {
		if b.writer, err = b.store.Create(ctx); err != nil {
			return err
		}
		b.open = piece{&metapb.Compacted_Piece{Ledger: int64(b.writer.ID())}, &compactedpb.Index{}}
		b.added, b.last, b.lastValue = 0, kept{}, kept{}
	}
	p, index := b.open, b.open.index
	if len(index.Sources) == 0 || index.Sources[len(index.Sources)-1].GetLedger() != int64(k.ID.Ledger) {
		index.Sources = append(index.Sources, &compactedpb.Index_Source{Ledger: int64(k.ID.Ledger), Number: int64(k.Number) - k.ID.Entry})
	}
	if len(b.block.Entries) == 0 {
		index.Blocks = append(index.Blocks, &compactedpb.Index_Place{Number: int64(k.Number), UnixMillis: k.UnixMillis})
	}
	stored := k.encode(true)
	b.block.Entries, b.blockBytes, b.keys.Hashes = append(b.block.Entries, stored), b.blockBytes+len(stored.Data), append(b.keys.Hashes, fingerprints...)
	// No reader ends on a chunk that is not a message's last.
	if p.End = int64(k.Number) + 1; k.Messages > 0 {
		p.Values, p.Tombstones = p.Values+int64(k.values.Count()), p.Tombstones+int64(k.tombstones.Count())
		if b.last = *k; len(k.values) > 0 {
			b.lastValue = *k
		}
	}
	if p.Bytes+int64(b.blockBytes) >= b.pieceBytes || len(index.Sources) >= maxSources {
		return b.finish(ctx)
	}
	return b.flush(ctx, blockBytes, keysPerEntry)
}

// flush writes what has reached these sizes.
func (b *builder) flush(ctx context.Context, bytes, keys int) error {
	index := b.open.index
	if b.blockBytes >= bytes {
		index.Blocks[len(index.Blocks)-1].At = b.added
		if err := b.write(ctx, &b.block); err != nil {
			return err
		}
		b.block.Entries, b.blockBytes = nil, 0
	}
	if len(b.keys.Hashes) >= keys {
		index.Keys = append(index.Keys, b.added)
		if err := b.write(ctx, &b.keys); err != nil {
			return err
		}
		b.keys.Hashes = b.keys.Hashes[:0]
	}
	return nil
}

func (b *builder) write(ctx context.Context, m message) error {
	data := encode(m)
	b.added, b.open.Bytes = b.added+1, b.open.Bytes+int64(len(data))
	return b.writer.Add(ctx, data)
}

// finish closes the open piece, if there is one.
func (b *builder) finish(ctx context.Context) error {
	if b.writer == nil {
		return nil
	}
	if err := b.flush(ctx, 1, 1); err != nil {
		return err
	}
	if b.last.Messages > 0 {
		b.open.index.Last = b.last.encode(false)
	}
	if b.lastValue.Messages > 0 {
		b.open.index.LastValue = b.lastValue.encode(false)
	}
	if err := b.write(ctx, b.open.index); err != nil {
		return err
	}
	if err := b.writer.Close(ctx); err != nil {
		return err
	}
	b.pieces, b.writer = append(b.pieces, b.open), nil
	return nil
}
