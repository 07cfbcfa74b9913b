package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// transactor is a client with transactions on.
type transactor struct {
	pulsartest.Client
	t *testing.T
}

func transactorAt(t *testing.T, url string) transactor {
	return transactor{pulsartest.Connect(t, pulsar.ClientOptions{URL: url, EnableTransaction: true}), t}
}

func (s *server) transactor() transactor { return transactorAt(s.t, s.url()) }

type transaction struct {
	pulsar.Transaction
	t *testing.T
}

func (c transactor) begin() transaction { return c.beginFor(time.Hour) }

func (c transactor) beginFor(timeout time.Duration) transaction {
	c.t.Helper()
	return transaction{surely(c.NewTransaction(timeout))(c.t), c.t}
}

func (x transaction) id() string {
	return fmt.Sprintf("%d:%d", x.GetTxnID().MostSigBits, x.GetTxnID().LeastSigBits)
}

func (x transaction) send(producer pulsar.Producer, payloads ...string) transaction {
	x.t.Helper()
	for _, payload := range payloads {
		send(x.t, producer, &pulsar.ProducerMessage{Payload: []byte(payload), Transaction: x.Transaction})
	}
	return x
}

func (x transaction) ack(consumer pulsar.Consumer, messages ...pulsar.Message) transaction {
	x.t.Helper()
	for _, message := range messages {
		testkit.Must(x.t, consumer.AckWithTxn(message, x.Transaction))
	}
	return x
}

func (x transaction) commit() {
	x.t.Helper()
	testkit.Must(x.t, x.Commit(testkit.Context(x.t)))
}

func (x transaction) abort() {
	x.t.Helper()
	testkit.Must(x.t, x.Abort(testkit.Context(x.t)))
}

func sharing(topic string) pulsar.ConsumerOptions {
	return pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Type: pulsar.Shared, EnableBatchIndexAcknowledgment: true, AckWithResponse: true}
}
