//go:build stack

package stack

import (
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

var linked = []string{"east", "west"}

func (p *project) urlOf(cluster string) string {
	return "pulsar://" + p.published[strings.ToUpper(cluster)+"_PULSAR_PORT"]
}

// upGeo is for a project in which nothing runs yet.
func (p *project) upGeo() (banner string) {
	p.t.Helper()
	banner = p.run("make", "--no-print-directory", "up-geo")
	for _, cluster := range linked {
		if line := cluster + "   " + p.urlOf(cluster); !strings.Contains(banner, line) {
			p.t.Fatalf("make up-geo does not say %q:\n%s", line, banner)
		}
	}
	if all, healthy := p.inspect("{{.Config.Hostname}}"), p.healthy(); all != strings.Join(linked, " ") || healthy != all {
		p.t.Fatalf("after make up-geo, the servers are %q, and the healthy ones %q", all, healthy)
	}
	return banner
}

// wantReplicationBothWays uses the stock Go client, through the published ports.
func (p *project) wantReplicationBothWays() {
	t := p.t
	for i, from := range linked {
		to, topic, payloads := linked[1-i], "from-"+from, testkit.Numbered(0, progress)
		here, there := pulsartest.Dial(t, pulsar.ClientOptions{URL: p.urlOf(from)}), pulsartest.Dial(t, pulsar.ClientOptions{URL: p.urlOf(to)})
		consumer := there.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "host"})
		pulsartest.Publish(t, here.Producer(pulsar.ProducerOptions{Topic: topic}), payloads...)
		copies := pulsartest.Take(t, consumer, len(payloads))
		pulsartest.WantPayloads(t, copies, payloads...)
		if origin := copies[0].GetReplicatedFrom(); origin != from {
			t.Errorf("in %s, a message of %s says that it was replicated from %q", to, from, origin)
		}
		here.Close()
		there.Close()
	}
}
