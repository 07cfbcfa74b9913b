package offload

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/pb/objectpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// Stamped is entry n of a topic that gets one each millisecond.
func Stamped(n int64, payload []byte) []byte {
	draft := entry.NewDraft(len(payload))
	copy(draft.Payload(), payload)
	draft = draft.Describe(&entry.Envelope{Format: entry.FormatPulsar, Messages: 1})
	draft.Stamp(1000+n, n, 0, false)
	return draft
}

func encoded(t testing.TB, compress bool, payloads ...string) []byte {
	var object bytes.Buffer
	e, err := newEncoder(&object, &objectpb.Index{Cluster: "c", ClusterId: "1d", Topic: "t", Ledger: 7, EntriesBefore: 3}, compress)
	testkit.Must(t, err)
	for n, payload := range payloads {
		testkit.Must(t, e.add(Stamped(int64(n), []byte(payload))))
	}
	_, err = e.finish()
	testkit.Must(t, err)
	return object.Bytes()
}

func decoded(object []byte) (payloads []string, err error) {
	size, err := tailSize(object)
	if err != nil || size > int64(len(object)) {
		return nil, cmp.Or(err, ledger.ErrCorrupt)
	}
	x, err := decodeIndex(object[int64(len(object))-size:], int64(len(object)))
	if err != nil {
		return nil, err
	}
	for i, block := range x.Blocks {
		entries, err := x.decodeBlock(i, object[block.Offset:][:block.StoredBytes])
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			payloads = append(payloads, string(e.Payload))
		}
	}
	return payloads, nil
}

func TestFormatIsFixed(t *testing.T) {
	const envelope = "0101000000000000000100000000000003e800000000000000000000000000000000"
	const mark = "564152564f424a01" + "f5da6250"
	const want = mark + "512032b9" + "00000000" + "00000028" + "00000001" + "0000000000000007" + "0000000000000000" +
		"00000024" + envelope + "6869" +
		"0a0163120231641a0174280730033a22" + envelope + "422a0848102818012222" + envelope + "0000005e" + "2da7f51f" + mark
	if got := hex.EncodeToString(encoded(t, false, "hi")); got != want {
		t.Fatalf("the object is\n%s", got)
	}
}

func TestEntriesOfAnySizeComeBack(t *testing.T) {
	payloads := slices.Concat([]string{"", strings.Repeat("a", blockBytes-100), strings.Repeat("b", ledger.MaxEntryBytes-34)}, testkit.Numbered(0, 2*blockEntries+1))
	plain, compressed := encoded(t, false, payloads...), encoded(t, true, payloads...)
	for _, object := range [][]byte{plain, compressed} {
		if got, err := decoded(object); !slices.Equal(got, payloads) {
			t.Fatalf("%d of %d payloads: %v", len(got), len(payloads), err)
		}
	}
	if len(compressed) > len(plain)/10 || !bytes.Equal(compressed, encoded(t, true, payloads...)) {
		t.Fatalf("%d bytes compress to %d, or not twice to the same", len(plain), len(compressed))
	}
}

func TestEveryFlippedBitAndEveryCutIsNoticed(t *testing.T) {
	for _, compress := range []bool{false, true} {
		whole := encoded(t, compress, "a", strings.Repeat("b", 100))
		for bit := 8 * markBytes; bit < 8*len(whole); bit++ {
			object := slices.Clone(whole)
			object[bit/8] ^= 1 << (bit % 8)
			if _, err := decoded(object); !errors.Is(err, ledger.ErrCorrupt) {
				t.Fatalf("bit %d of byte %d gives %v", bit%8, bit/8, err)
			}
		}
		for size := range whole {
			if _, err := decoded(whole[:size]); !errors.Is(err, ledger.ErrCorrupt) {
				t.Fatalf("cut to %d bytes: %v", size, err)
			}
		}
	}
}

func TestNewerFormatIsRefusedByNameAndIsNoDamage(t *testing.T) {
	object := encoded(t, false, "a")
	_, err := decoded(appendMark(object[:len(object)-markBytes], FormatVersion+1))
	if testkit.WantError(t, err, "format version 2"); IsLost(err) {
		t.Fatal("it would be overwritten")
	}
}

// wantSound decodes an object, and holds what is accepted to its index.
func wantSound(t *testing.T, object []byte) {
	size, err := tailSize(object)
	if err != nil || size > int64(len(object)) {
		return
	}
	var x *Index
	if frugal.Check(t, len(object), 0, func() { x, err = decodeIndex(object[int64(len(object))-size:], int64(len(object))) }); err != nil {
		return
	} else if x.Start < 0 || x.End <= x.Start {
		t.Fatalf("entries %d to %d are accepted", x.Start, x.End)
	}
	for i, block := range x.Blocks {
		var entries []entry.Entry
		// A few bytes may unpack to a whole block.
		frugal.Check(t, int(block.StoredBytes), 3*maxPlainBytes, func() { entries, err = x.decodeBlock(i, object[block.Offset:][:block.StoredBytes]) })
		if err == nil && (entries[0].Number != block.Start || entries[len(entries)-1].Number != block.End-1 || x.blockOf(block.Start) != i) {
			t.Fatalf("block %d has other entries than %d to %d", i, block.Start, block.End)
		}
	}
}

func FuzzObject(f *testing.F) {
	f.Add(encoded(f, false, "a", "b"))
	f.Add(encoded(f, true, strings.Repeat("b", 100)))
	f.Fuzz(wantSound)
}

// FuzzSealedObject gives a block and an index the right checksums, whatever they hold.
func FuzzSealedObject(f *testing.F) {
	for _, object := range [][]byte{encoded(f, false, "a", "b"), encoded(f, true, strings.Repeat("b", 100))} {
		size, _ := tailSize(object)
		tail := len(object) - int(size)
		f.Add(object[markBytes+4:tail], object[tail:len(object)-trailerBytes])
	}
	f.Fuzz(func(t *testing.T, block, index []byte) {
		checksum := func(data []byte) []byte { return binary.BigEndian.AppendUint32(nil, crc32.Checksum(data, castagnoli)) }
		mark, sized := appendMark(nil, FormatVersion), binary.BigEndian.AppendUint32(slices.Clone(index), uint32(len(index)))
		wantSound(t, slices.Concat(mark, checksum(block), block, sized, checksum(sized), mark))
	})
}

func TestImpossibleRecordIsDamage(t *testing.T) {
	for _, tailBytes := range []int64{-1, 101} {
		if _, err := new(Tier).readIndex(t.Context(), nil, &metapb.Object{Size: 100, TailBytes: tailBytes}); !IsLost(err) {
			t.Errorf("an index of %d bytes gives %v", tailBytes, err)
		}
	}
}

func FuzzDestination(f *testing.F) {
	for _, d := range []Destination{{"bucket", "/"}, {"bucket", "/a/b"}, {"", "/mnt/cold"}} {
		f.Add(d.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		var (
			d   Destination
			err error
		)
		if frugal.Check(t, len(text), 0, func() { d, err = ParseDestination(text) }); err != nil {
			return
		}
		if again, err := ParseDestination(d.String()); again != d || err != nil || !d.contains(d) || strings.Contains(d.Path+"/", "/../") {
			t.Fatalf("%q gives %#v, and that %#v: %v", text, d, again, err)
		}
	})
}

func FuzzEndpoint(f *testing.F) {
	for _, text := range []string{"https://s3.example", "http://127.0.0.1:9000/", "http://[::1]:9000"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		frugal.Check(t, len(text), 0, func() {
			endpoint, err := ParseEndpoint(text)
			if err != nil {
				return
			}
			if again, err := ParseEndpoint(endpoint.String()); err != nil || *again != *endpoint || endpoint.User != nil || endpoint.Path+endpoint.RawQuery != "" {
				t.Fatalf("%q gives %#v, and that %#v: %v", text, endpoint, again, err)
			}
		})
	})
}

func TestDestinations(t *testing.T) {
	for text, want := range map[string]string{
		"s3://bucket": "s3://bucket", "s3://bucket/": "s3://bucket", "s3://bucket/a/b/": "s3://bucket/a/b", "file:///a b/c/": "file:///a b/c",
		"bucket": "neither", "file://a/b": "neither", "file:///": "neither", "gs://bucket": "neither", "s3://": "not the name", "s3://A_b": "not the name",
		"s3://bucket/a/../b": "a ..", "file:///a//b": "empty part", "s3://key:secret@bucket": "credentials go in", "s3://bucket/\n": "control",
	} {
		d, err := ParseDestination(text)
		if err == nil && d.String() != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret@")) {
			t.Errorf("%q gives %v and %v; want %s", text, d, err, want)
		}
	}
}

func TestOnlyAllowedDestinationsAndTheBrokersEndpointAreChosen(t *testing.T) {
	tier, err := Open(t.Context(), Config{Settings: Settings{
		Default: Destination{"one", "/base"}, Allowed: []Destination{{"two", "/"}, {"", "/mnt/cold"}},
		S3: S3{Endpoint: "http://127.0.0.1:1", AccessKey: "a", SecretKey: "s"},
	}})
	testkit.Must(t, err)
	for choice, allowed := range map[[2]string]bool{
		{"", ""}: true, {"s3://one/base/acme", "http://127.0.0.1:1/"}: true, {"s3://two", ""}: true, {"s3://two/x", ""}: true, {"file:///mnt/cold/a", ""}: true,
		{"s3://one", ""}: false, {"s3://one/basement", ""}: false, {"s3://three", ""}: false, {"file:///mnt/colder", ""}: false,
		{"file:///mnt/cold/../hot", ""}: false, {"file:///base", ""}: false, {"", "http://127.0.0.1:2"}: false,
	} {
		if _, err := tier.Choose(choice[0], choice[1]); (err == nil) != allowed {
			t.Errorf("%q gives %v", choice, err)
		}
	}
}

func TestKeysAreSafeAndShort(t *testing.T) {
	long, seen := strings.Repeat("é", names.MaxBytes/2), map[string]bool{}
	for _, name := range []string{"my_topic", "a b", "a+b", "a_b", "a%20b", long, long[2:] + "e"} {
		folder := clusterFolder(long, testkit.ClusterID) + topicFolder(names.Topic{Tenant: long, Namespace: long, Local: name})
		key := folder + objectName(1, 1)
		if seen[folder] || maxPrefixBytes+len(key) > 1024 || strings.Count(key, "/") != 4 || strings.ContainsAny(key, " +%é") {
			t.Errorf("%.20q has the key %s", name, key)
		}
		seen[folder] = true
	}
	if folder := topicFolder(names.Topic{Tenant: "acme", Namespace: "shop", Local: "my_orders.v2"}); folder != "acme/shop/my_orders.v2/" {
		t.Error(folder)
	}
}
