package client

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// NoSchema is the SchemaVersion of a message that names none.
const NoSchema = -1

// Schema says how payloads are encoded. A broker checks it against the topic's other
// schemas. Encoding and decoding are the application's, with the library of its choice.
type Schema struct {
	Type varvev1.SchemaType
	// Definition is empty for a primitive type.
	Definition string
	Properties map[string]string
}

// AvroSchema is for payloads in Avro's binary encoding.
func AvroSchema(definition string) Schema {
	return Schema{Type: varvev1.SchemaType_SCHEMA_TYPE_AVRO, Definition: definition}
}

// JSONSchema is for payloads in JSON. As in Pulsar, the definition is an Avro schema.
func JSONSchema(definition string) Schema {
	return Schema{Type: varvev1.SchemaType_SCHEMA_TYPE_JSON, Definition: definition}
}

// StringSchema is for payloads in UTF-8.
func StringSchema() Schema { return Schema{Type: varvev1.SchemaType_SCHEMA_TYPE_STRING} }

// ProtobufSchema is for payloads that are encoded messages of the same type as this one. Pulsar calls it PROTOBUF_NATIVE.
func ProtobufSchema(message proto.Message) Schema {
	root, set := message.ProtoReflect().Descriptor(), &descriptorpb.FileDescriptorSet{}
	addWithImports(set, root.ParentFile())
	files, _ := proto.MarshalOptions{Deterministic: true}.Marshal(set) // It has been decoded before.
	definition, _ := json.Marshal(map[string]any{"fileDescriptorSet": files, "rootMessageTypeName": root.FullName(), "rootFileDescriptorName": root.ParentFile().Path()})
	return Schema{Type: varvev1.SchemaType_SCHEMA_TYPE_PROTOBUF_NATIVE, Definition: string(definition)}
}

func addWithImports(set *descriptorpb.FileDescriptorSet, file protoreflect.FileDescriptor) {
	if slices.ContainsFunc(set.File, func(added *descriptorpb.FileDescriptorProto) bool { return added.GetName() == file.Path() }) {
		return
	}
	for i := range file.Imports().Len() {
		addWithImports(set, file.Imports().Get(i).FileDescriptor)
	}
	set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
}

// Proto is the schema as the gRPC API has it.
func (s Schema) Proto() *varvev1.Schema {
	return &varvev1.Schema{Type: s.Type, Definition: s.Definition, Properties: maps.Clone(s.Properties)}
}

// SchemaFromProto undoes [Schema.Proto].
func SchemaFromProto(s *varvev1.Schema) Schema {
	return Schema{s.GetType(), s.GetDefinition(), maps.Clone(s.GetProperties())}
}

// ProducerSchema declares the schema of the producer's payloads. It is added to the topic's if its
// policies allow, and each message names its version, by which Pulsar's consumers decode it.
func ProducerSchema(s Schema) ProducerOption { return func(c *producerConfig) { c.schema = s.Proto() } }

// ConsumerSchema refuses to subscribe unless it can read what the topic's schema writes. A topic that is unused takes it for its first.
func ConsumerSchema(s Schema) ConsumerOption { return func(c *consumerConfig) { c.schema = s.Proto() } }

// ReaderSchema is [ConsumerSchema] for a reader.
func ReaderSchema(s Schema) ReaderOption { return func(c *readerConfig) { c.schema = s.Proto() } }

// declare attaches for a moment, so that a schema is refused before any message has been taken.
func (a *appender) declare(ctx context.Context) error {
	_, err := persist(ctx, func(ctx context.Context) (struct{}, error) {
		ctx, interrupt := context.WithCancelCause(ctx)
		defer interrupt(nil)
		stream, _, err := a.open(ctx, interrupt)
		if err == nil {
			_ = stream.CloseSend() // It never fails.
			_, _ = stream.Recv()   // The next stream ends this one in any case.
		}
		return struct{}{}, err
	})
	return err
}

// versionOf takes what a message's metadata has.
func versionOf(wire []byte) int64 {
	if len(wire) != 8 {
		return NoSchema
	}
	return max(int64(binary.BigEndian.Uint64(wire)), NoSchema)
}

// Schema gives a topic's latest schema, and its version. If there is none the error is [ErrNotFound].
func (c *Client) Schema(ctx context.Context, topic string) (Schema, int64, error) {
	found, err := c.fetchSchema(ctx, &varvev1.GetSchemaRequest{Topic: topic})
	if err != nil {
		return Schema{}, NoSchema, err
	}
	return SchemaFromProto(found.GetSchema()), found.GetVersion(), nil
}

func (c *Client) fetchSchema(ctx context.Context, request *varvev1.GetSchemaRequest) (*varvev1.SchemaVersion, error) {
	ctx, cancel := c.patiently(ctx)
	defer cancel()
	response, err := persist(ctx, func(ctx context.Context) (*varvev1.GetSchemaResponse, error) {
		return c.Admin().GetSchema(ctx, request)
	})
	return response.GetVersion(), err
}

// Schema gives the schema that the message was written with. Its consumer keeps each version, whose properties
// must not be changed. If the message names none the error is [ErrNotFound].
func (d *Delivery) Schema(ctx context.Context) (Schema, error) {
	if d.SchemaVersion == NoSchema || d.from == nil {
		return Schema{}, newError(grpcwire.NotFound, "message %v has no schema", d.ID)
	}
	cache := &d.from.schemas
	if known, found := cache.Load(d.SchemaVersion); found {
		return known.(Schema), nil
	}
	found, err := d.from.client.fetchSchema(ctx, &varvev1.GetSchemaRequest{Topic: d.from.topic.String(), Version: new(d.SchemaVersion)})
	if err != nil {
		return Schema{}, err
	}
	s := SchemaFromProto(found.GetSchema())
	cache.Store(d.SchemaVersion, s)
	return s, nil
}
