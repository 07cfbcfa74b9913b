//go:build chaos && linux

package chaos

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/test/chaos/history"
	"github.com/varve-io/varve/test/chaos/workload"
)

// The Go client returns a permit for each member of a batch that it skips. A broker that has not charged for
// them sends more than the client's queue holds, and the client stops reading, its acks' receipts included.
func TestPartlyAckedBatchesDoNotStallAConsumerThatIsBehind(t *testing.T) {
	t.Parallel()
	r := start(t, shape(3, 1))
	client := r.connect(workload.Patient, r.Brokers...)
	consumer := workload.Consumer{Name: "first", Subscription: "s", Topic: oneTopic, Type: pulsar.Exclusive}
	r.publish(r.Brokers[0], workload.Producer{Name: "batched", Topic: oneTopic, Batched: true}, 5000)
	// It stops to subscribe again when it has left a hole in each batch, and the rest is then its backlog.
	consumer.ResubscribeAfter = 4800
	r.publish(r.Brokers[0], workload.Producer{Name: "single", Topic: oneTopic}, 3000)
	r.workload.Start(client, consumer)

	r.await("the consumer has acknowledged all that it will", func() bool {
		acked := map[history.ID]bool{}
		for _, ack := range r.history().Acks {
			if acked[ack.ID] = true; ack.Outcome != history.Confirmed {
				t.Fatalf("with no fault, an ack had no receipt after %v", ack.Ended-ack.Began)
			}
		}
		return len(acked) == 8000*24/25
	})
}
