package schema

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// record takes each field as its name, its type and perhaps its default, with spaces between.
func record(fields ...string) string {
	for i, field := range fields {
		parts := strings.Fields(field)
		if fields[i] = fmt.Sprintf(`{"name":%q,"type":%s}`, parts[0], parts[1]); len(parts) > 2 {
			fields[i] = strings.TrimSuffix(fields[i], "}") + `,"default":` + parts[2] + "}"
		}
	}
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

func named(name, record string) string { return strings.Replace(record, `"R"`, `"`+name+`"`, 1) }

func avro(definition string) Info { return Info{Type: Avro, Definition: []byte(definition)} }

// native takes the fields of message M, in Protobuf's text format.
func native(t testing.TB, fields string) Info {
	var set descriptorpb.FileDescriptorSet
	must(t, prototext.Unmarshal([]byte(`file {name: "m.proto" message_type {name: "M" `+fields+`}}`), &set))
	encoded, err := proto.Marshal(&set)
	must(t, err)
	definition, err := NativeDefinition(encoded, "M")
	must(t, err)
	return Info{Type: ProtobufNative, Definition: definition}
}

func sized(parts ...string) (joined []byte) {
	for _, part := range parts {
		joined = append(binary.BigEndian.AppendUint32(joined, uint32(len(part))), part...)
	}
	return joined
}

func pair(key Type, value, encoding string) Info {
	return Info{KeyValue, sized("", value), map[string]string{"key.schema.type": key.String(), "value.schema.type": "AVRO", "kv.encoding.type": encoding}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parsed(t testing.TB, info Info) *Schema {
	t.Helper()
	s, err := Parse(info)
	must(t, err)
	return s
}

// wantOutcome wants no error if want is empty.
func wantOutcome(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want %q", err, want)
	}
}

func TestWhatAReaderCanRead(t *testing.T) {
	const suits, twoSuits = `{"type":"enum","name":"S","symbols":["A"]}`, `{"type":"enum","name":"S","symbols":["A","B"]}`
	list := func(value string) Info { return avro(record("v "+value, `next ["null","R"]`)) }
	field := func(kind, label string) Info {
		return native(t, `field {name: "f" number: 1 type: TYPE_`+kind+` label: LABEL_`+label+`}`)
	}
	for name, c := range map[string]struct {
		reader, writer Info
		want           string
	}{
		"added with a default":   {avro(record(`a "int" 0`)), avro(record()), ""},
		"nullable is no default": {avro(record(`a ["null","int"]`)), avro(record()), `field "a": the writer lacks it`},
		"removed":                {avro(record()), avro(record(`a "int"`)), ""},
		"widened":                {avro(record(`a "double"`)), avro(record(`a "int"`)), ""},
		"narrowed":               {avro(record(`a "int"`)), avro(record(`a "long"`)), `field "a": long cannot be read as int`},
		"made nullable":          {avro(record(`a ["null","long"]`)), avro(record(`a "int"`)), ""},
		"nullable no more":       {avro(record(`a "int"`)), avro(record(`a ["null","int"]`)), "null cannot be read as int"},
		"branch removed":         {avro(`["null","int"]`), avro(`["null","string"]`), "no place for string"},
		"record renamed":         {avro(named("a.V2", record(`a "int"`))), avro(named("b.V1", record(`a "int"`))), ""},
		"renamed in a union":     {avro(`["null",` + named("V2", record(`a "int"`)) + `]`), avro(named("V1", record(`a "int"`))), ""},
		"field with an alias":    {avro(record(`b "int","aliases":["a"]`)), avro(record(`a "int"`)), ""},
		"renamed among records": {
			avro(`[` + named("A2", record(`x "string"`)) + `,` + named("B2", record(`x "long"`)) + `]`),
			avro(`[` + named("A1", record(`x "string"`)) + `,` + named("B1", record(`x "int"`)) + `]`), "",
		},
		"nested": {
			avro(record(`in {"type":"array","items":["null",` + named("In", record(`x "int"`)) + `]}`)),
			avro(record(`in {"type":"array","items":["null",` + named("In", record()) + `]}`)), `field "in.x"`,
		},
		"recursive":             {list(`"long"`), list(`"int"`), ""},
		"symbol added":          {avro(twoSuits), avro(suits), ""},
		"symbol unknown":        {avro(suits), avro(twoSuits), `neither the symbol "B" nor a default`},
		"symbol with a default": {avro(strings.Replace(suits, "]", `],"default":"A"`, 1)), avro(twoSuits), ""},
		"fixed resized":         {avro(`{"type":"fixed","name":"F","size":2}`), avro(`{"type":"fixed","name":"F","size":3}`), "has 3 bytes"},
		"another type":          {Info{Type: JSON, Definition: []byte(record())}, avro(record()), "AVRO cannot be read as JSON"},
		"native field added":    {field("INT32", "OPTIONAL"), native(t, ""), ""},
		"native widened":        {field("INT64", "OPTIONAL"), field("INT32", "OPTIONAL"), ""},
		"native retyped":        {field("STRING", "OPTIONAL"), field("INT32", "OPTIONAL"), `field "f": number 1 is written as int32`},
		"native required":       {field("INT32", "REQUIRED"), native(t, ""), `field "f": the reader requires it`},
		"pair's key":            {pair(Int32, record(), "INLINE"), pair(String, record(), "INLINE"), `field "key": STRING cannot be read as INT32`},
		"pair's value":          {pair(String, record(`a "int"`), "INLINE"), pair(String, record(), "INLINE"), `field "value.a"`},
		"pair's encoding":       {pair(String, record(), "SEPARATED"), pair(String, record(), "INLINE"), "SEPARATED"},
	} {
		t.Run(name, func(t *testing.T) {
			wantOutcome(t, new(comparison).reads(parsed(t, c.reader), parsed(t, c.writer)), c.want)
		})
	}
}

func TestEachStrategy(t *testing.T) {
	var history Versions
	for i, definition := range []string{record(`old "int"`), record(`old "int" 0`, `new "int" 0`)} {
		s := parsed(t, avro(definition))
		history = append(history, Version{Info: s.Info, Number: int64(i), Fingerprint: s.Fingerprint})
	}
	// Each candidate fails in one direction: the first two against the latest, and the others against the first version alone.
	candidates := []string{record(`old "int"`, `x "int"`), record(`old "long"`), record(`old "int"`, `new "int"`), record(`new "int" 0`)}
	const back1, forth1, back0, forth0 = "cannot read what version 1 writes", "version 1 cannot read", "cannot read what version 0 writes", "version 0 cannot read"
	for strategy, wants := range map[Strategy][4]string{
		AlwaysCompatible: {}, AlwaysIncompatible: {"no change", "no change", "no change", "no change"},
		Backward: {back1}, Forward: {1: forth1}, Full: {back1, forth1},
		BackwardTransitive: {back1, 2: back0}, ForwardTransitive: {1: forth1, 3: forth0}, FullTransitive: {back1, forth1, back0, forth0},
	} {
		for i, want := range wants {
			t.Run(fmt.Sprint(strategy, i), func(t *testing.T) { wantOutcome(t, strategy.Check(parsed(t, avro(candidates[i])), history), want) })
		}
	}
}

func TestFingerprintsIgnoreOnlyLayout(t *testing.T) {
	plain := parsed(t, avro(named("n.R", record(`a "int"`))))
	if got := fmt.Sprintf("%x", plain.Fingerprint[:8]); got != "4617a594c84024cf" {
		t.Errorf("fingerprints are stored, and this one has become %s", got)
	}
	for definition, same := range map[string]bool{
		`{"fields": [{"type": {"type":"int"}, "name":"a", "doc":"."}], "namespace":"n", "name":"R", "type":"record"}`: true,
		named("n.R", record(`a "int" 0`)):                             false,
		named("m.R", record(`a "int"`)):                               false,
		named("n.R", record(`a {"type":"int","logicalType":"date"}`)): false,
	} {
		if got := parsed(t, avro(definition)).Fingerprint == plain.Fingerprint; got != same {
			t.Errorf("%s is the same: %v", definition, got)
		}
	}
}

func TestParsingTakesWhatClientsGenerateAndNoMore(t *testing.T) {
	deep := strings.Repeat(`{"type":"array","items":`, 300) + `"int"` + strings.Repeat("}", 300)
	for _, c := range []struct {
		info Info
		want string
	}{
		{avro(named("com.shop.Outer$.Inner", record(`a "int" null`))), ""},
		{Info{Type: String, Definition: []byte("null")}, ""},
		{Info{Type: String, Definition: []byte("{}")}, "has no definition"},
		{Info{Type: 99}, "no such type"},
		{avro(""), "not JSON"},
		{avro(record() + "{}"), "one JSON value"},
		{avro(`{"type":"object"}`), `"object" is neither`},
		{avro(record(`a "int"`, `a "int"`)), "twice"},
		{avro(record("a " + record())), "defined twice"},
		{avro(`{"type":"record","name":"R","fields":[7]}`), "must have a name"},
		{avro(`{"type":"fixed","name":"F","size":-1}`), "must have a size"},
		{avro(deep), "nested more than 200"},
		{Info{Type: ProtobufNative, Definition: []byte(`{"rootMessageTypeName":"M"}`)}, `no message "M"`},
		{Info{Type: KeyValue, Definition: []byte{0, 0, 0, 9}}, "not a key and a value"},
		{pair(String, "{", "INLINE"), `field "value"`},
	} {
		_, err := Parse(c.info)
		wantOutcome(t, err, c.want)
	}
}

func TestComparisonIsBounded(t *testing.T) {
	// Rings of records, whose lengths share no factor, meet in every pair.
	ring := func(length int) *Schema {
		definition := `"T0"`
		for i := length - 1; i >= 0; i-- {
			definition = named(fmt.Sprint("T", i), record("next "+definition))
		}
		return parsed(t, avro(definition))
	}
	wantOutcome(t, new(comparison).reads(ring(101), ring(103)), "too involved")
}

func TestCheckOfAWholeHistoryIsBounded(t *testing.T) {
	// An alias counts as a step in each pair that its record is in, so each version comes just within its own bound.
	wide := parsed(t, avro(`{"type":"record","name":"W","fields":[],"aliases":[`+strings.Repeat(`"a",`, 100_000)+`"a"]}`))
	var branches []string
	for i := range 15 {
		branches = append(branches, named(fmt.Sprint("T", i), record()))
	}
	history := slices.Repeat(Versions{{Info: avro("[" + strings.Join(branches, ",") + "]")}}, 100)
	wantOutcome(t, BackwardTransitive.Check(wide, history[:10]), "")
	wantOutcome(t, BackwardTransitive.Check(wide, history), "too involved")
}

func TestPairsSurviveTheAdminAPI(t *testing.T) {
	info := pair(String, record(`a "int"`), "INLINE")
	back, err := FromText(KeyValue, info.Text(), info.Properties)
	if must(t, err); string(back.Definition) != string(info.Definition) {
		t.Fatalf("%s came back as %q", info.Text(), back.Definition)
	}
}

func TestMessagesAsJSON(t *testing.T) {
	fromJava := Info{Protobuf, []byte(record()), map[string]string{
		"__PARSING_INFO__": `[{"number":2,"name":"n","type":"SINT32","label":"LABEL_REPEATED","definition":null}]`,
	}}
	for _, c := range []struct {
		info               Info
		payload, key, want string
	}{
		{avro(`{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`), "\x04\xfb\x2e", "", "-12.34"},
		{avro(`{"type":"array","items":"int"}`), "\x01\x02\x02\x02\x04\x00", "", "[1,2]"},
		{avro(record(`a "int"`)), "", "", "null"},
		{avro(record(`a "string"`)), "\x08x", "", `field "a": the message ends too soon`},
		{avro(`"int"`), "\x02\x02", "", "1 bytes are left over"},
		{avro(record(`self "R"`)), "x", "", "nested more than 1000"},
		{avro(`{"type":"array","items":` + record(strings.Repeat("n", 1000)+` "null"`) + `}`), "\xfe\xff\xff\xff\x0f", "", "over 2 MiB"},
		{native(t, `field {name: "`+strings.Repeat("n", 1000)+`" number: 1 type: TYPE_MESSAGE type_name: "M" label: LABEL_REPEATED}`), strings.Repeat("\n\x00", 5000), "", "over 4 MiB"},
		{fromJava, "\x12\x02\x01\x04", "", `{"n":[-1,2]}`},
		{pair(String, record(`a "int"`), "INLINE"), string(sized("k", "\x02")), "", `{"key":"k","value":{"a":1}}`},
		{pair(Int16, record(`a "int"`), "SEPARATED"), "\x02", "//4=", `{"key":-2,"value":{"a":1}}`},
		{pair(String, record(`a "int"`), "SEPARATED"), "", "key1", `{"key":"key1","value":null}`},
		{Info{Type: Int64}, "\x00\x00\x00\x00\x00\x00\x01\x00", "", "256"},
		{Info{Type: Float}, "\x7f\xc0\x00\x00", "", `"NaN"`},
		{Info{Type: Timestamp}, "\x00\x00\x00\x00\x00\x00\x05\xdc", "", `"1970-01-01T00:00:01.5Z"`},
		{Info{Type: LocalDate}, "\x00\x00\x00\x00\x00\x00\x00\x1f", "", `"1970-02-01"`},
	} {
		got, err := parsed(t, c.info).AppendJSON(nil, Message{Payload: []byte(c.payload), Key: c.key})
		if err != nil {
			wantOutcome(t, err, c.want)
		} else if string(got) != c.want {
			t.Errorf("got %s; want %s", got, c.want)
		}
	}
}

func TestParsingIsBounded(t *testing.T) {
	type file = descriptorpb.FileDescriptorProto
	withFiles := func(files ...*file) Info {
		root := &file{Name: new("m.proto"), MessageType: []*descriptorpb.DescriptorProto{{Name: new("M")}}}
		encoded, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: append(files, root)})
		must(t, err)
		definition, err := json.Marshal(nativeDefinition{Files: base64.StdEncoding.EncodeToString(encoded), Message: "M"})
		must(t, err)
		return Info{Type: ProtobufNative, Definition: definition}
	}
	// Each file publicly imports the two before it.
	lattice := func(size int) Info {
		files := []*file{{Name: new("0")}, {Name: new("1")}}
		for i := 2; i < size; i++ {
			files = append(files, &file{Name: new(fmt.Sprint(i)), Dependency: []string{fmt.Sprint(i - 1), fmt.Sprint(i - 2)}, PublicDependency: []int32{0, 1}})
		}
		return withFiles(files...)
	}
	long, dotted := new(strings.Repeat("n", 20_000)), strings.Repeat("a.", 100)+"a"
	service := &descriptorpb.ServiceDescriptorProto{Name: long}
	for i := range 5000 {
		service.Method = append(service.Method, &descriptorpb.MethodDescriptorProto{Name: new(fmt.Sprint("m", i)), InputType: new(".I"), OutputType: new(".O")})
	}
	enum := &descriptorpb.EnumDescriptorProto{Name: long, Value: []*descriptorpb.EnumValueDescriptorProto{{Name: new("A"), Number: new(int32(0))}}}
	referring := &descriptorpb.DescriptorProto{Name: new("N"), Field: []*descriptorpb.FieldDescriptorProto{{Name: new("f"), Number: new(int32(1)), TypeName: &dotted}}}
	var fields []string
	for i := range 20_000 {
		fields = append(fields, fmt.Sprintf(`f%d "R"`, i))
	}
	for name, c := range map[string]struct {
		info Info
		want string
	}{
		"a few public imports": {lattice(10), ""},
		"public imports":       {lattice(34), "public imports"},
		"an import of itself":  {withFiles(&file{Name: new("f"), Dependency: []string{"f"}, PublicDependency: []int32{0}}), "a cycle"},
		"an import of nothing": {withFiles(&file{Name: new("f"), PublicDependency: []int32{-1, 3}}), "malformed"},
		"a service's name":     {withFiles(&file{Name: new("f"), Service: []*descriptorpb.ServiceDescriptorProto{service}}), "a name has over"},
		"an enum's name":       {withFiles(&file{Name: new("f"), EnumType: []*descriptorpb.EnumDescriptorProto{enum}}), "a name has over"},
		"a package's parts":    {withFiles(&file{Name: new("f"), Package: &dotted}), "a name has over"},
		"a reference's parts":  {withFiles(&file{Name: new("f"), MessageType: []*descriptorpb.DescriptorProto{referring}}), "a name has over"},
		"empty declarations":   {withFiles(&file{Name: new("f"), MessageType: slices.Repeat([]*descriptorpb.DescriptorProto{{}}, maxDeclarations)}), "more than 50000 declarations"},
		"a namespace repeated": {avro(named(strings.Repeat(`\u0001`, 1000)+".R", record(fields...))), "names in full"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse(c.info)
			wantOutcome(t, err, c.want)
		})
	}
}
