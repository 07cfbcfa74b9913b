package entry

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

const golden = "01010100" + "0000" + "00000003" + "0000018bcfe56800" + "000000000000002a" + "0000000000001000" + "6869"

func TestEnvelopeFormat(t *testing.T) {
	draft := NewDraft(2)
	copy(draft.Payload(), "hi")
	draft = draft.Describe(&Envelope{Format: FormatPulsar, Messages: 3, Batch: true})
	want := Envelope{Format: FormatPulsar, Batch: true, Messages: 3, UnixMillis: 1_700_000_000_000, FirstMessage: 42, FirstByte: 4096}
	if got := draft.Stamp(want.UnixMillis, 42, 4096, false); got != want || hex.EncodeToString(draft) != golden {
		t.Fatalf("stamped %+v as %x", got, draft)
	}

	withUnknownField, _ := hex.DecodeString(golden[:8] + "0002" + golden[12:68] + "7801" + golden[68:])
	if got, payload, err := Parse(withUnknownField); got != want || string(payload) != "hi" || err != nil {
		t.Fatalf("parsed %+v, %q, %v", got, payload, err)
	}
	for at, want := range map[int]string{0: "version 2", 1: "payload format 2", 3: "further flags 0x2"} {
		newer := bytes.Clone(draft)
		newer[at] = 2
		if _, _, err := Parse(newer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("an envelope with %s gives %v", want, err)
		}
	}
}

func TestTaggedFields(t *testing.T) {
	const goldenTagged = "094d00000000000000" + "1002" + "190500000000000000" + "2007" + "2802" + "3001" + "38e807" + "410300000000000000" + "4805" + "5006"
	usual := Envelope{ChunkOf: 77, Chunk: 2, Producer: 5, Sequence: 7, Highest: 9, Keyed: true, DueMillis: 1000, Unordered: true, Tracked: true}
	usual.Origin = Position{Cluster: 3, Era: 4, Sequence: 6}
	largest := Envelope{ChunkOf: 1, Chunk: 1<<32 - 1, Producer: 1, Sequence: -1, Highest: -2, Keyed: true, KeyHash: 65535, DueMillis: -1}
	largest.Origin = Position{Cluster: 1, Era: -2, Sequence: -1}
	for _, want := range []Envelope{usual, largest, {Origin: Position{Cluster: 1, Era: NoEra}}} {
		draft := NewDraft(5)
		copy(draft.Payload(), "oh hi")
		draft = draft.Shorten(3).Describe(&want)
		draft.Stamp(0, 0, 0, false)
		if got, payload, err := Parse(draft); got != want || string(payload) != "hi" || err != nil {
			t.Fatalf("%+v is read as %+v, with payload %q, %v", want, got, payload, err)
		}
		if tagged := hex.EncodeToString(draft[envelopeBytes : len(draft)-2]); want == usual && tagged != goldenTagged {
			t.Fatalf("the tagged fields are %s", tagged)
		}
	}
}

// FuzzParse checks that an envelope which is read can be written, and then reads the same.
func FuzzParse(f *testing.F) {
	seed, _ := hex.DecodeString(golden)
	f.Add(seed)
	f.Add(seed[:10])
	full := Envelope{ChunkOf: 7, Chunk: 2, Producer: 5, Sequence: 7, Highest: 9, Keyed: true, DueMillis: 1000, Txn: 17, Origin: Position{3, 4, 6}}
	f.Add([]byte(NewDraft(0).Describe(&full).Labelled("persistent://a/b/c")))
	f.Add([]byte(NewDraft(2).Describe(&Envelope{For: 9, Follows: 1, Moved: true})))
	f.Fuzz(func(t *testing.T, data []byte) {
		var (
			e       Envelope
			payload []byte
			label   string
			err     error
		)
		frugal.Check(t, len(data), 0, func() {
			e, payload, err = Parse(data)
			label = Label(data)
		})
		if err != nil {
			return
		}
		// Describe leaves out what has no meaning without another field.
		if e.For != 0 || e.Origin.Cluster == 0 {
			e.Origin = Position{}
		}
		if e.For == 0 {
			e.Follows = 0
		}
		draft := NewDraft(len(payload))
		copy(draft.Payload(), payload)
		draft = draft.Describe(&e).Labelled(label[:min(len(label), 1000)])
		draft.Stamp(e.UnixMillis, e.FirstMessage, e.FirstByte, e.Tracked)
		e.Tracked = e.Tracked || e.Txn != 0 || e.Delayed()
		if again, same, err := Parse(draft); again != e || !bytes.Equal(same, payload) || err != nil || !strings.HasPrefix(label, Label(draft)) {
			t.Fatalf("%+v reads back as %+v, %v", e, again, err)
		}
	})
}

func FuzzParseTxnID(f *testing.F) {
	f.Add("15:576460752303423487")
	f.Add("16:0")
	f.Fuzz(func(t *testing.T, text string) {
		frugal.Check(t, len(text), 0, func() {
			if id, err := ParseTxnID(text); err == nil {
				if again, err := ParseTxnID(id.String()); again != id || id == 0 || err != nil {
					t.Fatalf("%q is %v, which reads back as %v, %v", text, id, again, err)
				}
			}
		})
	})
}
