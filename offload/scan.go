package offload

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

const (
	// guessedTailBytes takes in the index of a ledger of half a gigabyte.
	guessedTailBytes = 32 << 10
	// scanBlocks is how many a scan asks for at once.
	scanBlocks = 64
)

// discoverIndex needs no record of the object.
func discoverIndex(ctx context.Context, store Store, object Listed) (*Index, error) {
	if object.Size < int64(markBytes+trailerBytes) {
		return nil, damaged("it has only %d bytes", object.Size)
	}
	guess := min(object.Size, guessedTailBytes)
	tail, err := readAll(ctx, store, object.Key, object.Size-guess, guess)
	if err != nil {
		return nil, err
	}
	size, err := tailSize(tail)
	if err != nil || size > object.Size {
		return nil, cmp.Or(err, damaged("it is smaller than its index"))
	}
	if size > guess {
		if tail, err = readAll(ctx, store, object.Key, object.Size-size, size); err != nil {
			return nil, err
		}
	}
	return decodeIndex(tail[int64(len(tail))-size:], object.Size)
}

// readIndex takes one request.
func (t *Tier) readIndex(ctx context.Context, store Store, object *metapb.Object) (*Index, error) {
	if size := object.GetTailBytes(); size < 0 || size > min(object.GetSize(), int64(maxIndexBytes+trailerBytes)) {
		return nil, damaged("its record in etcd gives it an index of %d bytes", size)
	}
	tail, err := readAll(ctx, store, object.GetKey(), object.GetSize()-object.GetTailBytes(), object.GetTailBytes())
	if err != nil {
		return nil, err
	}
	x, err := decodeIndex(tail, object.GetSize())
	if err != nil {
		return nil, err
	}
	return x, t.checkIndex(x, object)
}

// Scan checks every block, in order. The entries are valid only during the visit.
func Scan(ctx context.Context, store Store, key string, x *Index, visit func([]entry.Entry) error) error {
	var buffer []byte
	reuse := func(size int64) []byte {
		buffer = slices.Grow(buffer[:0], int(size))
		return buffer[:size]
	}
	for next, failures := 0, 0; next < len(x.Blocks); {
		var refused error
		before := next
		err := readBlocks(ctx, store, key, x, next, min(next+scanBlocks, len(x.Blocks)), reuse, func(entries []entry.Entry) error {
			next++
			refused = visit(entries)
			return refused
		})
		// A body may break off, as when whoever takes the entries is slow.
		if failures++; next > before {
			failures = 0
		}
		if err != nil && (refused != nil || IsLost(err) || failures == attempts || ctx.Err() != nil) {
			return err
		}
	}
	return nil
}

// readBlocks takes one request, and passes on each block as it arrives.
func readBlocks(ctx context.Context, store Store, key string, x *Index, first, end int, buffer func(size int64) []byte, visit func([]entry.Entry) error) error {
	offset, last := x.Blocks[first].Offset, x.Blocks[end-1]
	body, err := store.Read(ctx, key, offset, last.Offset+last.StoredBytes-offset)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	for i := first; i < end; i++ {
		stored := buffer(x.Blocks[i].StoredBytes)
		if _, err := io.ReadFull(body, stored); err != nil {
			return err
		}
		entries, err := x.decodeBlock(i, stored)
		if err == nil {
			err = visit(entries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
