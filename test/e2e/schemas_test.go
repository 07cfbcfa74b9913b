package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestSchemaChecksGiveTheRightAnswer(t *testing.T) {
	s := startServer(t)
	client := s.client()
	s.cli("", "policy", "set", "public/default", "schema-compatibility", "BACKWARD")
	s.sendValue("t", avroRecord(fieldA), values{"a": 1})
	testkit.WantError(t, tryProducing(client, "t", avroRecord(fieldA, nullableB)), "IncompatibleSchema", "not backward compatible", `field "b"`, "version 0")
	testkit.WantError(t, tryConsuming(client, "t", avroRecord(unrelated)), "IncompatibleSchema", `field "z"`)
	s.sendValue("t", avroRecord(fieldA, optionalB), values{"a": 2, "b": "two"})
	s.sendValue("t", avroRecord(fieldA), values{"a": 3})
	testkit.Must(t, tryConsuming(client, "t", avroRecord(fieldA, optionalC)))

	s.cli("", "policy", "set", "public/default", "schema-compatibility", "ALWAYS_COMPATIBLE")
	testkit.Must(t, tryConsuming(client, "t", avroRecord(unrelated)))
	s.sendValue("t", avroRecord(unrelated), values{"z": "four"})

	s.killAndRestart()
	wantSame(t, s.versionsOfMessages("t"), []int64{0, 1, 0, 2})
	wantText(t, s.decoded("t"), `{"a":1}`+"\n"+`{"a":2,"b":"two"}`+"\n"+`{"a":3}`+"\n"+`{"z":"four"}`+"\n")
}

func TestSchemaPoliciesAct(t *testing.T) {
	s := startServer(t)
	client, set := s.client(), func(words string) { s.cli("", strings.Fields("policy set "+words)...) }
	testkit.Must(t, tryConsuming(client, "t", avroRecord(fieldA)))
	testkit.WantError(t, tryProducing(client, "t", avroRecord()), "FULL", "not forward compatible", `field "a"`)
	set("public/default schema-update-compatibility Backward")
	set("public/default/t schema-compatibility ALWAYS_INCOMPATIBLE")
	testkit.WantError(t, tryProducing(client, "t", avroRecord()), "no change is allowed")
	set("public/default/t schema-compatibility UNDEFINED")
	testkit.Must(t, tryProducing(client, "t", avroRecord()))

	set("public/default schema-auto-update off")
	testkit.WantError(t, tryProducing(client, "t", avroRecord(optionalB)), "schema-auto-update is off")
	testkit.WantError(t, tryConsuming(client, "unused", avroRecord(optionalB)), "schema-auto-update is off")
	wantParts(t, s.upload("t", avroRecord(optionalB)), "version 2")
	testkit.Must(t, tryProducing(client, "t", avroRecord(optionalB)))

	testkit.Must(t, tryProducing(client, "t", nil))
	set("public/default schema-validation on")
	testkit.WantError(t, tryProducing(client, "t", nil), "IncompatibleSchema", "schema-validation is on")
	s.publish("raw", "bytes")
	testkit.WantError(t, tryConsuming(client, "raw", avroRecord(fieldA)), "in use without a schema")
	testkit.Must(t, tryConsuming(client, "raw", pulsar.NewStringSchema(nil)))
	wantSame(t, s.metric(`varve_schema_refusals_total{client="producer"}`), 4)
	wantSame(t, s.metric("varve_schema_versions_added_total"), 3)
}

func TestSchemaDoesNotHauntItsTopicsSuccessor(t *testing.T) {
	s := startServer(t)
	wantLatest := func(version int64, field string) {
		t.Helper()
		latest := surely(s.stockAdmin().Schemas().GetSchemaInfoWithVersion("t"))(t)
		wantSame(t, latest.Version, version)
		wantParts(t, string(latest.SchemaInfo.Schema), field)
	}
	s.sendValue("t", avroRecord(fieldA), values{"a": 1})
	s.cli("", "topic", "delete", "t")
	s.cli("", "schema", "delete", "t")
	testkit.Must(t, tryConsuming(s.client(), "t", avroRecord(fieldA)))
	s.sendValue("t", avroRecord(fieldA), values{"a": 2})
	wantLatest(0, fieldA)

	// The schemas go in the same transaction as the topic's record, so any moment will do.
	deletion := s.cliCommand("topic", "delete", "t")
	testkit.Must(t, deletion.Start())
	s.killAndRestart()
	_ = deletion.Wait()
	s.request(http.MethodDelete, "/admin/v2/persistent/public/default/t", "")
	s.sendValue("t", avroRecord(unrelated), values{"z": "new"})
	wantLatest(0, unrelated)
	wantText(t, s.decoded("t"), `{"z":"new"}`+"\n")

	const namespace, schema = "/admin/v2/namespaces/public/gone", "/admin/v2/schemas/public/gone/never-made/schema"
	s.wantExchanges([]exchange{
		done("PUT", namespace, ""), {"POST", schema, `{"type":"STRING"}`, 200, `{"version":{"version":0}}`},
		done("DELETE", namespace, ""), done("PUT", namespace, ""), {"GET", schema, "", 404, "Schema not found"},
	})
}

func TestSchemaDeletionKeepsOldMessagesReadable(t *testing.T) {
	s := startServer(t)
	s.sendValue("t", avroRecord(fieldA), values{"a": 1})
	for range 2 {
		s.cli("", "schema", "delete", "t")
	}
	wantParts(t, s.cli("", "schema", "list", "t"), "has no schema")
	wantParts(t, s.cli("", "schema", "get", "t", "--version", "0"), `"name": "a"`)
	wantText(t, s.decoded("t"), `{"a":1}`+"\n")
	testkit.Must(t, tryConsuming(s.client(), "t", avroRecord(fieldA)))

	s.sendValue("t", avroRecord(unrelated), values{"z": "x"})
	var old values
	testkit.Must(t, s.client().ReadAll("t")[0].GetSchemaValue(&old))
	wantSame(t, old, values{"a": 1})

	s.cli("", "schema", "delete", "t", "--force")
	s.sendValue("t", pulsar.NewStringSchema(nil), "text")
	wantSame(t, s.versionsOfMessages("t"), []int64{0, 2, 4})
	result := s.tryCLI("", "consume", "t", "--from", "earliest", "--exit-at-end")
	wantText(t, result.stdout, "\x02\n\x02x\n\"text\"\n")
	wantParts(t, result.stderr, "has no version 0", "printed as they are")
}

func TestSchemaIsSharedByPartitionsAndNotByDomains(t *testing.T) {
	s := startServer(t)
	client, admin := s.client(), s.stockAdmin()
	testkit.Must(t, admin.Topics().Create(adminName("p"), 3))
	testkit.Must(t, tryProducing(client, "p", avroRecord(fieldA)))
	testkit.WantError(t, tryProducing(client, "p-partition-2", avroRecord(unrelated)), `field "z"`)
	wantSame(t, len(surely(admin.Schemas().GetAllSchemas("p-partition-1"))(t)), 1)

	const volatile = "non-persistent://public/default/p"
	testkit.Must(t, tryProducing(client, volatile, pulsar.NewStringSchema(nil)))
	wantParts(t, s.cli("", "schema", "list", "p"), "AVRO")
	s.cli("", "topic", "delete", "p")
	wantParts(t, s.cli("", "schema", "list", "p"), "has no schema")
	wantSame(t, surely(admin.Schemas().GetSchemaInfo(volatile))(t).Type, "STRING")
}

func TestSchemaUploadsAtOnceGetAVersionEach(t *testing.T) {
	s := startServer(t)
	schemas, versions := s.stockAdmin().Schemas(), make([]int64, 12)
	var uploads sync.WaitGroup
	for i := range versions {
		uploads.Go(func() {
			payload := utils.PostSchemaPayload{SchemaType: "JSON", Schema: recordText(fmt.Sprintf(`{"name":"f%d","type":"int","default":0}`, i/2))}
			err := schemas.CreateSchemaByPayload("t", payload)
			if err == nil {
				versions[i], err = schemas.GetVersionByPayload("t", payload)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	uploads.Wait()
	slices.Sort(versions)
	wantSame(t, versions, []int64{0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5})
}

func TestSchemaRoutesAndCommands(t *testing.T) {
	s := startServer(t)
	posted := func(kind, definition string, properties map[string]string) string {
		return string(surely(json.Marshal(utils.PostSchemaPayload{SchemaType: kind, Schema: definition, Properties: properties}))(t))
	}
	pair := func(fields ...string) string {
		return posted("KEY_VALUE", `{"key":"","value":`+recordText(fields...)+`}`, map[string]string{"key.schema.type": "STRING", "value.schema.type": "AVRO"})
	}
	documented := func(bytes int) string {
		return posted("AVRO", recordText(`{"name":"a","type":"int","doc":"`+strings.Repeat("x", bytes)+`"}`), nil)
	}
	s.wantExchanges([]exchange{
		{"GET", schemasRoute + "t/schemas", "", 200, `{"getSchemaResponses":[]}`},
		{"POST", schemasRoute + "t/schema", posted("XML", "", nil), 422, "not a type of schema"},
		{"POST", schemasRoute + "t/schema", posted("AVRO", recordText(`{"name":"a","type":"integer"}`), nil), 422, `field \"a\"`},
		{"POST", schemasRoute + "t/schema", documented(1 << 20), 422, "the limit is 1048576"},
		{"POST", schemasRoute + "t/schema", documented(500 << 10), 200, `"version":0`},
		{"POST", schemasRoute + "t/version", documented(1), 200, `{"version":0}`},
		{"POST", schemasRoute + "t/version", posted("STRING", "", nil), 200, `{"version":-1}`},
		{"GET", schemasRoute + "t/schema/1", "", 404, "has no version 1"},
		{"POST", schemasRoute + "kv/schema", pair(fieldA), 200, `"version":0`},
		{"GET", schemasRoute + "kv/schema/0", "", 200, `"data":"{\"key\":\"\",\"value\":{\"type\":\"record\"`},
		{"POST", schemasRoute + "kv/compatibility", pair(fieldA, optionalB), 200, `{"compatibility":true,"schemaCompatibilityStrategy":"FULL"}`},
		{"POST", schemasRoute + "kv/compatibility", pair(fieldA, nullableB), 409, `field \"value.b\"`},
		{"DELETE", schemasRoute + "kv/schema", "", 200, `{"version":1}`},
	})
	wantParts(t, s.cli(recordText(fieldA, optionalB), "schema", "check", "t", "--type", "avro", "-f", "-"), "would take it, under FULL")
	s.tryCLI(recordText(), "schema", "check", "t", "--type", "avro", "-f", "-").wantRefusal(t, "not forward compatible", `field "a"`)
	s.tryCLI("", "schema", "upload", "t", "--type", "avro").wantRefusal(t, "--file")
	s.cli("\uFEFF\"int\"\r\n", "schema", "upload", "from-windows", "--type", "avro", "-f", "-")
	s.tryCLI("", "schema", "get", "none").wantRefusal(t, "has no schema")

	message := &sourcecontextpb.SourceContext{FileName: "f"}
	descriptor := message.ProtoReflect().Descriptor()
	set := surely(proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(descriptor.ParentFile())}}))(t)
	s.cli(string(set), "schema", "upload", "native", "--type", "protobuf-native", "-f", "-", "--message", string(descriptor.FullName()))
	s.sendValue("native", pulsar.NewProtoNativeSchemaWithMessage(message, nil), message)
	wantSame(t, s.versionsOfMessages("native"), []int64{0})
	wantText(t, s.decoded("native"), `{"file_name":"f"}`+"\n")
}

func TestSchemasDecodeWhatTheClientWrites(t *testing.T) {
	s := startServer(t)
	nested := avroRecord(`{"name":"list","type":{"type":"array","items":{"type":"map","values":"double"}}}`, `{"name":"raw","type":"bytes"}`,
		`{"name":"suit","type":{"type":"enum","name":"Suit","symbols":["CLUBS","HEARTS"]}}`, `{"name":"ok","type":"boolean"}`, `{"name":"f","type":"float"}`)
	for i, c := range []struct {
		schema pulsar.Schema
		value  any
		want   string
	}{
		{
			nested, values{"list": []map[string]float64{{"x": -1.5}, {}}, "raw": []byte{0xff}, "suit": "HEARTS", "ok": true, "f": float32(0.1)},
			`{"list":[{"x":-1.5},{}],"raw":"/w==","suit":"HEARTS","ok":true,"f":0.1}`,
		},
		{pulsar.NewJSONSchema(recordText(fieldA), nil), values{"a": 1}, `{"a":1}`},
		{pulsar.NewProtoSchema(recordText(unrelated), nil), &sourcecontextpb.SourceContext{FileName: "f"}, `{"1":"f"}`},
		{pulsar.NewStringSchema(nil), "two\nlines", `"two\nlines"`},
		{pulsar.NewInt32Schema(nil), int32(-300), "-300"},
		{pulsar.NewDoubleSchema(nil), 2.5, "2.5"},
		{pulsar.NewBytesSchema(nil), []byte("as it is"), "as it is"},
	} {
		s.sendValue(fmt.Sprint("t", i), c.schema, c.value)
		wantText(t, s.decoded(fmt.Sprint("t", i), "--little-endian"), c.want+"\n")
	}
	wantText(t, s.decoded("t3", "--raw"), "two\nlines\n")
}

func TestSchemasFollowTheirMessagesAcrossALink(t *testing.T) {
	a, b := startLinked(t)
	first, second, third := avroRecord(fieldA), avroRecord(fieldA, optionalB), avroRecord(fieldA, optionalB, optionalC)
	b.upload("t", second)
	b.cli("", "policy", "set", "public/default", "schema-validation", "on")
	a.sendValue("t", first, values{"a": 0})
	a.sendValue("t", second, values{"a": 1, "b": "one"})
	settle("t", a)

	b.cli("", "policy", "set", "public/default", "schema-auto-update", "off")
	a.publish("t", "no schema")
	a.sendValue("t", third, values{"a": 2, "c": 2})
	a.sendValue("t", first, values{"a": 3})
	a.awaitLinks("version 2 of the topic's schema is not accepted", "schema-auto-update is off")
	wantSame(t, b.versionsOfMessages("t"), []int64{1, 0, -1})
	b.upload("t", third)
	settle("t", a)

	wantSame(t, a.versionsOfMessages("t"), []int64{0, 1, -1, 2, 0})
	wantSame(t, b.versionsOfMessages("t"), []int64{1, 0, -1, 2, 1})
	wantText(t, b.decoded("t"), a.decoded("t"))
}

func TestSchemasCrossALinkInTheOrderOfTheirVersions(t *testing.T) {
	inParallel(t)
	a, b := startSite(t, "a"), startSite(t, "b")
	// The last may follow the middle one, and not the first.
	a.sendValue("t", avroRecord(fieldA), values{"a": 0})
	a.upload("t", avroRecord(`{"name":"a","type":"int","default":0}`))
	a.sendValue("t", avroRecord(optionalC), values{"c": 2})
	a.sendValue("purged", pulsar.NewStringSchema(nil), "text")
	a.cli("", "schema", "delete", "purged", "--force")
	a.link(b, "--one-way")
	// The client names no version in these.
	for _, schema := range []pulsar.Schema{avroRecord(fieldA), avroRecord(fieldA, optionalB)} {
		send(t, a.client().Producer(pulsar.ProducerOptions{Topic: "unbatched", Schema: schema, DisableBatching: true}), &pulsar.ProducerMessage{Value: values{"a": 1}})
		settle("unbatched", a)
	}
	wantText(t, b.decoded("unbatched"), `{"a":1}`+"\n"+`{"a":1,"b":null}`+"\n")
	settle("t", a)
	settle("purged", a)
	wantText(t, b.decoded("t"), `{"a":0}`+"\n"+`{"c":2}`+"\n")
	wantSame(t, b.versionsOfMessages("purged"), []int64{-1})
}

func TestLinkOffersNoVersionThatTheOtherClusterIsPast(t *testing.T) {
	inParallel(t)
	a, b := startSite(t, "a"), startSite(t, "b")
	// The last may follow the middle one, and not the first.
	middle := avroRecord(`{"name":"a","type":"int","default":0}`)
	a.upload("t", avroRecord(fieldA))
	a.upload("t", middle)
	b.upload("t", middle)
	a.sendValue("t", avroRecord(optionalC), values{"c": 2})
	a.link(b, "--one-way")
	settle("t", a)
	wantSame(t, b.versionsOfMessages("t"), []int64{1})
}

func TestValuesOfAPrimitiveSchemaArrive(t *testing.T) {
	client, schema := startServer(t).client(), pulsar.NewInt64Schema(nil)
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Schema: schema})
	for unbatched, want := range map[bool]int64{false: 7, true: -8} {
		producer := client.Producer(pulsar.ProducerOptions{Topic: "t", Schema: schema, DisableBatching: unbatched})
		_, err := producer.Send(testkit.Context(t), &pulsar.ProducerMessage{Value: want})
		testkit.Must(t, err)
		var got int64
		if testkit.Must(t, pulsartest.Take(t, consumer, 1)[0].GetSchemaValue(&got)); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}

	record := pulsar.NewJSONSchema(`{"type":"record","name":"r","fields":[]}`, nil)
	_, err := client.Producer(pulsar.ProducerOptions{Topic: "t"}).Send(testkit.Context(t), &pulsar.ProducerMessage{Schema: record, Value: struct{}{}})
	testkit.WantError(t, err, "INT64 cannot be read as JSON")
}
