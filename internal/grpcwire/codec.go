// Package grpcwire is what both ends of the gRPC API agree on beyond its .proto files:
// the codec, the form of errors, and which partition has a key.
package grpcwire

import (
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varve-io/varve/internal/uncleared"
)

const (
	// MaxFrameBytes bounds a request. It is well past any message that a topic takes, so that one which is too large is refused in words.
	MaxFrameBytes = 16 << 20
	// WindowBytes is what one stream can have unread. gRPC's own estimate starts at 64 KiB.
	WindowBytes = 4 << 20
	// BufferBytes is the size of a connection's reads and writes.
	BufferBytes = 256 << 10
)

// Codec uses the generated fast paths. It is set per call and per server, since a registered one would also replace etcd's.
type Codec struct{}

// Message has those paths.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
	UnmarshalVTUnsafe([]byte) error
}

// Shared receives a message whose bytes and strings all point into one new buffer.
type Shared struct{ Message }

// Borrowed is Shared with a buffer from a pool. The message is good until the next is received, or Free is called.
type Borrowed struct {
	Message
	// Place, if set, may give a buffer of the message's size to use instead, which stays the receiver's.
	Place  func(encoded mem.BufferSlice) []byte
	buffer mem.Buffer
}

func (b *Borrowed) take(data mem.BufferSlice) {
	if b.Free(); b.Place != nil {
		if own := b.Place(data); own != nil {
			data.CopyTo(own)
			b.buffer = mem.SliceBuffer(own)
			return
		}
	}
	b.buffer = data.MaterializeToBuffer(Buffers)
}

// Join copies a message's parts into one new buffer.
func Join(data mem.BufferSlice) []byte {
	joined := uncleared.Bytes(data.Len())
	data.CopyTo(joined)
	return joined
}

// Free gives the buffer back.
func (b *Borrowed) Free() {
	if b.buffer != nil {
		b.buffer.Free()
		b.buffer = nil
	}
}

// Name implements encoding.CodecV2.
func (Codec) Name() string { return "proto" }

// Marshal implements encoding.CodecV2.
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	switch message := v.(type) {
	case *Gathered:
		return message.encoded(), nil
	case Message:
		pool, size := Buffers, message.SizeVT()
		if mem.IsBelowBufferPoolingThreshold(size) {
			pool = mem.NopBufferPool{}
		}
		buffer := pool.Get(size)
		_, err := message.MarshalToSizedBufferVT(*buffer)
		return mem.BufferSlice{mem.NewBuffer(buffer, pool)}, err
	case proto.Message:
		encoded, err := proto.Marshal(message)
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
	}
	return nil, fmt.Errorf("cannot encode a %T", v)
}

// Vetted receives a message only if Vet allows that.
type Vetted struct {
	// Into is a proto.Message, or a *Borrowed with one.
	Into any
	Vet  func(of protoreflect.MessageDescriptor, encoded []byte) error
	// Refusal is what Vet said. gRPC would report an error of the codec's as INTERNAL.
	Refusal error
}

// allows takes a nil receiver, which allows everything.
func (v *Vetted) allows(into any, encoded []byte) bool {
	if v != nil {
		v.Refusal = v.Vet(into.(proto.Message).ProtoReflect().Descriptor(), encoded)
	}
	return v == nil || v.Refusal == nil
}

// Unmarshal implements encoding.CodecV2. gRPC frees data on return.
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	vetted, isVetted := v.(*Vetted)
	if isVetted {
		v = vetted.Into
	}
	switch into := v.(type) {
	case Shared:
		return into.UnmarshalVTUnsafe(Join(data))
	case *Borrowed:
		if into.take(data); !vetted.allows(into.Message, into.buffer.ReadOnlyData()) {
			return nil
		}
		return into.UnmarshalVTUnsafe(into.buffer.ReadOnlyData())
	case proto.Message:
		// This path also refuses text that is not UTF-8.
		buffer := data.MaterializeToBuffer(Buffers)
		defer buffer.Free()
		if !vetted.allows(into, buffer.ReadOnlyData()) {
			return nil
		}
		return proto.Unmarshal(buffer.ReadOnlyData(), into)
	}
	return fmt.Errorf("cannot decode a %T", v)
}
