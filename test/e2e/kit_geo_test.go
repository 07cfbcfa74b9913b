package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// site is a cluster of one server, which links reach through a relay.
type site struct {
	*server
	name  string
	inlet *testkit.Relay
}

func startSite(t *testing.T, name string, flags ...string) *site {
	s := startAnother(t, append([]string{"--cluster", name, "--http-addr", freeAddress(t)}, flags...)...)
	return &site{s, name, testkit.NewRelay(t, s.pulsar)}
}

// startLinked gives the flags to the first.
func startLinked(t *testing.T, flags ...string) (a, b *site) {
	inParallel(t)
	a, b = startSite(t, "a", flags...), startSite(t, "b")
	a.link(b)
	return a, b
}

func (s *site) reach() string { return "pulsar://" + s.inlet.Address + ",http://" + s.http }

func (s *site) link(to *site, flags ...string) string {
	s.t.Helper()
	return s.cli("", append([]string{"geo", "link", "public/default", "--to-admin-url", to.http, "--reach", s.reach(), "--to-reach", to.reach()}, flags...)...)
}

func (s *server) awaitLinks(parts ...string) (status string) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Log(status)
		}
	}()
	testkit.Eventually(s.t, fmt.Sprintf("the links' status says %q", parts), func() bool {
		status = s.cli("", "geo", "status")
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(status, part) })
	})
	return status
}

// settle waits until each has sent all that it has of a topic.
func settle(topic string, sites ...*site) {
	for _, s := range sites {
		s.t.Helper()
		s.cli("", "geo", "status", topic, "--wait", testkit.Patience.String())
	}
}

func (s *site) replicatedConsumer(kind pulsar.SubscriptionType) pulsar.Consumer {
	s.t.Helper()
	options := receipted(kind)
	options.ReplicateSubscriptionState = true
	return s.client().Consumer(options)
}

func (s *site) awaitBacklog(entries int) {
	s.t.Helper()
	s.awaitStats("t", fmt.Sprintf(`"msgBacklog":%d,`, entries))
}

// wantBacklog consumes the subscription, which must have exactly these, in any order.
func (s *site) wantBacklog(payloads ...string) {
	s.t.Helper()
	s.awaitBacklog(len(payloads))
	consumer := s.replicatedConsumer(pulsar.Shared)
	defer consumer.Close()
	var got []string
	for _, message := range pulsartest.Take(s.t, consumer, len(payloads)) {
		got = append(got, string(message.Payload()))
		testkit.Must(s.t, consumer.Ack(message))
	}
	wantSame(s.t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(payloads)))
	s.awaitBacklog(0)
}

// wantInterleaving wants each list whole and in its order, and nothing else. A list is known by its payloads' first letter.
func wantInterleaving(t *testing.T, messages []pulsar.Message, lists ...[]string) {
	t.Helper()
	for _, list := range lists {
		isOther := func(m pulsar.Message) bool { return m.Payload()[0] != list[0][0] }
		pulsartest.WantPayloads(t, slices.DeleteFunc(slices.Clone(messages), isOther), list...)
	}
	wantSame(t, len(messages), len(slices.Concat(lists...)))
}
