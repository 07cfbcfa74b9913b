package broker_test

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/storetest"
)

func TestNobodyAttachesToASubscriptionBeforeItsSeekIsAnswered(t *testing.T) {
	n := newCluster(t).start()
	seeker := n.Consumer(receipted)
	ids := pulsartest.Publish(t, n.Producer(unbatched), "a")
	testkit.Must(t, seeker.Ack(pulsartest.Take(t, seeker, 1)[0]))
	for _, gate := range n.gates {
		gate.Hold(storetest.Adds)
	}
	sought, attached := make(chan error, 1), make(chan error, 1)
	go func() { sought <- seeker.Seek(ids[0]) }()
	n.awaitMetric("varve_consumers", 0)
	other := pulsartest.Connect(t, pulsar.ClientOptions{URL: n.url})
	go func() {
		_, err := other.Subscribe(receipted)
		attached <- err
	}()
	testkit.Eventually(t, "the request has reached the topic", func() bool { return n.metric("varve_consumers") > 0 })
	pulsartest.WantPayloads(t, other.ReadAll(topic), "a") // This takes several round trips on the same connection.
	if len(attached) > 0 {
		t.Fatal("a consumer was let in while the seek was being stored")
	}
	for _, gate := range n.gates {
		gate.Open()
	}
	testkit.Must(t, testkit.Receive(t, "the seek's answer", sought))
	testkit.Must(t, testkit.Receive(t, "the other consumer", attached))
}
