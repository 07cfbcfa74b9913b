//go:build stack

package stack

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

const (
	topic = "events"
	// progress is how many new messages show that a client is getting on.
	progress = 200
)

func TestStack(t *testing.T) {
	p, began := newProject(t), time.Now()
	done := func(step string) {
		t.Helper()
		t.Logf("%s: %.1f s", step, time.Since(began).Seconds())
		began = time.Now()
	}

	p.buildStandIn()
	done("the stand-in for SeaweedFS's image")
	// The linked clusters stay until make down, which shows that the two stacks can run side by side.
	geoBanner := p.upGeo()
	done("make up-geo")
	p.checkSuggestion(geoBanner)
	p.wantReplicationBothWays()
	done("publishing in each linked cluster, and reading in the other")

	banner := p.up(linked...)
	done("make up")
	p.checkImage()
	p.checkPublishedPorts()
	p.checkSuggestion(banner)

	// Otherwise a closed ledger is trimmed some time after it is acknowledged, and cannot be read again.
	p.varve("policy", "set", "public/default", "retention", "forever")
	offloaded := p.offloadTopic()
	p.wantOffloadedTopic("once the bookies have dropped it", offloaded)
	done("checks, and offloading a topic")

	p.wantSDKServed()
	done("the SDK at each gRPC port")

	stored := p.wantDeliveryThroughKills(done)

	if testing.Short() {
		return
	}
	p.compose("kill", "s3")
	p.up(linked...)
	done("make up, after killing s3 too")

	p.run("make", "down")
	if left := p.containers(); len(left) > 0 {
		t.Fatalf("make down left %s", p.inspect("{{.Config.Hostname}}"))
	}
	done("make down")
	p.up()
	if again := p.readFromHost(); again != stored {
		t.Fatalf("the topic differs after make down and make up: it has %d messages", strings.Count(again, "\n"))
	}
	p.wantOffloadedTopic("after make down and make up", offloaded)
	p.wantReadFromStore()
	done("make up, and reading back again")

	if prometheus := os.Getenv("STACK_PROMETHEUS"); prometheus == "" {
		t.Log("STACK_PROMETHEUS is not set, so the profile monitoring is not started")
	} else {
		p.wantMonitored(prometheus)
		done("Prometheus")
	}
}

// wantDeliveryThroughKills leaves a broker and a bookie dead, and returns what the topic holds.
func (p *project) wantDeliveryThroughKills(done func(step string)) (stored string) {
	t := p.t
	clients := []*client{p.startHostClient(topic), p.startContainerClient(topic)}
	awaitDelivery(t, clients, progress)
	done("the first messages")

	owner := p.owner(topic)
	for _, victim := range []string{owner, "bookie1"} {
		p.compose("kill", victim)
		awaitDelivery(t, clients, progress)
		done("new messages after killing " + victim)
	}
	if p.owner(topic) == owner {
		t.Fatalf("%s still owns the topic", owner)
	}
	if stopped := p.inspect("{{if not .State.Running}}{{.Config.Hostname}}{{end}}"); stopped != "bookie1 "+owner+" makebucket" {
		t.Fatalf("the stopped servers are %q; want the two that were killed, and makebucket", stopped)
	}

	for _, c := range clients {
		c.finish()
	}
	awaitDelivery(t, clients, 0)
	for _, c := range clients {
		c.stopConsuming()
		wantAllInOrder(t, "the "+c.name+"'s subscription", c.received.String(), clients)
	}
	stored = p.readFromHost()
	wantAllInOrder(t, "the topic", stored, clients)
	done("reading back")
	t.Logf("%d messages were confirmed, and %d are stored", clients[0].sent.Load()+clients[1].sent.Load(), strings.Count(stored, "\n"))
	return stored
}

// up wants the cluster healthy, and no other server but those that were running beside it.
func (p *project) up(beside ...string) (banner string) {
	p.t.Helper()
	banner = p.run("make", "--no-print-directory", "up")
	if !strings.Contains(banner, p.url()) {
		p.t.Fatalf("make up does not name %s:\n%s", p.url(), banner)
	}
	want := slices.Concat(bookies, []string{"broker1", "broker2", "etcd1", "etcd2", "etcd3", "gateway"}, beside)
	slices.Sort(want)
	if healthy := p.healthy(); healthy != strings.Join(want, " ") {
		p.t.Fatalf("after make up, the healthy servers are %q", healthy)
	}
	return banner
}

func (p *project) checkPublishedPorts() {
	want := slices.Sorted(maps.Values(p.published))
	if got := p.inspect("{{range .NetworkSettings.Ports}}{{range .}}{{.HostIp}}:{{.HostPort}} {{end}}{{end}}"); got != strings.Join(want, " ") {
		p.t.Errorf("the published addresses are %s; want %s", got, want)
	}
}

func (p *project) checkSuggestion(banner string) {
	_, commands, _ := strings.Cut(banner, "Try it:\n")
	if got := p.run("sh", "-ec", commands); got != "hello" {
		p.t.Errorf("what the banner says to try prints %q:\n%s", got, banner)
	}
}

// readFromHost returns the topic with a payload to a line.
func (p *project) readFromHost() string {
	stock := pulsartest.Dial(p.t, pulsar.ClientOptions{URL: p.url()})
	defer stock.Close()
	var lines strings.Builder
	for _, message := range stock.ReadAll(topic) {
		lines.Write(message.Payload())
		lines.WriteByte('\n')
	}
	return lines.String()
}
