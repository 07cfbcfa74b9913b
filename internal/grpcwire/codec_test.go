package grpcwire

import (
	"io"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varve-io/varve/internal/testkit/frugal"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// FuzzCodec wants every way of receiving a request to agree, however gRPC has cut it up.
func FuzzCodec(f *testing.F) {
	seed, _ := proto.Marshal(&varvev1.AppendRequest{
		Open:    &varvev1.OpenAppend{Attach: &varvev1.Attach{Topic: "t"}, Schema: &varvev1.Schema{Properties: map[string]string{"a": "b"}}},
		Entries: []*varvev1.AppendEntry{{FirstSequence: 1, Payload: []byte("payload"), Transaction: "1:2"}},
	})
	f.Add(seed, uint8(3))
	f.Fuzz(func(t *testing.T, encoded []byte, cut uint8) {
		at := min(int(cut), len(encoded))
		data := mem.BufferSlice{mem.SliceBuffer(encoded[:at]), mem.SliceBuffer(encoded[at:])}
		var shared, borrowed, refused varvev1.AppendRequest
		into := &Borrowed{Message: &borrowed}
		defer into.Free()
		frugal.Check(t, len(encoded), 0, func() {
			sharedErr := Codec{}.Unmarshal(data, Shared{&shared})
			err := Codec{}.Unmarshal(data, &Vetted{Into: into, Vet: func(protoreflect.MessageDescriptor, []byte) error { return nil }})
			if (err == nil) != (sharedErr == nil) || err == nil && !proto.Equal(&shared, &borrowed) {
				t.Fatalf("one has %v, %v, and the other %v, %v", &shared, sharedErr, &borrowed, err)
			}
		})
		vetted := &Vetted{Into: &refused, Vet: func(protoreflect.MessageDescriptor, []byte) error { return io.EOF }}
		if err := (Codec{}).Unmarshal(data, vetted); err != nil || vetted.Refusal == nil || refused.SizeVT() > 0 {
			t.Fatalf("what was refused became %v, %v", &refused, err)
		}
	})
}

func FuzzFailure(f *testing.F) {
	f.Add(int32(Throttled.Code), Throttled.Reason, "slow down", true)
	f.Fuzz(func(t *testing.T, code int32, reason, message string, retryable bool) {
		if code == 0 || !utf8.ValidString(reason) || !utf8.ValidString(message) {
			return // No decoder gives such text, and a failure is never OK.
		}
		failure := &varvev1.Failure{Code: code, Reason: reason, Message: message, Retryable: retryable}
		frugal.Check(t, len(reason)+len(message), 0, func() {
			if again := FailureOf(ErrorOf(failure)); !proto.Equal(again, failure) {
				t.Fatalf("%v came back as %v", failure, again)
			}
		})
	})
}
