package carry

import (
	"bytes"
	"testing"

	"github.com/varve-io/varve/broker/internal/dedup"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzParcel(f *testing.F) {
	builder := batch.Builder{Producer: "p"}
	builder.Add(&batch.Message{Key: "k", Payload: []byte("hello")})
	// It has no checksum, so that a change to it gets further.
	payload := builder.Seal(0, 1, &batch.Compressor{})
	for _, first := range []int64{7, -1} {
		seed, _ := (&statepb.Parcel{
			Topic: "persistent://public/default/t", Producer: 3, Entries: []*statepb.ParcelEntry{{Payload: payload, FirstSequence: first, LastSequence: 7}},
		}).MarshalVT()
		f.Add(seed)
	}
	if _, err := batch.Inspect(payload); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		frugal.Check(t, len(body), 0, func() {
			target, parcel, err := readParcel(bytes.NewReader(body))
			if err != nil {
				return
			} else if again, err := names.ParseTopic(target.String()); err != nil || again != target {
				t.Fatalf("it is for %v, which is read as %v: %v", target, again, err)
			}
			for _, e := range parcel.GetEntries() {
				envelope, err := envelopeOf(parcel, e)
				marks := dedup.New()
				if marks.EnableOnRequest(0); err == nil && (!marks.Admit(&envelope) || marks.Admit(&envelope)) {
					t.Fatalf("%+v would not be stored exactly once", envelope)
				}
			}
		})
	})
}
