package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func (s *server) find(args ...string) (payloads []string) {
	s.t.Helper()
	for line := range strings.Lines(s.succeed(append([]string{"topic", "find", "t", "-o", "json"}, args...)...)) {
		payloads = append(payloads, string(printedJSON[queuewire.Found](s.t, line).Payload))
	}
	return payloads
}

func TestFindSearchesBothTiers(t *testing.T) {
	s, _ := startOffloading(t, "--ledger-max-entries", "3")
	producer := batching(s.client(), pulsar.ZSTD)
	var all, sevens []string
	var middle time.Time
	for batch := range 10 {
		var messages []string
		for i := range 30 {
			messages = append(messages, fmt.Sprintf("k%d batch=%d", i, batch))
		}
		if batch == 6 {
			s.offloadAll("t")
			middle = time.Now()
			testkit.Eventually(t, "the broker's clock has moved on", func() bool { return time.Since(middle) > 2*time.Millisecond })
		}
		sendBatch(t, producer, messages...)
		all, sevens = append(all, messages...), append(sevens, messages[7])
	}
	at := middle.Add(time.Millisecond).Format(time.RFC3339Nano)
	wantSame(t, s.find("--key", "k7"), sevens)
	wantSame(t, s.find("--key", "k7", "--since", at), sevens[6:])
	wantSame(t, s.find("--key", "k7", "--until", at), sevens[:6])
	wantSame(t, s.find("--key", "k7", "--property", "batch=2"), sevens[2:3])
	wantSame(t, s.find("--property", "other"), nil)
	wantSame(t, s.find("--property", "batch", "--count", "0"), all)
	wantSame(t, s.find("--count", "31"), all[:31])
	s.tryCLI("", "topic", "find", "t", "--since", "1h", "--until", "2h").wantRefusal(t, "before it begins")
	s.tryCLI("", "topic", "find", "none").wantRefusal(t, "does not exist")
	s.wantExchanges([]exchange{{"GET", topicsRoute + "t/find?next=1-2", "", 406, "no token"}, {"GET", topicsRoute + "t/find?next=0-900-9000-7", "", 200, "scannedBytes"}})
}

func TestFindShowsEachSubscriptionsState(t *testing.T) {
	c := startCluster(t, 1)
	s, stock, ctx := c.brokers[0], c.client(), testkit.Context(t)
	s.cli("", "topic", "create", "t", "--partitions", "4")
	s.cli("", "subscription", "create", "t", "away")
	s.cli("", "subscription", "create", "t", "other", "--key", "other")
	holder := stock.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "busy", Name: "worker-7", Type: pulsar.Shared})
	producer := stock.Producer(unbatched("t"))
	send(t, producer, &pulsar.ProducerMessage{Key: "now", Payload: []byte("a\x1b[31m")})
	send(t, producer, &pulsar.ProducerMessage{Key: "later", Payload: []byte("b"), DeliverAfter: time.Hour})
	pulsartest.Take(t, holder, 1)
	for _, broker := range c.brokers {
		wantParts(t, broker.tryCLI("", "topic", "find", "t", "--key", "now").stdout, "key now", `a\x1b[31m`, "away|waiting", `busy|held by "worker-7"`, "other|done")
		wantParts(t, broker.tryCLI("", "topic", "find", "t", "--key", "later").stdout, "busy|delayed until")
	}
	var states []string
	for found, err := range sdk(t, s.grpc).Find(ctx, "t", client.Search{Key: "now", Since: time.Now().Add(-time.Hour)}) {
		testkit.Must(t, err)
		for _, standing := range found.GetStandings() {
			states = append(states, standing.GetState().String()+standing.GetConsumer())
		}
	}
	wantSame(t, states, []string{"MESSAGE_STATE_WAITING", "MESSAGE_STATE_HELDworker-7", "MESSAGE_STATE_DONE"})
	for _, err := range sdk(t, s.grpc).Find(ctx, "none", client.Search{Conditions: []queue.Condition{queue.Has("a")}}) {
		wantKind(t, err, client.ErrNotFound)
		return
	}
	t.Fatal("a missing topic gave no error")
}
