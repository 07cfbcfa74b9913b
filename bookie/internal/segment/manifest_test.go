package segment

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"maps"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

// goldenManifest is of format 1: segments 1 and 3 are removed, ledger 7 is fenced and shed, and 8 and 9 are deleted.
const goldenManifest = "56415256454d414e0000000101000000000000000000000000000000020000000000000000000000000000000000000400000000000000690000000000000005" +
	"00000000000000060000000100000001000000020000000000000fa00000000300000000000000070100000000000000000000003a3000000100000000000000" +
	"1000000007000100000000000000000000003a30000001000000000001001000000008000900726f7412db0de7"

func TestManifestFormat(t *testing.T) {
	identity := Identity{Cluster: [16]byte{1}, Disk: [16]byte{2}}
	encoded := frame(manifestMagic, identity, (&Manifest{
		Synced: Position{Segment: 4, Offset: 105}, Sealed: map[uint32]int64{2: 4000}, Shed: map[entry.LedgerID]uint32{7: 3},
		Fenced: roaring64.BitmapOf(7), Deleted: roaring64.BitmapOf(8, 9), Limbo: Limbo{Below: 5, TornBelow: 6, Cause: "rot"},
	}).encode())
	if hex.EncodeToString(encoded) != goldenManifest {
		t.Fatalf("wrote %x", encoded)
	}
	whose, body, err := unframe(manifestMagic, encoded)
	if m, failure := decodeManifest(body); err != nil || failure != nil || whose != identity || !bytes.Equal(m.encode(), body) {
		t.Fatalf("read %+v, %v, %v", m, err, failure)
	}
	for i := range encoded {
		flipped := bytes.Clone(encoded)
		flipped[i] ^= 2
		for _, damaged := range [][]byte{flipped, encoded[:i]} {
			if _, _, err := unframe(manifestMagic, damaged); !errors.Is(err, ledger.ErrCorrupt) {
				t.Errorf("damage at byte %d gives %v", i, err)
			}
		}
	}
}

func FuzzManifest(f *testing.F) {
	seed, _ := hex.DecodeString(goldenManifest)
	f.Add(seed)
	f.Add(seed[framingBytes : len(seed)-4])
	// Its first set claims 2^40 parts.
	f.Add(append(make([]byte, 36), 0, 0, 0, 0, 0, 1, 0, 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, frame(manifestMagic, Identity{}, data)} {
			var m *Manifest
			frugal.Check(t, len(file), 0, func() {
				if _, body, err := unframe(manifestMagic, file); err == nil {
					if m, err = decodeManifest(body); err != nil && !errors.Is(err, ledger.ErrCorrupt) {
						t.Fatalf("%v is not taken for damage", err)
					}
				}
			})
			if m == nil {
				continue
			}
			again, err := decodeManifest(m.encode())
			if err != nil || again.Synced != m.Synced || again.Limbo != m.Limbo || !maps.Equal(again.Sealed, m.Sealed) || !maps.Equal(again.Shed, m.Shed) ||
				!again.Fenced.Equals(m.Fenced) || !again.Deleted.Equals(m.Deleted) {
				t.Fatalf("%+v reads back as %+v, %v", m, again, err)
			}
		}
	})
}

type note struct {
	Count int `json:"count"`
}

func readNote(t *testing.T, file []byte) (read note, err error) {
	files := Files{dir: crashfs.New()}
	if err := vfs.WriteFile(files.dir, "note", file); err != nil {
		t.Fatal(err)
	}
	frugal.Check(t, len(file), 0, func() { err = files.ReadNote("note", &read) })
	return read, err
}

func TestANewerVersionIsToldFromARottenOne(t *testing.T) {
	const golden = "56415256454e4f5400000001" + "0000000000000000000000000000000000000000000000000000000000000000" + "7b22636f756e74223a377d" + "969dc2fc"
	file := frame(noteMagic, Identity{}, []byte(`{"count":7}`))
	if read, err := readNote(t, file); hex.EncodeToString(file) != golden || read.Count != 7 || err != nil {
		t.Fatalf("%x reads as %v, %v", file, read, err)
	}
	file[11] = 2
	if read, err := readNote(t, file); read.Count != 0 || err != nil {
		t.Fatalf("a note with a rotten version reads as %v, %v", read, err)
	}
	sealEnd(file)
	if _, err := readNote(t, file); err == nil || errors.Is(err, ledger.ErrCorrupt) || !strings.Contains(err.Error(), "format version 2") {
		t.Fatalf("a newer note gives %v", err)
	}
}

// sealEnd makes the last four bytes the checksum of the others.
func sealEnd(data []byte) {
	if end := len(data) - 4; end >= 0 {
		binary.BigEndian.PutUint32(data[end:], crc32.Checksum(data[:end], castagnoli))
	}
}

// FuzzNote checks that only a file which is intact, ours and of this version says anything.
func FuzzNote(f *testing.F) {
	f.Add(frame(noteMagic, Identity{}, []byte(`{"count":7}`)))
	f.Add(frame(noteMagic, Identity{Disk: [16]byte{1}}, []byte(`{"count":7}`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		sealed := bytes.Clone(data)
		sealEnd(sealed)
		for _, file := range [][]byte{data, sealed} {
			if read, _ := readNote(t, file); read.Count != 0 && !bytes.Equal(file, frame(noteMagic, Identity{}, file[framingBytes:len(file)-4])) {
				t.Fatalf("%x reads as %v", file, read)
			}
		}
	})
}
