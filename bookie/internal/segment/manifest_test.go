package segment

import (
	"bytes"
	"encoding/hex"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// goldenManifest is of format 1: segments 1 and 3 are removed, ledger 7 is fenced, and 8 and 9 are deleted.
const goldenManifest = "56415256454d414e0000000102000000000000000000000000000000000000040000000000000069" + "00000001000000020000000000000fa0" +
	"0100000000000000000000003a3000000100000000000000100000000700" +
	"0100000000000000000000003a30000001000000000001001000000008000900" + "65f5efd9"

func TestManifestFormat(t *testing.T) {
	disk := [16]byte{2}
	encoded := (&Manifest{
		Synced: Position{Segment: 4, Offset: 105}, Sealed: map[uint32]int64{2: 4000},
		Fenced: roaring64.BitmapOf(7), Deleted: roaring64.BitmapOf(8, 9),
	}).encode(disk)
	if hex.EncodeToString(encoded) != goldenManifest {
		t.Fatalf("wrote %x", encoded)
	}
	if m, err := decodeManifest(encoded, disk); err != nil || !bytes.Equal(m.encode(disk), encoded) {
		t.Fatalf("read %+v, %v", m, err)
	}
	if _, err := decodeManifest(encoded, [16]byte{3}); err == nil {
		t.Error("another bookie's manifest is accepted")
	}
	for i := range encoded {
		flipped := bytes.Clone(encoded)
		flipped[i] ^= 2
		for _, damaged := range [][]byte{flipped, encoded[:i]} {
			if _, err := decodeManifest(damaged, disk); err == nil {
				t.Errorf("damage at byte %d goes unnoticed", i)
			}
		}
	}
}

func FuzzManifest(f *testing.F) {
	seed, _ := hex.DecodeString(goldenManifest)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decodeManifest(data, [16]byte{2}); err == nil && !bytes.Equal(m.encode([16]byte{2}), data) {
			t.Fatalf("read %+v, which is written otherwise", m)
		}
	})
}
