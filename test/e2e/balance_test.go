package e2e

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// sameBundle returns topics that start out in one bundle.
func sameBundle(count int) (topics []string) {
	for i := 0; len(topics) < count; i++ {
		if crc32.ChecksumIEEE(fmt.Append(nil, "persistent://public/default/", i))>>28 == 0 {
			topics = append(topics, fmt.Sprint(i))
		}
	}
	return topics
}

func TestClusterSplitsAHotBundleAndThenSettles(t *testing.T) {
	const round = 500 * time.Millisecond
	c := startCluster(t, 1, "--balance-every", round.String())
	topics, client := sameBundle(8), c.client()
	var producers []pulsar.Producer
	for _, topic := range topics {
		producers = append(producers, client.Producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true, SendTimeout: -1}))
	}
	// Every topic gets one message a step, so their loads are equal however fast the machine is.
	sent := 0
	step := func() {
		var sends sync.WaitGroup
		for _, producer := range producers {
			sends.Go(func() {
				if _, err := producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: fmt.Appendf(nil, "%32000d", sent)}); err != nil {
					t.Error(err)
				}
			})
		}
		sends.Wait()
		sent++
		time.Sleep(20 * time.Millisecond)
	}
	total := func(metric string) float64 { return c.brokers[0].metric(metric) + c.brokers[1].metric(metric) }
	// Brokers measure over different half seconds, so a machine that changes speed can show them a gap, and
	// cause a move. TestAPauseThatEveryBrokerHasMovesNothing has a clock on which that cannot happen.
	moves, lastMove := 0.0, time.Now()
	stepping, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for stepping.Err() == nil {
			step()
		}
	})
	testkit.Eventually(t, "each broker has half of the topics, and nothing has moved for ten rounds", func() bool {
		if now := total("varve_bundle_handovers_total"); now != moves {
			moves, lastMove = now, time.Now()
		}
		return time.Since(lastMove) > 10*round && c.brokers[0].metric("varve_topics") == 4 && c.brokers[1].metric("varve_topics") == 4
	})
	stop()
	if load.Wait(); total("varve_bundle_splits_total") == 0 || total("varve_ledger_recoveries_total") != 0 {
		t.Fatalf("%v moves, %v splits and %v recoveries", moves, total("varve_bundle_splits_total"), total("varve_ledger_recoveries_total"))
	}
	if listed := c.brokers[0].cli("", "cluster", "status", "--bundles"); strings.Count(listed, "public/default/0x0") < 2 {
		t.Fatalf("the status lacks the halves:\n%s", listed)
	}
	for _, topic := range topics {
		stored := client.ReadAll(topic)
		for i, message := range stored {
			if numberOf(message) != i || len(stored) != sent {
				t.Fatalf("topic %s has %d messages of %d, and number %d is at %d", topic, len(stored), sent, numberOf(message), i)
			}
		}
	}
}

func TestClusterSendsAdminCallsToTheOwner(t *testing.T) {
	const path = "/admin/v2/persistent/public/default/t/unload"
	direct := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	for relay, want := range map[string]int{"--relay=false": http.StatusTemporaryRedirect, "--relay=true": http.StatusNoContent} {
		t.Run(relay, func(t *testing.T) {
			c := startCluster(t, 1, relay)
			owner, other := c.owner("t")
			other.tryCLI("", "topic", "unload", "t").wantRefusal(t, "does not exist")
			other.cli("a\n", "produce", "t")
			other.cli("", "topic", "unload", "t")
			if loaded := owner.metric("varve_topics"); loaded != 0 {
				t.Fatalf("the owner has %v topics loaded", loaded)
			}

			request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+other.http+path, nil)
			testkit.Must(t, err)
			response, err := direct.Do(request)
			testkit.Must(t, err)
			testkit.Must(t, response.Body.Close())
			if location := response.Header.Get("Location"); response.StatusCode != want || location != "" && location != "http://"+owner.http+path {
				t.Fatalf("the other broker answers %s, with location %q", response.Status, location)
			}
		})
	}
}

func TestClusterTakesBundlesBackFromABrokerThatClientsCannotReach(t *testing.T) {
	c := startCluster(t, 1, "--balance-every", "200ms", "--lease", "2s")
	c.brokers[1].stop()
	client, topics := c.brokers[0].client(), testkit.Numbered(0, 8)
	var producers []pulsar.Producer
	for _, topic := range topics {
		producers = append(producers, client.Producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true, SendTimeout: -1}))
	}
	misled := c.newBroker("--advertised-pulsar-addr", freeAddress(t), "--lease", "2s")
	misled.restart()
	step := func() {
		for _, producer := range producers {
			pulsartest.Publish(t, producer, strings.Repeat("x", 32000))
		}
	}
	testkit.Eventually(t, "a bundle has gone there and come back", func() bool {
		step()
		return misled.metric("varve_bundle_handovers_total") > 0
	})
	step()
	c.brokers[0].awaitStatus("check its --advertised-pulsar-addr")
}
