package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func TestARebuiltBatchHasJustItsMembers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, moved := Builder{Producer: "p", MixesKeys: true}, rapid.Bool().Draw(t, "moved")
		var (
			members entry.Members
			want    []Message
		)
		hasTTL := false
		for i := range rapid.IntRange(1, 70).Draw(t, "count") {
			m := Message{Key: string(bytes.Repeat([]byte("k"), rapid.IntRange(0, 300).Draw(t, "key"))), Payload: bytes.Repeat([]byte{byte(i)}, rapid.IntRange(1, 2000).Draw(t, "size"))}
			m.Properties = map[string]string{rapid.SampledFrom([]string{"a", "gone", ttlProperty}).Draw(t, "property"): "1s"}
			if b.Add(&m); i == 0 || rapid.Bool().Draw(t, "kept") {
				if members.Add(i); moved {
					delete(m.Properties, "gone")
					m.Properties["was"] = fmt.Sprint(i)
				}
				want, hasTTL = append(want, m), hasTTL || m.Properties[ttlProperty] != ""
			}
		}
		opened := Open(b.Seal(0, 1, &Compressor{Codec: pulsarpb.Metadata_Compression(rapid.SampledFrom([]int{0, 1, 3, 4}).Draw(t, "codec"))}))
		var edit Edit
		if moved {
			edit = Edit{Moved: true, Removes: func(name []byte) bool { return string(name) == "gone" }, Adds: func(i int) []string { return []string{"was", fmt.Sprint(i)} }}
		}
		rebuilt := opened.Rebuild(members, edit)
		envelope, err := Inspect(rebuilt)
		_, body, unpackErr := Unpack(rebuilt)
		if err != nil || unpackErr != nil || int(envelope.Messages) != len(want) || moved && envelope.HasTTL != hasTTL {
			t.Fatalf("got %+v, %v, %v", envelope, err, unpackErr)
		}
		for _, m := range want {
			var got Message
			if body = NextMember(body, &got); !reflect.DeepEqual(got, m) {
				t.Fatalf("got %+v; want %+v", got, m)
			}
		}
	})
}

func TestDamagedMembersAreReadAlikeQuicklyAndSlowly(t *testing.T) {
	b := Builder{Producer: "p"}
	b.Add(&Message{Key: "key", Payload: []byte("payload"), Properties: map[string]string{"a": "b"}, EventMillis: 1 << 40})
	_, sound, _ := split(b.Seal(0, 1, nil))
	for at := range sound {
		for value := range 256 {
			body := slices.Clone(sound)
			body[at] = byte(value)
			head, rest, quickly := skipMember(body)
			wantHead, _, _, wantRest, err := nextMember(body)
			if quickly != (err == nil) || !bytes.Equal(head, wantHead) || !bytes.Equal(rest, wantRest) {
				t.Fatalf("with %d at %d: sound is %v, and the error %v", value, at, quickly, err)
			}
		}
	}
}

// Whatever a broker confirms must be safe to take apart, or it would crash again at every start.
func FuzzRebuild(f *testing.F) {
	const batchOfOne = "\x0a\x01p\x10\x00\x18\x01\x58\x01"
	f.Add([]byte(batchOfOne), []byte("\x18\x01"+strings.Repeat("\x30\x00", 200)), []byte("x"))
	f.Add([]byte(batchOfOne), []byte("\x18\x01"+strings.Repeat("\x3a\x00\x12\x01k", 200)+"\x0a\x02\x08\x01"), []byte("x"))
	f.Add([]byte("\x0a\x01p\x10\x00\x18\x01\x22\x00\xd2\x01\x01u"), []byte{}, []byte{})
	f.Fuzz(func(t *testing.T, metadata, head, payload []byte) {
		stored := seal(append(make([]byte, metadataStart), metadata...), slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(head))), head, payload))
		if _, err := Inspect(stored); err != nil {
			return
		}
		var opened Opened
		frugal.Check(t, len(stored), 2*mostPlainOf(stored), func() {
			opened = Open(stored)
			opened.Head(0).Key()
			opened.Plain(0)
		})
		moved := Edit{Moved: true, ChunkedID: "c", SchemaVersion: []byte("v"), Removes: func([]byte) bool { return false }, Adds: func(int) []string { return []string{"a", "b"} }}
		for _, edit := range []Edit{{}, moved} {
			if _, err := Inspect(opened.Rebuild(entry.OneMember(0), edit)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestABatchThatWouldMultiplyItsMetadataIsSealed(t *testing.T) {
	for producerBytes, want := range map[int]bool{20: false, 1000: true} {
		b := Builder{Producer: strings.Repeat("p", producerBytes)}
		for range 50_000 {
			b.Add(&Message{})
		}
		if got := Open(b.Seal(0, 1, nil)).Sealed; got != want {
			t.Errorf("with a name of %d bytes, sealed is %v", producerBytes, got)
		}
	}
}

func BenchmarkInspect(b *testing.B) {
	builder := Builder{Producer: "p"}
	for range 1000 {
		builder.Add(&Message{Payload: make([]byte, 100)})
	}
	payload := builder.Seal(0, 1, nil)
	b.SetBytes(int64(len(payload)))
	for b.Loop() {
		if _, err := Inspect(payload); err != nil {
			b.Fatal(err)
		}
	}
}
