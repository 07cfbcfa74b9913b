package schema

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

// exercise parses a schema, compares it, and decodes a message with it. It returns nil for one that is refused.
func exercise(t *testing.T, info Info, other *Schema, payload []byte) (s *Schema) {
	t.Helper()
	if frugal.Check(t, info.Bytes(), 0, func() { s, _ = Parse(info) }); s == nil {
		return nil
	}
	if again, err := Parse(s.Info); err != nil || again.Fingerprint != s.Fingerprint {
		t.Fatalf("what would be stored parses otherwise: %v", err)
	}
	frugal.Check(t, info.Bytes()+other.Bytes(), 0, func() {
		_ = FullTransitive.Check(s, Versions{{Info: other.Info, Fingerprint: other.Fingerprint}})
	})
	// Appending makes several times the output in garbage, and a pair has two.
	frugal.Check(t, info.Bytes()+len(payload), 16*maxJSONFor(payload), func() {
		if text, err := s.AppendJSON(nil, Message{Payload: payload, Key: string(payload)}); err == nil && !json.Valid(text) {
			t.Fatalf("%q is not JSON", text)
		}
	})
	return s
}

var everyAvroType = record(
	`a ["null",{"type":"map","values":"R"}] null`, `e {"type":"enum","name":"E","symbols":["A"],"default":"A"}`, `l {"type":"array","items":"string"}`,
	`d {"type":"fixed","name":"n.F","size":1,"logicalType":"decimal","scale":2}`, `f "float","aliases":["g"]`, `b "boolean"`, `y "bytes"`, `n "long"`,
)

func FuzzSchemas(f *testing.F) {
	seeds := []Info{
		avro(everyAvroType), {Type: JSON, Definition: []byte(record(`a "int"`))}, {Type: Instant}, {Type: LocalDateTime}, {Type: Protobuf, Definition: []byte(record())},
		native(f, `field {name: "m" number: 1 type: TYPE_MESSAGE type_name: "M"}`), pair(String, record(`a "int"`), "INLINE"), pair(Int16, `"string"`, "SEPARATED"),
	}
	for i, seed := range seeds {
		f.Add(uint8(i), seed.Definition, make([]byte, 12))
	}
	f.Add(uint8(0), seeds[0].Definition, []byte("\x00\x00\x02\x02s\x00\x80\x00\x00\x00\x00\x01\x02y\x07"))
	f.Fuzz(func(t *testing.T, which uint8, definition, payload []byte) {
		seed := seeds[int(which)%len(seeds)]
		exercise(t, Info{seed.Type, definition, seed.Properties}, parsed(t, seed), payload)
	})
}

// FuzzDescriptors changes the descriptors themselves, which base64 hides from FuzzSchemas.
func FuzzDescriptors(f *testing.F) {
	seed := parsed(f, native(f, `
field {name: "m" number: 1 type: TYPE_MESSAGE type_name: "M" label: LABEL_REPEATED} field {name: "s" number: 2 type: TYPE_STRING oneof_index: 0} oneof_decl {name: "o"}
field {name: "e" number: 3 type: TYPE_ENUM type_name: "E" default_value: "A"} enum_type {name: "E" value {name: "A" number: 0}}
field {name: "g" number: 4 type: TYPE_GROUP type_name: "G"} nested_type {name: "G" field {name: "n" number: 1 type: TYPE_SINT64 label: LABEL_REQUIRED}}
field {name: "p" number: 5 type: TYPE_MESSAGE type_name: "PEntry" label: LABEL_REPEATED} field {name: "u" number: 6 type: TYPE_MESSAGE type_name: ".Unknown"}
nested_type {name: "PEntry" options {map_entry: true} field {name: "key" number: 1 type: TYPE_STRING} field {name: "value" number: 2 type: TYPE_BYTES}}`))
	var definition nativeDefinition
	must(f, json.Unmarshal(seed.Definition, &definition))
	descriptors, err := base64.StdEncoding.DecodeString(definition.Files)
	must(f, err)
	f.Add(descriptors, []byte("\x0a\x03\x12\x01s\x18\x00\x23\x08\x01\x24\x2a\x00\x32\x00"))
	f.Fuzz(func(t *testing.T, descriptors, payload []byte) {
		definition, err := json.Marshal(nativeDefinition{Files: base64.StdEncoding.EncodeToString(descriptors), Message: "M"})
		must(t, err)
		exercise(t, Info{Type: ProtobufNative, Definition: definition}, seed, payload)
	})
}

// FuzzCompatibility also wants a schema to read what it writes, without the help of its fingerprint.
func FuzzCompatibility(f *testing.F) {
	f.Add(everyAvroType, strings.Replace(everyAvroType, "long", "int", 1))
	f.Add(`[`+named("A", record(`x "string"`))+`,`+named("B", record(`x "long" 0`))+`]`, named("C", record(`x "int"`)))
	f.Fuzz(func(t *testing.T, first, second string) {
		other, err := Parse(avro(second))
		if err != nil {
			return
		}
		if s := exercise(t, avro(first), other, nil); s != nil {
			twin := parsed(t, avro(first))
			twin.Fingerprint[0]++
			must(t, new(comparison).reads(s, twin))
		}
	})
}

// FuzzProperties covers what is read from a schema's properties, and a pair as the admin API has it.
func FuzzProperties(f *testing.F) {
	f.Add(`[{"number":2,"name":"n","type":"SINT32","label":"LABEL_REPEATED"}]`, "", []byte("\x12\x02\x01\x04"))
	f.Add(`{"key.schema.type":"STRING"}`, `{"key":{"key":"","value":""},"value":"int"}`, sized(string(sized("k", "v")), "\x02"))
	other := parsed(f, pair(String, record(), "INLINE"))
	f.Fuzz(func(t *testing.T, property, text string, payload []byte) {
		exercise(t, Info{Protobuf, []byte(record()), map[string]string{"__PARSING_INFO__": property}}, other, payload)
		properties := map[string]string{"key.schema.type": "KEY_VALUE", "key.schema.properties": property, "value.schema.type": "AVRO"}
		info, err := FromText(KeyValue, text, properties)
		if err != nil {
			return
		}
		if s := exercise(t, info, other, payload); s != nil && !json.Valid([]byte(s.Text())) {
			t.Fatalf("it is shown as %q", s.Text())
		}
	})
}
