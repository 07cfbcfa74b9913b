package client

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit/frugal"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func FuzzID(f *testing.F) {
	f.Add(ID{Ledger: 3, Entry: 4, Partition: -1, Index: 70, BatchSize: 100}.String())
	f.Add(ID{Ledger: 3, Entry: 4, BatchSize: 1, chunks: string(entryID{3, 2}.appendTo(nil))}.String())
	f.Fuzz(func(t *testing.T, text string) {
		// The members of the largest batch are a set of 128 KiB, which is within the slack.
		frugal.Check(t, len(text), 0, func() {
			var id ID
			if err := id.UnmarshalText([]byte(text)); err != nil {
				if !errors.Is(err, ErrInvalid) || id != (ID{}) {
					t.Fatalf("it leaves %v, with %v", id, err)
				}
				return
			} else if id.String() != text || IDFromProto(id.Proto()) != id {
				t.Fatalf("it is read as %v", id)
			}
			if AtID(id).Proto(); id.check() == nil {
				var s settlement
				s.ack(id)
				s.ackThrough(id)
				s.nack(id, 0)
				s.reject(id)
				s.request()
			}
		})
	})
}

func FuzzReceipts(f *testing.F) {
	seed, _ := (&varvev1.AppendResponse{Stored: []*varvev1.EntryId{{Ledger: 1, Entry: 2}, {Ledger: -1, Entry: -1}}}).MarshalVT()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var ours receipts
		var generated varvev1.AppendResponse
		var err error
		frugal.Check(t, len(encoded), 0, func() { err = ours.UnmarshalVTUnsafe(encoded) })
		if err != nil || proto.Unmarshal(encoded, &generated) != nil {
			return
		}
		if !slices.EqualFunc(ours.stored, generated.GetStored(), func(a entryID, b *varvev1.EntryId) bool { return a == entryIDOf(b) }) {
			t.Fatalf("it reads %v; want %v", ours.stored, generated.GetStored())
		}
	})
}

// maxPlainBytes is more than an entry may say that it decompresses to.
const maxPlainBytes = 40 << 20

func FuzzReceivedEntries(f *testing.F) {
	builder := batch.Builder{Producer: "p", MixesKeys: true}
	for _, key := range []string{"a", "b", "c"} {
		builder.Add(&batch.Message{Key: key, Payload: []byte("hello"), Properties: map[string]string{"n": "v"}})
	}
	whole := builder.Seal(0, 1, &batch.Compressor{})
	chunk := func(index int32) []byte {
		metadata, _ := (&pulsarpb.Metadata{
			Producer: new("p"), Sequence: new(uint64(0)), PublishMillis: new(uint64(1)), ChunkedId: new("c"), Chunks: new(int32(2)), Chunk: &index,
		}).MarshalVT()
		return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(metadata))), metadata, []byte("half"))
	}
	f.Add(whole, whole, uint64(0), uint32(0))
	f.Add(whole, whole, uint64(0b10110), uint32(5))
	f.Add(chunk(0), chunk(1), uint64(0), uint32(0))
	f.Fuzz(func(t *testing.T, first, second []byte, unacked uint64, packedFrom uint32) {
		s := &Consumer{client: &Client{config: clientConfig{logger: slog.New(slog.DiscardHandler)}}, config: consumerConfig{subscription: "s"}}
		s.receivers = []*receiver{newReceiver(s, partition{"t", -1}, Latest())}
		for i, payload := range [][]byte{first, second} {
			e := &varvev1.ReceivedEntry{Id: entryID{1, int64(i)}.proto(), Payload: payload, PackedFrom: packedFrom}
			if unacked != 0 {
				e.Unacked = []uint64{unacked}
			}
			s.queue = append(s.queue, arrival{s.receivers[0], e})
		}
		frugal.Check(t, len(first)+len(second), 2*maxPlainBytes, func() {
			// A few bytes can be a million messages, of which a consumer holds only some at a time.
			for turn := 0; turn < 4 && s.decodeMore(); turn, s.decoded = turn+1, nil {
				for _, d := range s.decoded {
					if err := d.ID.check(); err != nil {
						t.Fatalf("a message could not be acknowledged: %v", err)
					}
				}
			}
		})
	})
}

func TestCodecsHavePulsarsNumbers(t *testing.T) {
	for codec, want := range map[Compression]string{NoCompression: "NONE", LZ4: "LZ4", Zstd: "ZSTD", Snappy: "SNAPPY"} {
		if got := pulsarpb.Metadata_Compression(codec).String(); got != want {
			t.Errorf("%v is sent as %s", codec, got)
		}
	}
}
