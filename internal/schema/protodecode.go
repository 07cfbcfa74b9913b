package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/varve-io/varve/internal/protoparts"
)

func appendProtobuf(to []byte, descriptor protoreflect.MessageDescriptor, payload []byte) (_ []byte, err error) {
	// A descriptor may name a well-known type, and not have its fields.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the descriptors are malformed: %.300v", cause)
		}
	}()
	if limit := maxJSONFor(payload); protoparts.Weigh(descriptor, payload, limit, emptyJSONBytes()) > limit {
		return nil, errTooLong(limit)
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: maxDepth}).Unmarshal(payload, message); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{AllowPartial: true, UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	return appendCompact(to, text)
}

// emptyJSONBytes weighs a nested message by what it takes with nothing set, since every field is written all the same.
func emptyJSONBytes() func(protoreflect.MessageDescriptor) int {
	const messageBytes, fieldBytes = 256, 8
	known := map[protoreflect.MessageDescriptor]int{}
	return func(of protoreflect.MessageDescriptor) int {
		if known[of] == 0 {
			known[of] = messageBytes
			for i := range of.Fields().Len() {
				known[of] += fieldBytes + len(of.Fields().Get(i).Name())
			}
		}
		return known[of]
	}
}

// describeFields makes a descriptor of what Java's client says about the fields of a PROTOBUF schema, whose
// definition has no numbers. It says nothing of what is inside them. The result is nil if it is not there.
func describeFields(properties map[string]string) protoreflect.MessageDescriptor {
	var fields []struct {
		Number            int32
		Name, Type, Label string
	}
	if json.Unmarshal([]byte(properties["__PARSING_INFO__"]), &fields) != nil || len(fields) == 0 {
		return nil
	}
	message := &descriptorpb.DescriptorProto{Name: new("Message")}
	for _, f := range fields {
		kind, label := descriptorpb.FieldDescriptorProto_Type(descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+f.Type]), descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL
		switch f.Type {
		case "MESSAGE", "GROUP":
			kind = descriptorpb.FieldDescriptorProto_TYPE_BYTES
		case "ENUM":
			kind = descriptorpb.FieldDescriptorProto_TYPE_INT32
		}
		if f.Label == "LABEL_REPEATED" {
			label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED
		}
		message.Field = append(message.Field, &descriptorpb.FieldDescriptorProto{Name: &f.Name, Number: &f.Number, Type: &kind, Label: &label})
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{Name: new("message.proto"), MessageType: []*descriptorpb.DescriptorProto{message}}, nil)
	if err != nil {
		return nil
	}
	return file.Messages().Get(0)
}

// appendByNumber has only the encoding to go by. A field that is repeated becomes a list, and bytes that are not UTF-8 become base64.
func appendByNumber(to, payload []byte) ([]byte, error) {
	values := map[protowire.Number][][]byte{}
	for len(payload) > 0 {
		number, kind, size := protowire.ConsumeField(payload)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		_, _, tagBytes := protowire.ConsumeTag(payload)
		values[number], payload = append(values[number], wireValue(kind, payload[tagBytes:size])), payload[size:]
	}
	to = append(to, '{')
	for _, number := range slices.Sorted(maps.Keys(values)) {
		if to = fmt.Appendf(separate(to), `"%d":`, number); len(values[number]) == 1 {
			to = append(to, values[number][0]...)
		} else {
			to = fmt.Appendf(to, "[%s]", bytes.Join(values[number], []byte(",")))
		}
	}
	return append(to, '}'), nil
}

func wireValue(kind protowire.Type, encoded []byte) []byte {
	switch kind {
	case protowire.VarintType:
		n, _ := protowire.ConsumeVarint(encoded)
		return strconv.AppendInt(nil, int64(n), 10)
	case protowire.BytesType:
		encoded, _ = protowire.ConsumeBytes(encoded)
		if text, err := appendText(nil, encoded); err == nil {
			return text
		}
	}
	return appendBytes(nil, encoded)
}
