package grpcwire

import (
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// IsLarge is false of a payload that is cheaper to copy than to give a buffer of its own.
func IsLarge(payload []byte) bool { return len(payload) >= 512 }

// Gathered is an encoded message that refers to its large payloads, which must never change, and does not copy them.
// It is built field by field, and sent as any message is.
type Gathered struct {
	parts mem.BufferSlice
	tail  []byte
}

// Fields adds all that a message has set.
func (g *Gathered) Fields(of Message) {
	start, size := len(g.tail), of.SizeVT()
	g.tail = slices.Grow(g.tail, size)[:start+size]
	_, _ = of.MarshalToSizedBufferVT(g.tail[start:]) // Only a message with required fields can fail.
}

// Open begins a nested message, of which the next size bytes are the fields.
func (g *Gathered) Open(field protowire.Number, size int) {
	g.tail = protowire.AppendVarint(protowire.AppendTag(g.tail, field, protowire.BytesType), uint64(size))
}

// TakePayload adds a field of bytes if it is large, and then takes it out of its message. Fields adds the rest.
func (g *Gathered) TakePayload(field protowire.Number, payload *[]byte) {
	if IsLarge(*payload) {
		g.Open(field, len(*payload))
		g.parts, g.tail = append(g.parts, mem.SliceBuffer(g.tail), mem.SliceBuffer(*payload)), g.tail[len(g.tail):]
		*payload = nil
	}
}

func (g *Gathered) encoded() mem.BufferSlice {
	if len(g.tail) == 0 {
		return g.parts
	}
	return append(g.parts, mem.SliceBuffer(g.tail))
}
