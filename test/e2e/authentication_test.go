package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestTokensExpireAndAreRefreshedOnLiveConnections(t *testing.T) {
	s := startTenants(t, "--keep-alive", "6s")
	brief := func(role string) string { return s.keys.token(role, "--expires", "3s") }
	var given atomic.Int64
	client := pulsartest.Connect(t, pulsar.ClientOptions{
		URL: s.url(), TLSTrustCertsFilePath: s.keys.memberCA,
		Authentication: pulsar.NewAuthenticationTokenFromSupplier(func() (string, error) {
			if given.Add(1) > 2 { // It asks once before it connects.
				return s.adminToken, nil
			}
			return brief("admin"), nil
		}),
	})
	producer := client.Producer(unbatched("t"))
	refreshing := func() *raw {
		r, hello := s.dial(), connectCommand(brief("reader"))
		hello.Connect.Features = &pulsarpb.Features{AuthRefresh: new(true)}
		r.send(hello)
		r.expect(pulsarpb.Kind_KIND_CONNECTED)
		return r
	}
	// The impostor comes last, so that nothing slow lies between its token and its answer.
	boss, silent, old, impostor := s.keys.token("boss"), refreshing(), s.connectedWith(brief("reader")), refreshing()

	impostor.expect(pulsarpb.Kind_KIND_AUTH_CHALLENGE)
	impostor.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_AUTH_RESPONSE.Enum(), AuthResponse: &pulsarpb.AuthExchange{
		Data: &pulsarpb.AuthExchange_Data{Method: new("token"), Data: []byte(boss)},
	}})
	wantParts(t, impostor.outcome(), "CODE_AUTHENTICATION", "boss")
	silent.expect(pulsarpb.Kind_KIND_AUTH_CHALLENGE)
	silent.expectClosed()
	old.expectClosed()

	pulsartest.Publish(t, producer, "a")
	if expired := strings.Count(s.log.String(), "credentials have expired"); expired != 2 || given.Load() != 3 {
		t.Fatalf("%d connections expired, and the client gave %d tokens", expired, given.Load())
	}
}

func TestSecuredBrokersPassCallsAndConnectionsOn(t *testing.T) {
	k := newKeys(t)
	c := startSecuredStorage(k, 1)
	var brokers []*securedServer
	for range 2 {
		b := c.newBroker(slices.Concat(k.tlsFlags(), k.authFlags(), []string{"--quorum", "1/1/1", "--relay"})...)
		b.restart()
		brokers = append(brokers, &securedServer{b, k, k.token("admin")})
	}
	first, second := brokers[0], brokers[1]
	testkit.Eventually(t, "they know each other", func() bool {
		_, status := first.requestWith(first.adminToken, "GET", "/varve/cluster", "")
		return strings.Count(status, `"state":"up"`) == 2
	})
	const parted = "/admin/v2/persistent/acme/ns/p"
	boss := k.token("boss")
	first.as(first.adminToken, done("PUT", "/admin/v2/tenants/acme", `{"adminRoles":["boss"]}`), exchange{"GET", "/varve/heartbeat", "", 403, "members"})
	second.as(boss, done("PUT", acmeNamespace, ""))
	first.as(boss, done("PUT", parted+"/partitions", "16"), done("PUT", parted+"/subscription/s", ""), done("POST", parted+"/permissions/app", `["produce"]`))

	// The owner cannot see this certificate, and takes the relay's word for it.
	app := k.issue("client", "app")
	client := pulsartest.Connect(t, pulsar.ClientOptions{
		URL: first.url(), TLSTrustCertsFilePath: k.memberCA, TLSValidateHostname: true, Authentication: pulsar.NewAuthenticationTLS(app.cert, app.key),
	})
	pulsartest.Publish(t, client.Producer(unbatched("acme/ns/p")), testkit.Numbered(0, 32)...)
	pulsartest.Take(t, second.clientWith(boss).Consumer(pulsar.ConsumerOptions{Topic: "acme/ns/p", SubscriptionName: "s"}), 32)
	_, metrics := first.requestWith("", "GET", "/metrics", "")
	wantParts(t, metrics, "\nvarve_pulsar_relays 1\n")

	second.as(boss, done("DELETE", parted+"/permissions/app", ""))
	testkit.Eventually(t, "both brokers detach it", func() bool {
		status, stats := second.requestWith(boss, "GET", parted+"/partitioned-stats", "")
		return status == http.StatusOK && !strings.Contains(stats, `"appId":"app"`)
	})
	client.Close()
	second.as(boss, done("DELETE", acmeNamespace+"?force=true", ""))
	first.as(boss, exchange{"GET", acmeNamespace, "", 404, "Namespace does not exist"})
}
