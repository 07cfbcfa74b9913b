// Package protoparts counts what a Protobuf message would decode to, without decoding it. A nested
// message may take two bytes on the wire and hundreds in memory, so a limit on size alone bounds little.
package protoparts

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// LeastBytes is the smallest that a part can be. Input too short to be over a limit need not be counted.
const LeastBytes = 2

// maxDepth is past what any decoder here accepts. Anything deeper counts as over the limit.
const maxDepth = 2000

// Count gives the number of nested messages, and of strings in lists, or some number over most once
// it is past that. It stops at anything malformed, where a decoder would too.
func Count(of protoreflect.MessageDescriptor, encoded []byte, most int) int {
	return Weigh(of, encoded, most, func(protoreflect.MessageDescriptor) int { return 1 })
}

// Weigh is Count where each nested message counts for the weight of its type.
func Weigh(of protoreflect.MessageDescriptor, encoded []byte, most int, weight func(protoreflect.MessageDescriptor) int) int {
	c := counter{most: most, weight: weight}
	c.walk(of, encoded, 0)
	return c.total
}

type counter struct {
	total, most int
	weight      func(protoreflect.MessageDescriptor) int
}

func (c *counter) walk(of protoreflect.MessageDescriptor, encoded []byte, depth int) {
	if depth > maxDepth {
		c.total = c.most + 1
	}
	var last part // A list's elements come together.
	for len(encoded) > 0 && c.total <= c.most {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return
		}
		whole := encoded[:size]
		if encoded = encoded[size:]; kind != protowire.BytesType && kind != protowire.StartGroupType {
			continue
		}
		if number != last.number {
			last = c.partAt(of, number)
		}
		if c.total += last.weight; last.inner != nil {
			c.walk(last.inner, contents(whole), depth+1)
		}
	}
}

// part is what one occurrence of a field counts for.
type part struct {
	number protowire.Number
	weight int
	// inner is nil unless it may have parts of its own.
	inner protoreflect.MessageDescriptor
}

func (c *counter) partAt(of protoreflect.MessageDescriptor, number protowire.Number) part {
	p := part{number: number}
	switch field := of.Fields().ByNumber(number); {
	case field == nil:
	case field.Message() != nil:
		if p.weight = c.weight(field.Message()); mayHaveParts(field.Message()) {
			p.inner = field.Message()
		}
	case field.IsList():
		p.weight = 1
	}
	return p
}

func mayHaveParts(of protoreflect.MessageDescriptor) bool {
	const worthLooking = 8
	fields := of.Fields()
	for i := range fields.Len() {
		if i == worthLooking || fields.Get(i).Message() != nil || fields.Get(i).IsList() {
			return true
		}
	}
	return false
}

// contents takes a field that is a group, or has a size.
func contents(field []byte) (inside []byte) {
	number, kind, tagBytes := protowire.ConsumeTag(field)
	if kind == protowire.StartGroupType {
		inside, _ = protowire.ConsumeGroup(number, field[tagBytes:])
	} else {
		inside, _ = protowire.ConsumeBytes(field[tagBytes:])
	}
	return inside
}
