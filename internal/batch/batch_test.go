package batch

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/entry"
)

// A producer name, a sequence id and a publish time.
const required = "\x0a\x01p\x10\x07\x18\x01"

func payloadOf(metadata string) []byte {
	payload := binary.BigEndian.AppendUint32(make([]byte, ChecksumBytes), uint32(len(metadata)))
	payload = append(append(payload, metadata...), "body"...)
	AddChecksum(payload)
	return payload
}

func TestInspect(t *testing.T) {
	for metadata, want := range map[string]entry.Envelope{
		required:                              {Messages: 1},
		required + "\x58\x01":                 {Messages: 1, Batch: true},
		required + "\x98\x01\x09":             {Messages: 1, DueMillis: 9},
		"\x58\x64\xc0\x01\x6a" + required:     {Messages: 100, Batch: true, Highest: 106},
		required + "\x32\x03abc":              {Messages: 1, Keyed: true, KeyHash: 37882},
		required + "\x32\x04YWJj\x88\x01\x01": {Messages: 1, Keyed: true, KeyHash: 37882},
		required + "\x32\x01x\x92\x01\x03abc": {Messages: 1, Keyed: true, KeyHash: 37882},
	} {
		want.Format, want.Sequence, want.Highest = entry.FormatPulsar, 7, max(want.Highest, 7)
		if got, err := Inspect(payloadOf(metadata)); got != want || err != nil {
			t.Errorf("metadata %q gives %+v, %v; want %+v", metadata, got, err, want)
		}
	}
	for metadata, cause := range map[string]string{
		required[3:]:                      "lacks",
		required + "\x58\x00":             "not 0",
		required + "\x58\xff\xff\xff\x7f": "a batch holds",
		required + "\xa0\x01\x0a":         "marker",
		required + "\x22\x7f":             "malformed",
		required + "\x0b\x0b\x0b":         "group",
	} {
		if _, err := Inspect(payloadOf(metadata)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("metadata %q fails with %v; want %q", metadata, err, cause)
		}
	}
}

func TestChunksShareAnIDThatARestartedProducerDoesNot(t *testing.T) {
	const twoChunks = "\xd2\x01\x01a\xd8\x01\x02"
	first, _ := Inspect(payloadOf(required + twoChunks + "\xe8\x01\x00"))
	last, _ := Inspect(payloadOf(required + twoChunks + "\xe8\x01\x01"))
	later, _ := Inspect(payloadOf(required + "\x18\x02" + twoChunks + "\xe8\x01\x00"))
	if first.ChunkOf == 0 || first.ChunkOf != last.ChunkOf || first.ChunkOf == later.ChunkOf || first.Messages != 0 || last.Messages != 1 || last.Chunk != 1 {
		t.Fatalf("the chunks are %+v and %+v, and a later one %+v", first, last, later)
	}
}

// The values are those of the Murmur3 that pulsar-client-go uses.
func TestKeyHash(t *testing.T) {
	for key, want := range map[string]uint16{"": 0, "a": 27058, "ab": 55135, "NONE_KEY": 48803, "key-shared-1": 9321} {
		if got := KeyHash([]byte(key)); got != want {
			t.Errorf("key %q has slot %d; want %d", key, got, want)
		}
	}
}

func TestEveryFlippedByteIsCaught(t *testing.T) {
	for i := 2; i < len(payloadOf(required)); i++ {
		payload := payloadOf(required)
		payload[i] ^= 1
		if _, err := Inspect(payload); !errors.Is(err, ErrChecksum) {
			t.Errorf("flipping byte %d gives %v", i, err)
		}
	}
}
