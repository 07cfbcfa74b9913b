package compact

import (
	"context"
	"errors"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// pieceOf has a block, its keys and the index.
type pieceOf struct {
	*memory
	entries [3][]byte
}

func (p pieceOf) Read(ctx context.Context, id entry.LedgerID, at int64) ([]byte, error) {
	switch {
	case id != 1:
		return p.memory.Read(ctx, id, at)
	case at < 0:
		return p.entries[2], nil
	case at < 3:
		return p.entries[at], nil
	}
	return nil, errors.New("there is no such entry")
}

func FuzzPiece(f *testing.F) {
	written := func(t fataler) *topic {
		p := newTopic(t)
		p.publish(pulsarpb.Metadata_NONE, "a=1", "b=2", "c=")
		p.publish(pulsarpb.Metadata_NONE, "a=3", "d=4")
		p.compact(100, 1<<20)
		return p
	}
	first := written(f)
	stored, record := first.store.ledgers[1].entries, first.view.Record()
	f.Add(stored[0], stored[1], stored[2])
	// This index has no blocks.
	f.Add(stored[0], stored[1], []byte{formatVersion})
	first.publish(pulsarpb.Metadata_NONE, "b=5")
	f.Fuzz(func(t *testing.T, block, keys, index []byte) {
		ctx, p := context.Background(), newTopic(t)
		p.entries, p.store.ledgers[1] = first.entries, nil
		var err error
		// An entry of a few bytes can be a batch of a million, whose members are a set of 128 KiB.
		frugal.Check(t, len(block)+len(index), (len(block)+len(index))<<15, func() {
			if p.view, _, err = Open(ctx, pieceOf{p.store, [3][]byte{block, keys, index}}, record, 0); err != nil {
				return
			}
			p.view.Last(0)
			p.view.Find(p.view.IDOf(1))
			for from := entry.Number(0); from < p.view.Horizon() && err == nil; {
				var stretch entry.Sparse
				if stretch, err = p.view.Read(ctx, from, 0); err == nil && stretch.End <= from {
					t.Fatalf("a read from %d ends at %d", from, stretch.End)
				}
				from = stretch.End
			}
		})
		if err == nil {
			// Either may meet further damage.
			_, _ = p.view.FindTime(ctx, 1)
			_ = p.round(100, 1<<20)
		}
	})
}
