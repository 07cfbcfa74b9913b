package segment

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

// golden is a segment of format 1 with one group: entry 5 of ledger 7, and a fence.
const golden = "56415256455345470000000100000001000000000000000001000000000000000000000000000000020000000000000000000000000000001cffa45b" +
	"350d09b8c70000005f000000000000000000000000000000000000000000000000000000000000000000000000" +
	"3d9efc38e1000000050000000000000007000000000000000500000000000000030000000000000063bda7b58e68656c6c6f" +
	"1aa31537fe00000000000000000000000700000000000000000000000000000000000000000000000000000000"

func replay(visit func(Group) error) Replay {
	return Replay{
		Manifest: newManifest(), From: Start, SegmentBytes: 1 << 20, Visit: visit,
		Lost: func(cause error) error { return cause }, Torn: func(error) error { return nil },
	}
}

func TestFormat(t *testing.T) {
	dir := crashfs.New()
	files, err := Create(dir, Identity{Cluster: [16]byte{1}, Disk: [16]byte{2}}, Limbo{})
	if err != nil {
		t.Fatal(err)
	}
	resumed, err := files.Resume(replay(nil))
	if err != nil {
		t.Fatal(err)
	}
	e := ledger.Entry{Ledger: 7, ID: 5, LastConfirmed: 3, LedgerBytes: 99, Data: []byte("hello")}
	e.Seal()
	if _, err := resumed.Writer.Append([]Record{{KindEntry, e}, {KindFence, ledger.Entry{Ledger: 7}}}); err != nil {
		t.Fatal(err)
	}
	file, _ := dir.Open(FileName(1))
	written, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
	if hex.EncodeToString(written) != golden {
		t.Fatalf("wrote %x", written)
	}
}

// sealed is a copy of a first segment, in which its header and whatever may be a record have the right checksums.
func sealed(data []byte) []byte {
	data = bytes.Clone(data)
	if len(data) < fileHeaderBytes {
		return data
	}
	sealEnd(data[:fileHeaderBytes])
	c := newCodec(Identity{Disk: [16]byte(data[40:56])})
	for at := fileHeaderBytes; at < len(data); at++ {
		if mayStartRecord(data[at:]) {
			binary.BigEndian.PutUint32(data[at:], c.sum(data[at:], Position{Segment: 1, Offset: int64(at)}))
			at += RecordHeaderBytes - 1
		}
	}
	return data
}

// resume takes up a log as a bookie would, salvage included.
func resume(dir vfs.Dir) (files Files, records []Placed, lost bool, err error) {
	if files, err = Find(dir); err != nil {
		return files, nil, false, err
	}
	r := replay(func(g Group) error {
		records = append(records, g.Records...)
		return nil
	})
	r.Lost = func(error) error {
		lost = true
		return nil
	}
	_, err = files.Resume(r)
	return files, records, lost, err
}

// FuzzResume checks that whatever a log holds, what is kept of it resumes the same again, and reads back intact or as damage.
func FuzzResume(f *testing.F) {
	seed, _ := hex.DecodeString(golden)
	twice := sealed(slices.Concat(seed, seed[fileHeaderBytes:]))
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Add(twice)
	// The first group has lost its header, so its records are salvaged.
	f.Add(slices.Concat(twice[:fileHeaderBytes], make([]byte, RecordHeaderBytes), twice[fileHeaderBytes+RecordHeaderBytes:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, data := range [][]byte{data, sealed(data)} {
			dir := crashfs.New()
			if err := vfs.WriteFile(dir, FileName(1), data); err != nil {
				t.Fatal(err)
			}
			frugal.Check(t, len(data), 0, func() { checkResumes(t, dir) })
		}
	})
}

func checkResumes(t *testing.T, dir vfs.Dir) {
	files, first, lost, err := resume(dir)
	if err != nil {
		return
	}
	if _, second, lostAgain, err := resume(dir); !slices.Equal(first, second) || lost != lostAgain || err != nil {
		t.Fatalf("found %+v, and then %+v, %v", first, second, err)
	}
	reader, sound := files.NewReader(), !lost
	defer reader.Close()
	for _, r := range first {
		if r.Kind != KindEntry {
			continue
		}
		entries, err := reader.Read(r.Ledger, Run{First: r.ID, Count: 1, At: r.At, Bytes: r.Bytes}, r.ID)
		if errors.Is(err, ledger.ErrCorrupt) {
			sound = false
		} else if err != nil || len(entries) != 1 || !entries[0].Intact() {
			t.Fatalf("%+v reads as %+v, %v", r, entries, err)
		}
	}
	size, _ := files.fileSize(1)
	if _, err := files.Verify(Start, size, size); (err == nil) != sound {
		t.Fatalf("a scrub finds %v, and a start that all is sound: %v", err, sound)
	}
}

// A torn write proves that the group before it was synced. That must still be known after the next crash.
func TestDamageBeforeATornTailNeverPassesForOne(t *testing.T) {
	data, _ := hex.DecodeString(golden)
	data[fileHeaderBytes+2*RecordHeaderBytes] ^= 1
	dir := crashfs.New()
	if err := vfs.WriteFile(dir, FileName(1), append(data, "torn"...)); err != nil {
		t.Fatal(err)
	}
	for start := range 3 {
		if _, records, lost, err := resume(dir); len(records) != 2 || lost || err != nil {
			t.Fatalf("start %d finds %+v, %v; lost: %v", start, records, err, lost)
		}
	}
}
