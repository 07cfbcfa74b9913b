package e2e

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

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

func TestAPatternMayNameAMissingNamespace(t *testing.T) {
	_, err := startServer(t).client().Subscribe(pulsar.ConsumerOptions{TopicsPattern: "persistent://public/missing/.*", SubscriptionName: "s"})
	testkit.Must(t, err)
}
