package schema

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/varve-io/varve/internal/protoparts"
)

// nativeDefinition is that of a PROTOBUF_NATIVE schema.
type nativeDefinition struct {
	// Files is a FileDescriptorSet in base64.
	Files   string `json:"fileDescriptorSet"`
	Message string `json:"rootMessageTypeName"`
	File    string `json:"rootFileDescriptorName"`
}

// NativeDefinition describes one message of an encoded FileDescriptorSet, as protoc writes it.
func NativeDefinition(descriptorSet []byte, message string) ([]byte, error) {
	root, _, err := findMessage(descriptorSet, message)
	if err != nil {
		return nil, err
	}
	return json.Marshal(nativeDefinition{base64.StdEncoding.EncodeToString(descriptorSet), message, root.ParentFile().Path()})
}

func parseNative(definition []byte) (root protoreflect.MessageDescriptor, essence []byte, err error) {
	var native nativeDefinition
	if json.Unmarshal(definition, &native) != nil {
		return nil, nil, errors.New("its definition must be a JSON object with fileDescriptorSet and rootMessageTypeName")
	}
	encoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(native.Files, "="))
	if err != nil {
		return nil, nil, fmt.Errorf("its fileDescriptorSet is not base64: %w", err)
	}
	root, set, err := findMessage(encoded, native.Message)
	if err != nil {
		return nil, nil, err
	}
	essence, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(native.Message+" "), set)
	return root, essence, err
}

// maxDeclarations bounds the parts of a FileDescriptorSet, of which the library makes up to a KiB each.
const maxDeclarations = 50_000

func findMessage(encoded []byte, name string) (root protoreflect.MessageDescriptor, set *descriptorpb.FileDescriptorSet, err error) {
	// The library trusts descriptors more than a server can, and panics on some.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the descriptors are malformed: %.300v", cause)
		}
	}()
	set = &descriptorpb.FileDescriptorSet{}
	if protoparts.Count(set.ProtoReflect().Descriptor(), encoded, maxDeclarations) > maxDeclarations {
		return nil, nil, fmt.Errorf("the descriptors have more than %d declarations, options and comments, which is the limit", maxDeclarations)
	}
	if err := (proto.UnmarshalOptions{RecursionLimit: maxNesting}).Unmarshal(encoded, set); err != nil {
		return nil, nil, fmt.Errorf("the descriptors are not a FileDescriptorSet: %w", err)
	}
	// Go's client lists the files in any order, and C++'s repeats those that are imported twice.
	slices.SortStableFunc(set.File, func(a, b *descriptorpb.FileDescriptorProto) int { return cmp.Compare(a.GetName(), b.GetName()) })
	set.File = slices.CompactFunc(set.File, func(a, b *descriptorpb.FileDescriptorProto) bool { return a.GetName() == b.GetName() })
	for _, file := range set.File {
		if file.SourceCodeInfo = nil; hasLongName(file) {
			return nil, nil, fmt.Errorf("a name has over %d bytes or %d parts in full", maxNameBytes, maxNameParts)
		}
	}
	if hasTangledImports(set.File) {
		return nil, nil, errors.New("the files' public imports form a cycle, or are too involved to follow")
	}
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(set)
	if err != nil {
		return nil, nil, fmt.Errorf("the descriptors are malformed: %.300s", err.Error())
	}
	found, _ := files.FindDescriptorByName(protoreflect.FullName(name))
	root, isMessage := found.(protoreflect.MessageDescriptor)
	if !isMessage {
		return nil, nil, fmt.Errorf("the descriptors have no message %.200q", name)
	}
	return root, set, nil
}

// maxNameParts bounds the scopes in which the library looks for a type.
const maxNameParts = 32

func isLong(name string) bool {
	return len(name) > maxNameBytes || strings.Count(name, ".") >= maxNameParts
}

func anyIsLong[D interface{ GetName() string }](scope string, declared []D) bool {
	return slices.ContainsFunc(declared, func(d D) bool { return isLong(scope + "." + d.GetName()) })
}

// hasLongName looks at each name that the library copies, or searches, once for everything inside it.
func hasLongName(file *descriptorpb.FileDescriptorProto) bool {
	scope := file.GetPackage()
	return isLong(scope) || len(file.GetName()) > maxNameBytes ||
		slices.ContainsFunc(file.Dependency, func(path string) bool { return len(path) > maxNameBytes }) ||
		anyIsLong(scope, file.Service) || anyIsLong(scope, file.EnumType) || anyRefersToLong(file.Extension) || anyHoldsLong(scope, file.MessageType) ||
		slices.ContainsFunc(file.Service, func(s *descriptorpb.ServiceDescriptorProto) bool {
			return slices.ContainsFunc(s.Method, func(m *descriptorpb.MethodDescriptorProto) bool {
				return isLong(m.GetInputType()) || isLong(m.GetOutputType())
			})
		})
}

func anyHoldsLong(scope string, messages []*descriptorpb.DescriptorProto) bool {
	return slices.ContainsFunc(messages, func(m *descriptorpb.DescriptorProto) bool {
		name := scope + "." + m.GetName()
		return isLong(name) || anyIsLong(name, m.EnumType) || anyRefersToLong(m.Field) || anyRefersToLong(m.Extension) || anyHoldsLong(name, m.NestedType)
	})
}

func anyRefersToLong(fields []*descriptorpb.FieldDescriptorProto) bool {
	return slices.ContainsFunc(fields, func(f *descriptorpb.FieldDescriptorProto) bool {
		return isLong(f.GetTypeName()) || isLong(f.GetExtendee())
	})
}

// maxImportSteps bounds the library's walk of public imports. It takes every path, and those can double with each file.
const maxImportSteps = 2_000_000

func hasTangledImports(files []*descriptorpb.FileDescriptorProto) bool {
	var pending []string
	byName := make(map[string]*descriptorpb.FileDescriptorProto, len(files))
	for _, file := range files {
		byName[file.GetName()], pending = file, append(pending, file.Dependency...)
	}
	for steps := 0; len(pending) > 0; {
		file := byName[pending[len(pending)-1]]
		pending = pending[:len(pending)-1]
		imports, public := file.GetDependency(), file.GetPublicDependency()
		if steps += len(imports) + len(public); steps > maxImportSteps {
			return true
		}
		for _, at := range public {
			if at >= 0 && int(at) < len(imports) {
				pending = append(pending, imports[at])
			}
		}
	}
	return false
}

// encodings gives the same word to the kinds that Protobuf lets a field change between.
var encodings = map[protoreflect.Kind]string{
	protoreflect.BoolKind: "varint", protoreflect.EnumKind: "varint", protoreflect.Int32Kind: "varint", protoreflect.Int64Kind: "varint",
	protoreflect.Uint32Kind: "varint", protoreflect.Uint64Kind: "varint", protoreflect.Sint32Kind: "zigzag", protoreflect.Sint64Kind: "zigzag",
	protoreflect.Fixed32Kind: "fixed32", protoreflect.Sfixed32Kind: "fixed32", protoreflect.Fixed64Kind: "fixed64", protoreflect.Sfixed64Kind: "fixed64",
	protoreflect.FloatKind: "float", protoreflect.DoubleKind: "double", protoreflect.StringKind: "bytes", protoreflect.BytesKind: "bytes",
	protoreflect.MessageKind: "message", protoreflect.GroupKind: "group",
}

// protobuf matches fields by number.
func (c *comparison) protobuf(reader, writer protoreflect.MessageDescriptor, depth int) error {
	fields := reader.Fields()
	if met, err := c.enter(reader, writer, fields.Len(), depth); met || err != nil {
		return err
	}
	for i := range fields.Len() {
		f := fields.Get(i)
		if err := c.protobufField(f, writer.Fields().ByNumber(f.Number()), depth); err != nil {
			return within(string(f.Name()), err)
		}
	}
	return nil
}

func (c *comparison) protobufField(reader, writer protoreflect.FieldDescriptor, depth int) error {
	switch {
	case reader.Cardinality() == protoreflect.Required && (writer == nil || writer.Cardinality() != protoreflect.Required):
		return errors.New("the reader requires it, and the writer may leave it out")
	case writer == nil:
	case encodings[reader.Kind()] != encodings[writer.Kind()]:
		if kinds := [2]protoreflect.Kind{reader.Kind(), writer.Kind()}; !slices.Contains(kinds[:], protoreflect.BytesKind) || !slices.Contains(kinds[:], protoreflect.MessageKind) {
			return fmt.Errorf("number %d is written as %v, and cannot be read as %v", reader.Number(), writer.Kind(), reader.Kind())
		}
	case writer.IsPacked() && !reader.IsList():
		return fmt.Errorf("number %d is written as a packed list, and cannot be read as one value", reader.Number())
	case reader.Message() != nil && writer.Message() != nil:
		return c.protobuf(reader.Message(), writer.Message(), depth+1)
	}
	return nil
}
