package e2e

import (
	"bufio"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
)

// Clients that a forced deletion evicts can make a partition again before the topic's own record goes.
// One beyond the topic's count stands in for that here, since the deletion never comes to it.
func TestSchemasOutlastAPartitionedTopicWhileAPartitionDoes(t *testing.T) {
	s := startServer(t)
	testkit.Must(t, tryProducing(s.client(), "p-partition-2", nil))
	testkit.Must(t, s.stockAdmin().Topics().Create(adminName("p"), 2))
	s.sendValue("p-partition-2", avroRecord(fieldA), values{"a": 1})
	s.cli("", "topic", "delete", "p")
	wantParts(t, s.cli("", "schema", "list", "p"), "has no schema")
	s.sendValue("p-partition-2", avroRecord(optionalC), values{"c": 2})
	wantText(t, s.decoded("p-partition-2"), `{"a":1}`+"\n"+`{"c":2}`+"\n")

	testkit.Must(t, s.stockAdmin().Topics().Create(adminName("q"), 2))
	s.sendValue("q", avroRecord(fieldA), values{"a": 1})
	s.cli("", "topic", "delete", "q")
	wantParts(t, s.upload("q", avroRecord(unrelated)), "version 0")
}

func TestSchemaThatAMessageNamedTooEarlyCrossesALinkOnceItExists(t *testing.T) {
	inParallel(t)
	a, b := startSite(t, "a"), startSite(t, "b")
	// The client remembers a message's own schema's version, even past the topic's deletion.
	producer := a.client().Producer(pulsar.ProducerOptions{Topic: "t"})
	sendEarly := func() { send(t, producer, &pulsar.ProducerMessage{Schema: avroRecord(fieldA), Value: values{"a": 1}}) }
	sendEarly()
	a.cli("", "topic", "delete", "t", "--force")
	sendEarly()
	a.link(b, "--one-way")
	settle("t", a)

	a.sendValue("t", avroRecord(fieldA), values{"a": 2})
	settle("t", a)
	wantSame(t, b.versionsOfMessages("t"), []int64{-1, 0})
}

func TestSchemaOfRawBytesDoesNotHoldALinkUp(t *testing.T) {
	a, b := startLinked(t)
	b.upload("t", avroRecord(fieldA))
	b.cli("", "policy", "set", "public/default", "schema-validation", "on")
	a.sendValue("t", &rawSchema{pulsar.NewBytesSchema(nil)}, []byte("raw"))
	settle("t", a)
	wantSame(t, a.versionsOfMessages("t"), []int64{0})
	wantSame(t, b.versionsOfMessages("t"), []int64{-1})
}

// rawSchema has the type NONE, which a topic stores.
type rawSchema struct{ pulsar.Schema }

func (*rawSchema) GetSchemaInfo() *pulsar.SchemaInfo { return &pulsar.SchemaInfo{Type: pulsar.NONE} }

func TestSchemaAddedWhileConsumingDecodesUnbatchedMessages(t *testing.T) {
	s := startServer(t)
	sendUnbatched := func(schema pulsar.Schema) {
		send(t, s.client().Producer(pulsar.ProducerOptions{Topic: "t", Schema: schema, DisableBatching: true}), &pulsar.ProducerMessage{Value: values{"a": 1}})
	}
	sendUnbatched(avroRecord(fieldA))
	consume := s.cliCommand("consume", "t", "--from", "earliest", "-n", "2")
	lines := bufio.NewScanner(surely(consume.StdoutPipe())(t))
	testkit.Must(t, consume.Start())
	lines.Scan()
	wantText(t, lines.Text(), `{"a":1}`)
	sendUnbatched(avroRecord(fieldA, optionalB))
	lines.Scan()
	wantText(t, lines.Text(), `{"a":1,"b":null}`)
	testkit.Must(t, consume.Wait())
}

func TestSchemaMetadataListsTheVersions(t *testing.T) {
	s := startServer(t)
	s.upload("t", avroRecord(fieldA))
	s.upload("t", avroRecord(fieldA, optionalB))
	const first, second = `{"ledgerId":-1,"entryId":-1,"version":0}`, `{"ledgerId":-1,"entryId":-1,"version":1}`
	s.wantExchanges([]exchange{
		{"GET", schemasRoute + "t/metadata", "", 200, `{"info":` + second + `,"index":[` + first + `,` + second + `]}`},
		{"GET", schemasRoute + "none/metadata", "", 404, "Schema not found"},
	})
}
