package batch

import (
	"bytes"
	"compress/zlib"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

var codecs = []pulsarpb.Metadata_Compression{pulsarpb.Metadata_LZ4, pulsarpb.Metadata_ZLIB, pulsarpb.Metadata_ZSTD, pulsarpb.Metadata_SNAPPY}

// mostPlainOf is what so many bytes may truly decompress to, with room for a decoder's own state.
func mostPlainOf(compressed []byte) int {
	return min(len(compressed)*int(greatestRatios[pulsarpb.Metadata_ZSTD]), maxPlainBytes) + 2<<20
}

func compressed(codec pulsarpb.Metadata_Compression, plain []byte) []byte {
	if codec != pulsarpb.Metadata_ZLIB {
		return encode(codec, nil, plain)
	}
	var out bytes.Buffer
	writer, _ := zlib.NewWriterLevel(&out, zlib.BestCompression)
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return out.Bytes()
}

func TestTheGreatestRatiosLetInWhatShrinksMost(t *testing.T) {
	plain := make([]byte, 8<<20)
	for _, codec := range codecs {
		if got, err := decompress(codec, compressed(codec, plain), uint64(len(plain))); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%v: %v", codec, err)
		}
		frugal.Check(t, 0, 0, func() {
			if _, err := decompress(codec, []byte("small"), maxPlainBytes); err == nil || !strings.Contains(err.Error(), "cannot hold") {
				t.Errorf("%v: a false claim gives %v", codec, err)
			}
		})
	}
}

func TestOnlyAClientIsHeldToMaxProperties(t *testing.T) {
	const property = "\x22\x04\x0a\x00\x12\x00"
	most, over := payloadOf(required+strings.Repeat(property, MaxProperties)), payloadOf(required+strings.Repeat(property, MaxProperties+1))
	_, mostErr := InspectPublished(most)
	_, movedErr := Inspect(over)
	if _, err := InspectPublished(over); err == nil || mostErr != nil || movedErr != nil {
		t.Fatal(err, mostErr, movedErr)
	}
}

func FuzzDecompress(f *testing.F) {
	plain := bytes.Repeat([]byte("varve "), 200)
	for i, codec := range codecs {
		f.Add(uint8(i), compressed(codec, plain), uint32(len(plain)))
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte, claimed uint32) {
		codec := codecs[int(which)%len(codecs)]
		frugal.Check(t, len(body), mostPlainOf(body), func() {
			if got, err := decompress(codec, body, uint64(claimed)); err == nil && len(got) != int(claimed) {
				t.Fatalf("it has %d bytes, and claims %d", len(got), claimed)
			}
		})
		if smaller := compressed(codec, body); len(smaller) > 0 && len(body) > 0 {
			if got, err := decompress(codec, smaller, uint64(len(body))); err != nil || !bytes.Equal(got, body) {
				t.Fatalf("%v does not give back what it took: %v", codec, err)
			}
		}
	})
}

// FuzzInspect has every reader of a stored payload take whatever a broker would confirm.
func FuzzInspect(f *testing.F) {
	for _, codec := range append(codecs, pulsarpb.Metadata_NONE) {
		b := Builder{Producer: "p", MixesKeys: true, SchemaVersion: new(int64(1))}
		b.Add(&Message{Key: "k", Payload: make([]byte, 600), Properties: map[string]string{ttlProperty: "1s"}, EventMillis: 1})
		b.Add(&Message{Payload: []byte("x")})
		b.Add(&Message{Key: "gone", OrderingKey: []byte("o")})
		f.Add(b.Seal(0, 1, &Compressor{Codec: codec})[ChecksumBytes:])
	}
	f.Add(payloadOf(required + "\x32\x01k\xd2\x01\x01a\xd8\x01\x02")[ChecksumBytes:])
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, covered []byte) {
		payload := append(make([]byte, ChecksumBytes), covered...)
		AddChecksum(payload)
		var envelope entry.Envelope
		var err error
		if frugal.Check(t, len(payload), 0, func() { envelope, err = InspectPublished(payload) }); err != nil {
			return
		} else if envelope.Messages < 1 && envelope.ChunkOf == 0 || envelope.Messages > MaxMessages {
			t.Fatalf("accepted a count of %d", envelope.Messages)
		}
		frugal.Check(t, len(payload), 8*mostPlainOf(payload), func() {
			Sequences(payload)
			if _, body, err := Unpack(payload); err == nil {
				_ = EachMember(body, func(*pulsarpb.Member, []byte) {})
			}
			checkMembers(t, payload, envelope)
			checkThinned(t, payload, envelope)
		})
		if _, err := Inspect(WithNullValue(payload)); err != nil {
			t.Fatal(err)
		}
	})
}

// checkMembers wants the quick reader and the thorough one to agree.
func checkMembers(t *testing.T, payload []byte, envelope entry.Envelope) {
	opened := Open(payload)
	if !opened.IsDivisible() {
		return
	} else if err := CheckMembers(opened.body, opened.Len()); err != nil {
		t.Fatal(err)
	} else if opened.HasTTL && opened.codec == pulsarpb.Metadata_NONE && !envelope.HasTTL {
		t.Fatal("a time to live was missed")
	}
	for i, body := 0, opened.body; i < opened.Len(); i++ {
		var m Message
		body = NextMember(body, &m)
		if key, _ := opened.Head(i).SentKey(); !bytes.Equal(m.Payload, opened.Payload(i)) || m.Key != string(key) {
			t.Fatalf("member %d is %+v to one, and %q with key %q to the other", i, m, opened.Payload(i), key)
		}
	}
}

func checkThinned(t *testing.T, payload []byte, envelope entry.Envelope) {
	keyed, readable := OpenKeys(payload)
	if !readable {
		return
	}
	var keep entry.Members
	if keyed.Each(func(member int, _ []byte, _ bool) { keep.Add(member) }); envelope.Batch && keep.Count() > 0 {
		thinned, _ := keyed.Thin(keep, &Compressor{})
		if _, err := Inspect(thinned); err != nil {
			t.Fatal(err)
		} else if _, readable := OpenKeys(thinned); !readable {
			t.Fatal("what was thinned cannot be read")
		}
	}
}
