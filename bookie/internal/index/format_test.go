package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

var (
	sampleCheckpoint = checkpoint{disk: [16]byte{15: 2}, end: segment.Position{Segment: 3, Offset: 105}, weight: 9, begun: begun{segment.Position{Segment: 3, Offset: 200}, 8}}
	sampleShare      = ledgerShare{7, share{segment: 3, fenced: true, holes: holes{4, 1, 3}, entries: 4, bytes: 200, first: 0, last: 5, lastConfirmed: -1}}
	sampleRuns       = []segment.Run{{First: 256, Count: 2, At: segment.Position{Segment: 3, Offset: 105}, Bytes: 100}}
)

// samples has a key of each kind, and its value.
func samples() [][2][]byte {
	pair := func(key []byte, fields []int64) [2][]byte { return [2][]byte{key, encodeValue(key, fields...)} }
	return [][2][]byte{
		pair([]byte(checkpointKey), sampleCheckpoint.fields()),
		pair(shareKey(sampleShare.ledger, sampleShare.segment), sampleShare.fields()),
		pair(runsKey(blockOf(7, 256), sampleRuns[0].At), runsFields(sampleRuns)),
	}
}

func TestFormat(t *testing.T) {
	for i, golden := range []string{
		"63 02000406d2011206900310a06e3263",
		"73000000000000000700000003 02089003000a01080206fe72f2ab",
		"7200000000000000070000000000000001000000030000000000000069 80040406d201c801577c4e8e",
	} {
		if got := fmt.Sprintf("%x %x", samples()[i][0], samples()[i][1]); got != golden {
			t.Errorf("wrote %s", got)
		}
	}
}

func TestANewerIndexIsRefusedAndARottenOneRebuilt(t *testing.T) {
	files, manifest, _ := interleaved(t, 1, 1)
	newer := encodeValue([]byte(checkpointKey), formatVersion+1)
	rotten := encodeValue([]byte(checkpointKey), checkpoint{end: segment.Start}.fields()...)
	rotten[0] = newer[0]
	for _, value := range [][]byte{newer, rotten} {
		rebuilt := false
		config := Config{Dir: t.TempDir(), Log: files, Logger: slog.New(slog.DiscardHandler), OnRebuild: func() { rebuilt = true }}
		x, err := Open(config, manifest)
		must(t, err)
		must(t, x.store.db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(checkpointKey), value) }))
		must(t, x.Close())
		if x, err = Open(config, manifest); err == nil {
			must(t, x.Close())
		}
		if isNewer := bytes.Equal(value, newer); rebuilt == isNewer || errors.Is(err, errNewerFormat) != isNewer {
			t.Errorf("a checkpoint of %x gives %v; rebuilt: %v", value, err, rebuilt)
		}
	}
}

// FuzzValue reads a value as each kind, and checks that what is accepted is written so that it reads the same.
func FuzzValue(f *testing.F) {
	for _, sample := range samples() {
		f.Add(sample[0], sample[1])
	}
	f.Add(samples()[2][0], encodeValue(samples()[2][0], 0, 1<<40, 1, 60, 1<<40))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		body := slices.Clip(value[:max(len(value)-4, 0)])
		for _, value := range [][]byte{value, binary.BigEndian.AppendUint32(body, checksum(key, body))} {
			frugal.Check(t, len(key)+len(value), 0, func() {
				if fields, err := decodeValue(key, value); err == nil {
					checkFields(t, key, fields)
				}
			})
		}
	})
}

func checkFields(t *testing.T, key []byte, fields []int64) {
	if again, err := decodeValue(key, encodeValue(key, fields...)); !slices.Equal(again, fields) || err != nil {
		t.Fatalf("%v reads back as %v, %v", fields, again, err)
	}
	if c, err := parseCheckpoint(fields); err == nil {
		if again, err := parseCheckpoint(c.fields()); again != c || fields[0] != formatVersion || err != nil {
			t.Fatalf("%v is %+v, which reads back as %+v, %v", fields, c, again, err)
		}
	}
	if s, err := parseShare(key, fields); err == nil {
		if again, err := parseShare(shareKey(s.ledger, s.segment), s.fields()); again != s || err != nil {
			t.Fatalf("%+v reads back as %+v, %v", s, again, err)
		}
	}
	if number, in, err := parseRunsKey(key); err == nil && !bytes.Equal(runsKey(block{number: number}, segment.Position{Segment: in})[9:21], key[9:21]) {
		t.Fatalf("%x is taken for block %d in segment %d", key, number, in)
	}
	runs, _ := appendRuns(nil, key, fields)
	again, err := appendRuns(nil, key, runsFields(runs))
	if !slices.Equal(again, runs) || err != nil || slices.ContainsFunc(runs, func(r segment.Run) bool { return r.Count > blockEntries || r.Bytes > segment.MaxGroupBytes }) {
		t.Fatalf("%+v reads back as %+v, %v", runs, again, err)
	}
}
