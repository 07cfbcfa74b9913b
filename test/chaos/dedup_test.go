//go:build chaos && linux

package chaos

import (
	"slices"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/history"
	"github.com/varve-io/varve/test/chaos/network"
	"github.com/varve-io/varve/test/chaos/workload"
)

// A seed makes a repeat only by chance. Here each kind of producer has messages stored, loses
// their receipts, and sends them again to a broker that has only the ledgers to go by.
func TestRetriesThroughAFailoverAreStoredOnce(t *testing.T) {
	t.Parallel()
	r := start(t, shape(3, 2), "--dedup", "on")
	topic := workload.Topic{Name: "once", Deduplicated: true}
	owner, other := r.owner(topic)
	// The counts are few enough for TCP to send with no ack.
	counts, total := map[workload.Producer]int{
		{Name: "single", Topic: topic}:                            3,
		{Name: "batched", Topic: topic, Batched: true}:            6,
		{Name: "keyed", Topic: topic, Batched: true, Keyed: true}: 6,
		{Name: "chunked", Topic: topic, Chunked: true}:            2,
	}, 0
	senders := map[*workload.Sender]int{}
	for producer, count := range counts {
		sender, err := producer.Open(r.context(), r.connect(workload.Impatient, other), r.workload.Recorder)
		testkit.Must(t, err)
		senders[sender], total = count, total+count
	}
	send := func() {
		for sender, count := range senders {
			testkit.Must(t, sender.Send(r.context(), count))
		}
	}
	settle := func() {
		for sender := range senders {
			testkit.Must(t, sender.Settle(r.context()))
		}
	}
	send()
	settle()

	_, err := r.Network.Impose(network.Rule{Effect: network.Drop, From: cluster.Hosts(owner), To: []*network.Host{r.Network.Clients}})
	testkit.Must(t, err)
	send()
	r.await("they are stored", func() bool { return r.metric("varve_published_messages_total", owner) >= 2*total })
	owner.Kill()
	send()
	// Before healing, after which the dead owner's kernel would still deliver the receipts.
	settle()
	r.heal()
	r.verify(3 * total)

	for producer := range counts {
		if !slices.ContainsFunc(r.history().Sends, func(s history.Send) bool { return s.Producer == producer.Name && s.IsRepeat() }) {
			t.Errorf("%s was never told of a repeat", producer.Name)
		}
	}
}
