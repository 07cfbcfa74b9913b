//go:build stack

package stack

import (
	"crypto/rand"
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

const (
	coldTopic = "history"
	// The topic is large enough to be uploaded in parts.
	coldMessages, coldMessageBytes = 48, 256 << 10
	coldBytes                      = coldMessages * coldMessageBytes
)

var bookies = []string{"bookie1", "bookie2", "bookie3"}

// offloadTopic publishes a topic, and returns once the bookies have dropped it.
func (p *project) offloadTopic() (payloads []string) {
	t := p.t
	for range coldMessages {
		payload := make([]byte, coldMessageBytes)
		_, _ = rand.Read(payload) // It never fails.
		payloads = append(payloads, string(payload))
	}
	stock := pulsartest.Dial(t, pulsar.ClientOptions{URL: p.url()})
	defer stock.Close()
	producer := stock.Producer(pulsar.ProducerOptions{Topic: coldTopic, DisableBatching: true})
	p.varve("policy", "set", coldTopic, "offload-lag", "0")
	pulsartest.Publish(t, producer, payloads...)

	liveBytes, stopWatching := p.watchBookies()
	defer stopWatching()
	testkit.Eventually(t, "the bookies have the topic", func() bool { return liveBytes() >= coldBytes })
	p.varve("topic", "offload", coldTopic)
	testkit.Eventually(t, "the bookies have dropped the topic", func() bool { return liveBytes() < coldMessageBytes })
	return payloads
}

func (p *project) varve(args ...string) {
	p.t.Helper()
	p.compose(append([]string{"run", "--rm", "-T", "client"}, args...)...)
}

// watchBookies gives each bookie a gateway for the while, since the stack publishes none of their ports.
func (p *project) watchBookies() (liveBytes func() float64, stop func()) {
	var gateways, addresses []string
	for _, bookie := range bookies {
		gateway := p.run("docker", "run", "--detach", "--network", p.name+"_default", "--publish", "127.0.0.1::8000", p.image+"-gateway", bookie+":8000")
		gateways, addresses = append(gateways, gateway), append(addresses, p.run("docker", "port", gateway, "8000"))
	}
	for _, address := range addresses {
		testkit.Eventually(p.t, "a bookie's gateway answers", func() bool {
			_, err := p.metricsAt(address)
			return err == nil
		})
	}
	liveBytes = func() float64 { return p.metric("varve_bookie_live_bytes", addresses...) }
	return liveBytes, func() { p.run(append([]string{"docker", "rm", "--force"}, gateways...)...) }
}

func (p *project) wantOffloadedTopic(when string, payloads []string) {
	p.t.Helper()
	stock := pulsartest.Dial(p.t, pulsar.ClientOptions{URL: p.url()})
	defer stock.Close()
	read := stock.ReadAll(coldTopic)
	if !slices.EqualFunc(read, payloads, func(m pulsar.Message, payload string) bool { return string(m.Payload()) == payload }) {
		p.t.Fatalf("%s, the offloaded topic differs: it has %d messages, of %d", when, len(read), len(payloads))
	}
}

// wantReadFromStore is for brokers that have just started, and have read the offloaded topic.
func (p *project) wantReadFromStore() {
	p.t.Helper()
	if read := p.metric("varve_offload_read_bytes_total", p.published["BROKER1_HTTP_PORT"], p.published["BROKER2_HTTP_PORT"]); read < coldBytes {
		p.t.Fatalf("the brokers have read %.0f bytes from the store; want %d", read, coldBytes)
	}
}
