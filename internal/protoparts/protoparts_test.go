package protoparts

import (
	"math"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func decodedParts(m protoreflect.Message) (parts int) {
	for field, value := range m.Range {
		switch {
		case field.IsList() && field.Message() != nil:
			for i := range value.List().Len() {
				parts += 1 + decodedParts(value.List().Get(i).Message())
			}
		case field.IsList() && field.Kind() == protoreflect.StringKind:
			parts += value.List().Len()
		case field.Message() != nil:
			parts += 1 + decodedParts(value.Message())
		}
	}
	return parts
}

func describe(t testing.TB) (*descriptorpb.FileDescriptorProto, []byte) {
	file := protodesc.ToFileDescriptorProto(descriptorpb.File_google_protobuf_descriptor_proto)
	file.MessageType, file.Dependency = file.MessageType[:3], []string{"a", "b"}
	encoded, err := proto.Marshal(file)
	if err != nil {
		t.Fatal(err)
	}
	return file, encoded
}

func TestCountIsExactUpToItsLimit(t *testing.T) {
	file, encoded := describe(t)
	of, want := file.ProtoReflect().Descriptor(), decodedParts(file.ProtoReflect())
	if got := Count(of, encoded, want); got != want {
		t.Errorf("got %d; want %d", got, want)
	}
	if got := Count(of, encoded, 5); got != 6 {
		t.Errorf("it stopped at %d", got)
	}
}

func TestWhatIsNestedTooDeeplyIsOverAnyLimit(t *testing.T) {
	const fieldNestedType = 3
	var encoded []byte
	for range maxDepth + 1 {
		encoded = protowire.AppendBytes(protowire.AppendTag(nil, fieldNestedType, protowire.BytesType), encoded)
	}
	if got := Count(new(descriptorpb.DescriptorProto).ProtoReflect().Descriptor(), encoded, 1e6); got <= 1e6 {
		t.Errorf("got %d", got)
	}
}

func FuzzCount(f *testing.F) {
	file, encoded := describe(f)
	f.Add(encoded)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var got int
		frugal.Check(t, 0, 0, func() { got = Count(file.ProtoReflect().Descriptor(), encoded, math.MaxInt32) })
		var decoded descriptorpb.FileDescriptorProto
		if proto.Unmarshal(encoded, &decoded) == nil && decodedParts(decoded.ProtoReflect()) > got {
			t.Fatalf("counted %d of %d", got, decodedParts(decoded.ProtoReflect()))
		}
	})
}
