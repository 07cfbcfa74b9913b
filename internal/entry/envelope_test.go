package entry

import (
	"encoding/hex"
	"strings"
	"testing"
)

const golden = "01010100" + "0000" + "00000003" + "0000018bcfe56800" + "000000000000002a" + "6869"

func TestEnvelopeFormat(t *testing.T) {
	draft := NewDraft(2)
	copy(draft.Payload(), "hi")
	draft = draft.Describe(Envelope{Format: FormatPulsar, Messages: 3, Batch: true})
	want := Envelope{Format: FormatPulsar, Batch: true, Messages: 3, UnixMillis: 1_700_000_000_000, FirstMessage: 42}
	if got := draft.Stamp(want.UnixMillis, 42); got != want || hex.EncodeToString(draft) != golden {
		t.Fatalf("stamped %+v as %x", got, draft)
	}

	withUnknownField, _ := hex.DecodeString(golden[:8] + "0002" + golden[12:52] + "7801" + golden[52:])
	if got, payload, err := Parse(withUnknownField); got != want || string(payload) != "hi" || err != nil {
		t.Fatalf("parsed %+v, %q, %v", got, payload, err)
	}
	chunk := append(NewDraft(0), "hi"...).Describe(Envelope{Format: FormatPulsar, ChunkOf: 77})
	if got := chunk.Stamp(1, 2); got.ChunkOf != 77 || string(chunk.Payload()) != "hi" {
		t.Fatalf("a chunk is stamped %+v, with payload %q", got, chunk.Payload())
	}
	draft[0] = 2
	if _, _, err := Parse(draft); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatalf("a newer envelope gives %v", err)
	}
}

func FuzzParse(f *testing.F) {
	seed, _ := hex.DecodeString(golden)
	f.Add(seed)
	f.Add(seed[:10])
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, payload, err := Parse(data); err == nil && len(payload) > len(data)-envelopeBytes {
			t.Fatalf("%d bytes hold a payload of %d", len(data), len(payload))
		}
	})
}
