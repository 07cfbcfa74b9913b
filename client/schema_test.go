package client_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func personWith(fields string) string {
	return fmt.Sprintf(`{"type":"record","name":"Person","fields":[{"name":"name","type":"string"}%s]}`, fields)
}

var (
	named   = personWith("")
	aged    = personWith(`,{"name":"age","type":"int","default":0}`)
	needful = personWith(`,{"name":"town","type":"string"}`)
)

func TestSchemasCrossBetweenTheProtocols(t *testing.T) {
	r := start(t)
	r.partition(2)
	stock := pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL})
	type person struct {
		Name string `avro:"name"`
		Age  int    `avro:"age"`
	}
	must(stock.Producer(pulsar.ProducerOptions{Topic: "t", Schema: pulsar.NewAvroSchema(named, nil)}).Send(r.ctx, &pulsar.ProducerMessage{Key: "k", Value: person{Name: "Ada"}}))
	must(r.producer(client.ProducerSchema(client.AvroSchema(aged))).Publish(r.ctx, client.Message{Key: "k", Payload: []byte("\x06Bob\x54")}))
	must(r.producer().Publish(r.ctx, client.Message{Key: "k"}))

	// Its own schema has no age, so only the version in the message leads to that.
	theirs := stock.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "stock", Schema: pulsar.NewAvroSchema(named, nil), SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest})
	var bob person
	testkit.Must(t, pulsartest.Take(t, theirs, 2)[1].GetSchemaValue(&bob))
	wantSame(t, bob, person{"Bob", 42})

	far, relay := r.behindRelay()
	all := far.take(far.consumer(client.Exclusive, client.ConsumerSchema(client.AvroSchema(aged))), 3)
	wantSame(t, []any{all[0].SchemaVersion, string(all[0].Payload), all[1].SchemaVersion, all[2].SchemaVersion}, []any{int64(0), "\x06Ada", int64(1), int64(client.NoSchema)})
	wantSame(t, must(all[1].Schema(r.ctx)).Definition, aged)
	wantFailure(t, errOf(all[2].Schema(r.ctx)), client.ErrNotFound, "no schema")
	relay.Cut()
	wantSame(t, must(all[1].Schema(r.ctx)).Definition, aged)
	latest, version, err := r.Schema(r.ctx, "t")
	wantSame(t, []any{latest.Definition, version, err}, []any{aged, int64(1), nil})

	id := &varvev1.PublishRequest{Topic: "with imports"}
	must(must(r.Producer(r.ctx, "native", client.ProducerSchema(client.ProtobufSchema(id)))).Publish(r.ctx, client.Message{Payload: must(proto.Marshal(id))}))
	stock.Producer(pulsar.ProducerOptions{Topic: "native", Schema: pulsar.NewProtoNativeSchemaWithMessage(id, nil)})
	wantSame(t, len(must(r.Admin().ListSchemas(r.ctx, &varvev1.ListSchemasRequest{Topic: "native"})).GetVersions()), 1)
}

func TestSchemaPoliciesApplyToTheSDK(t *testing.T) {
	r := start(t)
	declare := func(definition string) error {
		return errOf(r.Producer(r.ctx, "t", client.ProducerSchema(client.JSONSchema(definition))))
	}
	_, _, err := r.Schema(r.ctx, "t")
	wantFailure(t, err, client.ErrNotFound, "no schema")
	testkit.Must(t, declare(named))
	wantFailure(t, declare(needful), client.ErrIncompatibleSchema, "town")
	wantFailure(t, declare("{"), client.ErrInvalid, "not valid")
	wantFailure(t, errOf(r.Producer(r.ctx, "t", client.ProducerSchema(client.Schema{Type: 21}))), client.ErrInvalid, "known type")
	wantFailure(t, errOf(r.Subscribe(r.ctx, "t", "s", client.ConsumerSchema(client.JSONSchema(needful)))), client.ErrIncompatibleSchema, "town")
	wantFailure(t, errOf(r.Reader(r.ctx, "t", client.Earliest(), client.ReaderSchema(client.StringSchema()))), client.ErrIncompatibleSchema, "")
	r.setPolicy("schema-auto-update", "off")
	wantFailure(t, declare(aged), client.ErrIncompatibleSchema, "schema-auto-update")
	r.setPolicy("schema-validation", "on")
	wantFailure(t, errOf(r.producer().Publish(r.ctx, client.Message{})), client.ErrIncompatibleSchema, "schema-validation")
	must(r.producer(client.ProducerName("p"), client.ProducerSchema(client.JSONSchema(named))).Publish(r.ctx, client.Message{}))
}

func TestAMessageThatIsSentAgainNamesItsSchemaAsThatIsNow(t *testing.T) {
	r := start(t)
	var once sync.Once
	sealed, resume := make(chan struct{}), make(chan struct{})
	near := r.spied(func(request any) {
		if len(request.(*varvev1.AppendRequest).GetEntries()) > 0 {
			once.Do(func() { close(sealed); <-resume })
		}
	})
	p := near.producer(client.ProducerSchema(client.JSONSchema(named)))
	payload := strings.Repeat("compressible", 100)
	near.enqueue(p, payload)
	testkit.Receive(t, "it is about to be sent", sealed)
	must(r.Admin().DeleteSchema(r.ctx, &varvev1.DeleteSchemaRequest{Topic: "t"}))
	r.onTopic("PUT", "unload")
	close(resume)
	testkit.Must(t, p.Flush(r.ctx))
	_, version, err := r.Schema(r.ctx, "t")
	d := r.read(client.Earliest())[0]
	wantSame(t, []any{d.SchemaVersion, string(d.Payload), version > 0, err}, []any{version, payload, true, nil})
}
