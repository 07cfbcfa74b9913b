package e2e

import (
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

const (
	fieldA    = `{"name":"a","type":"int"}`
	nullableB = `{"name":"b","type":["null","string"]}`
	optionalB = `{"name":"b","type":["null","string"],"default":null}`
	optionalC = `{"name":"c","type":"long","default":0}`
	unrelated = `{"name":"z","type":"string"}`

	schemasRoute = "/admin/v2/schemas/public/default/"
)

type values = map[string]any

func recordText(fields ...string) string {
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

func avroRecord(fields ...string) pulsar.Schema {
	return pulsar.NewAvroSchema(recordText(fields...), nil)
}

func (s *server) upload(topic string, schema pulsar.Schema) string {
	s.t.Helper()
	return s.cli(schema.GetSchemaInfo().Schema, "schema", "upload", topic, "--type", "avro", "-f", "-")
}

func (s *server) sendValue(topic string, schema pulsar.Schema, value any) {
	s.t.Helper()
	producer := s.client().Producer(pulsar.ProducerOptions{Topic: topic, Schema: schema})
	defer producer.Close()
	send(s.t, producer, &pulsar.ProducerMessage{Value: value})
}

func (s *server) versionsOfMessages(topic string) (versions []int64) {
	for _, m := range s.client().ReadAll(topic) {
		versions = append(versions, pulsarwire.ParseVersion(m.SchemaVersion()))
	}
	return versions
}

func tryProducing(client pulsartest.Client, topic string, schema pulsar.Schema) error {
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, Schema: schema})
	if err == nil {
		producer.Close()
	}
	return err
}

func tryConsuming(client pulsartest.Client, topic string, schema pulsar.Schema) error {
	consumer, err := client.Subscribe(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Schema: schema})
	if err == nil {
		consumer.Close()
	}
	return err
}
