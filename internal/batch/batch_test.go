package batch

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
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
	for metadata, want := range map[string]Summary{
		required:                  {Messages: 1},
		required + "\x58\x01":     {Messages: 1, Batch: true},
		required + "\x98\x01\x09": {Messages: 1, Delayed: true},
		required + "\xd2\x01\x01a\xd8\x01\x02\xe8\x01\x00": {ChunkOf: 0xaf63dc4c8601ec8d},
		required + "\xd2\x01\x01a\xd8\x01\x02\xe8\x01\x01": {ChunkOf: 0xaf63dc4c8601ec8d, Messages: 1},
		"\x58\x64" + required:                              {Messages: 100, Batch: true},
	} {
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

func TestEveryFlippedByteIsCaught(t *testing.T) {
	for i := 2; i < len(payloadOf(required)); i++ {
		payload := payloadOf(required)
		payload[i] ^= 1
		if _, err := Inspect(payload); !errors.Is(err, ErrChecksum) {
			t.Errorf("flipping byte %d gives %v", i, err)
		}
	}
}

func FuzzInspect(f *testing.F) {
	f.Add(payloadOf(required + "\x58\x02")[ChecksumBytes:])
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, covered []byte) {
		payload := append(make([]byte, ChecksumBytes), covered...)
		AddChecksum(payload)
		if got, err := Inspect(payload); err == nil && (got.Messages < 1 && got.ChunkOf == 0 || got.Messages > MaxMessages) {
			t.Fatalf("accepted a count of %d", got.Messages)
		}
	})
}
