package systemd

import (
	"net/http"
	"net/netip"
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

func TestUnitsRunWithTheSampleSettings(t *testing.T) {
	network := sandbox.NewNetwork(t, "10.213.2.0/24")
	for name, scenario := range map[string]func(*testing.T, *sandbox.Network){"standalone": runStandalone, "three hosts": runCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, network)
		})
	}
}

func runStandalone(t *testing.T, network *sandbox.Network) {
	h := newHost(t, network, "alone", nil)
	once := func(input string, command ...string) string {
		server := h.start("standalone")
		sandbox.Await(t, "it is ready", func() bool {
			_, err := server.Exec("", "varve", "ready")
			return err == nil
		})
		output, err := server.Exec(input, command...)
		testkit.Must(t, err)
		server.stop()
		return output
	}
	once("hello\n", "varve", "produce", "greetings")
	if got := once("", "varve", "consume", "greetings", "--from", "earliest", "-n", "1"); got != "hello" {
		t.Errorf("after a restart it has %q", got)
	}
}

func runCluster(t *testing.T, network *sandbox.Network) {
	keys := sandbox.NewKeys(t)
	var starts, shutdowns []func()
	for _, name := range []string{"a", "b", "c"} {
		member := keys.Member(t, name)
		h := newHost(t, network, name, map[string][]byte{
			"members-ca.crt": keys.Authority.Cert, "member.crt": member.Cert, "member.key": member.Key, "secret.key": keys.TokenSecret,
		})
		network.Serve(func(asked string) []netip.Addr { return map[string][]netip.Addr{name: {h.address}}[asked] })
		var services []service
		starts = append(starts, func() { services = h.startAll("metastore", "bookie", "broker") })
		shutdowns = append(shutdowns, func() {
			for _, s := range slices.Backward(services) {
				s.stop()
			}
		})
	}
	sandbox.Together(t, starts...)
	root := keys.Access(t, "root")
	root.AwaitHealthy(t, "https://a:8080", 3, 3)
	_, err := sandbox.Access{TLS: root.TLS}.Call(http.MethodGet, "https://b:8080/admin/v2/tenants", "")
	testkit.WantError(t, err, "401")

	client := root.Connect(t, "pulsar+ssl://a:6650")
	defer client.Close()
	subscription := pulsar.ConsumerOptions{Topic: "orders", SubscriptionName: "billing"}
	client.Consumer(subscription).Close()
	producer := client.Producer(pulsar.ProducerOptions{Topic: "orders"})
	pulsartest.Publish(t, producer, testkit.Numbered(0, 100)...)
	producer.Close()
	shutdowns[2]()
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(subscription), 100), testkit.Numbered(0, 100)...)
}
