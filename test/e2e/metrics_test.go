package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// scraped is a page of metrics, by each series as it is written.
type scraped map[string]float64

func parseScrape(t *testing.T, text string) scraped {
	page := scraped{}
	for line := range strings.Lines(text) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at+1:]), 64)
			if _, twice := page[line[:at]]; err != nil || twice {
				t.Fatalf("this is malformed, or there twice: %s", line)
			}
			page[line[:at]] = value
		}
	}
	return page
}

// awaitSeries waits for one page that has them all.
func (s *server) awaitSeries(want scraped) (page scraped) {
	s.t.Helper()
	var differs string
	defer func() {
		if differs != "" {
			s.t.Log(differs)
		}
	}()
	testkit.Eventually(s.t, "the metrics are as wanted", func() bool {
		_, text := s.request("GET", "/metrics", "")
		page, differs = parseScrape(s.t, text), ""
		for series, value := range want {
			if got, found := page[series]; !found || got != value {
				differs += fmt.Sprintf("%s is %v (present: %v); want %v\n", series, got, found, value)
			}
		}
		return differs == ""
	})
	return page
}

const inDefaultNamespace = `cluster="standalone",namespace="public/default"`

// seriesOf takes labels that sort between namespace and topic.
func seriesOf(name, topic string, labels ...string) string {
	all := inDefaultNamespace
	for ; len(labels) > 0; labels = labels[2:] {
		all += fmt.Sprintf(",%s=%q", labels[0], labels[1])
	}
	return fmt.Sprintf("%s{%s,topic=%q}", name, all, "persistent://public/default/"+topic)
}

func waitingFor(reason, topic, subscription string) string {
	return seriesOf("varve_subscription_waiting", topic, "reason", reason, "subscription", subscription)
}

func TestMetricsHavePulsarsNamesAndTrueValues(t *testing.T) {
	s := startServer(t, "--backlog-size", "1GiB")
	client, odd := s.client(), `a "b" \ é`
	s.cli("", "subscription", "create", "t", odd)
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Type: pulsar.Shared, AckWithResponse: true})
	producer, began := client.Producer(unbatched("t")), time.Now()
	pulsartest.Publish(t, producer, strings.Repeat("x", 3000))
	firstStored := time.Now()
	testkit.Eventually(t, "the first entry is the older by far", func() bool { return time.Since(firstStored) > 300*time.Millisecond })
	pulsartest.Publish(t, producer, testkit.Numbered(0, 99)...)
	for _, message := range pulsartest.Take(t, consumer, 100)[:60] {
		testkit.Must(t, consumer.Ack(message))
	}

	ofSubscription := func(name, subscription string) string { return seriesOf(name, "t", "subscription", subscription) }
	page := s.awaitSeries(scraped{
		"pulsar_topics_count{" + inDefaultNamespace + "}": 1, seriesOf("pulsar_in_messages_total", "t"): 100, seriesOf("pulsar_msg_backlog", "t"): 140,
		seriesOf("pulsar_producers_count", "t"): 1, seriesOf("pulsar_consumers_count", "t"): 1, seriesOf("pulsar_subscriptions_count", "t"): 2,
		seriesOf("pulsar_storage_backlog_quota_limit", "t"): 1 << 30, seriesOf("pulsar_storage_offloaded_size", "t"): 0, seriesOf("pulsar_entry_size_le_2_kb", "t"): 0,
		ofSubscription("pulsar_subscription_back_log", "s"): 40, ofSubscription("pulsar_subscription_back_log", odd): 100,
		ofSubscription("pulsar_subscription_unacked_messages", "s"): 40, ofSubscription("pulsar_out_messages_total", "s"): 100,
		waitingFor("awaiting-acks", "t", "s"): 1, waitingFor("no-consumer", "t", odd): 1,
		"varve_confirm_seconds_count": 100, `pulsar_broker_publish_latency_count{cluster="standalone"}`: 100, "varve_topic_load_seconds_count": 1,
		"bookie_SERVER_STATUS": 1, `bookkeeper_server_ADD_ENTRY_count{success="false"}`: 0, `varve_build_info{role="standalone",version="` + s.versionShown() + `"}`: 1,
	})
	testkit.Eventually(t, "the backlog is as old as its first entry", func() bool {
		ages := s.awaitSeries(nil)
		longer, shorter := ages[ofSubscription("varve_subscription_backlog_age_seconds", odd)], ages[ofSubscription("varve_subscription_backlog_age_seconds", "s")]
		return shorter > 0 && longer-shorter > 0.29 && longer < time.Since(began).Seconds()+0.002
	})
	if small, large := page[seriesOf("pulsar_entry_size_le_128", "t")], page[seriesOf("pulsar_entry_size_le_4_kb", "t")]; large == 0 || int(small/large+0.5) != 99 {
		t.Errorf("of 99 small entries and a large one, %v and %v are stored a minute", small, large)
	}
	for _, series := range []string{
		seriesOf("pulsar_rate_in", "t"), seriesOf("pulsar_rate_out", "t"), seriesOf("pulsar_throughput_in", "t"), seriesOf("pulsar_throughput_out", "t"),
		seriesOf("pulsar_storage_size", "t"), seriesOf("pulsar_storage_backlog_size", "t"), seriesOf("pulsar_storage_write_latency_count", "t"),
		ofSubscription("pulsar_subscription_msg_rate_out", "s"), ofSubscription("pulsar_subscription_msg_throughput_out", "s"),
		`pulsar_broker_publish_latency{cluster="standalone",quantile="1.0"}`, "bookie_WRITE_BYTES",
		`bookkeeper_server_ADD_ENTRY_REQUEST{quantile="0.99",success="true"}`, `bookkeeper_server_ADD_ENTRY_count{success="true"}`,
		`bookie_journal_JOURNAL_SYNC{quantile="0.5",success="true"}`, `bookie_journal_JOURNAL_ADD_ENTRY_count{success="true"}`,
	} {
		if value := page[series]; !(value > 0) {
			t.Errorf("%s is %v", series, value)
		}
	}

	client.ReadAll("t")
	_, text := s.request("GET", "/metrics?topics=false", "")
	page = parseScrape(t, text)
	if reads := page[`bookkeeper_server_READ_ENTRY_count{success="true"}`]; reads < 100 || page["bookie_READ_BYTES"] < 3000 || strings.Contains(text, "public/default") {
		t.Errorf("after a replay, %v entries have been read, and the page without topics is:\n%s", reads, text)
	}
}

func (s *server) versionShown() string {
	words := strings.Fields(s.cli("", "--version"))
	return words[len(words)-1]
}

func TestMetricsSayWhatABacklogWaitsFor(t *testing.T) {
	s := startServer(t)
	client := pulsartest.Connect(t, pulsar.ClientOptions{URL: s.url(), EnableTransaction: true})
	subscribe := func(topic string, kind pulsar.SubscriptionType, queue int) pulsar.Consumer {
		return client.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Type: kind, ReceiverQueueSize: queue})
	}
	send := func(topic string, message *pulsar.ProducerMessage) {
		_, err := client.Producer(unbatched(topic)).Send(testkit.Context(t), message)
		testkit.Must(t, err)
	}
	for topic, queue := range map[string]int{"slow": 1, "hoarded": 1000, "paced": 1000} {
		s.cli("", "topic", "create", topic)
		if policy := map[string][]string{"hoarded": {"max-unacked-per-consumer", "5"}, "paced": {"subscription-dispatch-rate", "1"}}[topic]; policy != nil {
			s.cli("", append([]string{"policy", "set", topic}, policy...)...)
		}
		subscribe(topic, pulsar.Shared, queue)
		pulsartest.Publish(t, client.Producer(unbatched(topic)), testkit.Numbered(0, 200)...)
	}

	subscribe("later", pulsar.Shared, 10)
	send("later", &pulsar.ProducerMessage{Payload: []byte("tomorrow"), DeliverAfter: 24 * time.Hour})

	subscribe("undecided", pulsar.Shared, 10)
	transaction, err := client.NewTransaction(time.Hour)
	testkit.Must(t, err)
	send("undecided", &pulsar.ProducerMessage{Payload: []byte("perhaps"), Transaction: transaction})

	// The first consumer holds every key, and the second is then given some of them.
	first, keyed := subscribe("keyed", pulsar.KeyShared, 1000), client.Producer(unbatched("keyed"))
	sendKeys := func() {
		for _, key := range testkit.Numbered(0, 40) {
			keyed.SendAsync(t.Context(), &pulsar.ProducerMessage{Key: key}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
		}
		testkit.Must(t, keyed.FlushWithCtx(testkit.Context(t)))
	}
	sendKeys()
	pulsartest.Take(t, first, 40)
	subscribe("keyed", pulsar.KeyShared, 1000)
	sendKeys()

	s.awaitSeries(scraped{
		waitingFor("slow-consumer", "slow", "s"): 1, waitingFor("unacked-limit", "hoarded", "s"): 1, waitingFor("dispatch-rate", "paced", "s"): 1,
		waitingFor("delayed", "later", "s"): 1, waitingFor("transaction", "undecided", "s"): 1, waitingFor("key-held", "keyed", "s"): 1,
		seriesOf("varve_subscription_backlog_age_seconds", "later", "subscription", "s"): 0, seriesOf("pulsar_subscription_delayed", "later", "subscription", "s"): 1,
		seriesOf("pulsar_subscription_back_log_no_delayed", "later", "subscription", "s"): 0,
	})
}

func TestMetricsKeepSightOfABacklogThatIsUnloaded(t *testing.T) {
	s := startServer(t, "--topic-idle-after", "100ms", "--sweep-every", "100ms")
	s.cli("", "subscription", "create", "abandoned", "s")
	s.cli("waits\n", "produce", "abandoned")
	s.cli("is only kept\n", "produce", "unsubscribed")
	page := s.awaitSeries(scraped{"varve_unloaded_topics{" + inDefaultNamespace + "}": 2})
	_, alsoOther := page[seriesOf("varve_unloaded_backlog_idle_seconds", "unsubscribed")]
	if idle := page[seriesOf("varve_unloaded_backlog_idle_seconds", "abandoned")]; idle <= 0 || idle > testkit.Patience.Seconds() || alsoOther {
		t.Fatalf("the backlog has been idle for %v s, and the topic without one is listed: %v", idle, alsoOther)
	}
}

func TestMetricsPastTheLimitAreByNamespace(t *testing.T) {
	s := startServer(t, "--metrics-series", "60")
	for topic, lines := range map[string]int{"most": 500, "some": 2, "few": 1} {
		s.cli("", "subscription", "create", topic, "s")
		pulsartest.Publish(t, s.client().Producer(unbatched(topic)), testkit.Numbered(0, lines)...)
	}
	s.awaitSeries(scraped{
		seriesOf("pulsar_msg_backlog", "most"): 500, "pulsar_msg_backlog{" + inDefaultNamespace + "}": 3, "pulsar_topics_count{" + inDefaultNamespace + "}": 3,
		`varve_metrics_left_out{cluster="standalone",kind="topics"}`: 2,
	})
}

func TestMetricsNameNothingToStrangers(t *testing.T) {
	s := startSecured(t, "--metrics-roles", "prometheus")
	pulsartest.Publish(t, s.clientWith(s.adminToken).Producer(unbatched("payroll")), "1")
	watcher := s.keys.token("prometheus")
	for _, c := range []struct {
		token    string
		status   int
		hasNames bool
	}{{"", 200, false}, {s.adminToken, 200, true}, {watcher, 200, true}, {s.keys.token("app"), 403, false}, {"forged", 401, false}, {"", 200, false}} {
		status, page := s.requestWith(c.token, "GET", "/metrics", "")
		if status != c.status || strings.Contains(page, "payroll") != c.hasNames || strings.Contains(page, "namespace=") != c.hasNames {
			t.Fatalf("a scrape gives %d; want %d, and names: %v\n%s", status, c.status, c.hasNames, page)
		}
	}
	_, page := s.requestWith("", "GET", "/metrics", "")
	wantParts(t, page, "varve_access_refusals_total{kind=\"forbidden\"} 1\n", "varve_access_refusals_total{kind=\"unauthenticated\"} 1\n")
	for _, path := range []string{"/admin/v2/persistent/public/default/payroll/stats", "/debug/config"} {
		if status, reply := s.requestWith(watcher, "GET", path, ""); status != http.StatusForbidden {
			t.Errorf("the role for metrics gets %d from %s: %s", status, path, reply)
		}
	}
}
