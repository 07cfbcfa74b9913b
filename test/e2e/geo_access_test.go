package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func (s *securedServer) awaitLinks(parts ...string) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("the links' status says %q", parts), func() bool {
		status := s.tryCLIWith(s.adminToken, "", "geo", "status").stdout
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(status, part) })
	})
}

func TestGeoOverTLSWithARoleThatMayOnlyReplicate(t *testing.T) {
	a, b := startSecured(t, "--cluster", "a"), startAnotherSecured(t, "--cluster", "b")
	link := func(flags ...string) outcome {
		return a.tryCLIWith(a.adminToken, "", append([]string{"geo", "link", "acme/orders", "--to-admin-url", b.http, "--to-tls-ca", b.keys.memberCA, "--to-token", b.adminToken}, flags...)...)
	}
	link().wantRefusal(t, "cluster b authenticates", "--to-link-token-file")
	link("--one-way", "--to-link-token-file", a.keys.tokenFile("from-a")).wantRefusal(t, "does not work yet", "cluster b refuses: authentication failed")
	linked := link("--to-link-token-file", b.keys.tokenFile("from-a"), "--link-token-file", a.keys.tokenFile("from-b"))
	wantParts(t, linked.stdout+linked.stderr, `b: role "from-a" may replicate to acme/orders`, "b: replicates acme/orders to a")
	wantSame(t, linked.exitCode, 0)

	const topic, grant = "acme/orders/t", "/admin/v2/namespaces/acme/orders/permissions/from-a"
	a.as(a.adminToken, done("PUT", "/admin/v2/persistent/"+topic+"/partitions", "2"))
	producer := a.clientWith(a.adminToken).Producer(unbatched(topic + "-partition-1"))
	pulsartest.Publish(t, producer, "0")
	a.awaitLinks("up to date")
	consumer := b.clientWith(b.adminToken).Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s"})
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "0")

	b.as(b.adminToken, done("POST", grant, `["produce","consume"]`))
	testkit.Eventually(t, "the link is detached", func() bool {
		_, stats := a.requestWith(a.adminToken, "GET", "/admin/v2/persistent/"+topic+"-partition-1/stats", "")
		return strings.Contains(stats, `"connected":false`)
	})
	pulsartest.Publish(t, producer, "1")
	a.awaitLinks("1 message", `role "from-a" may not replicate to`)
	b.as(b.adminToken, done("POST", grant, `["replicate"]`))
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "1")

	asLink := b.keys.token("from-a")
	b.as(asLink, exchange{"DELETE", "/admin/v2/persistent/" + topic + "/partitions", "", 403, "may not administer"})
	_, err := b.clientWith(asLink).CreateProducer(pulsar.ProducerOptions{Topic: topic})
	testkit.WantError(t, err, "may not produce")

	// Without the authority, and then with a token in a file and a client certificate.
	describe := func(more string) {
		a.as(a.adminToken, done("POST", "/admin/v2/clusters/b", fmt.Sprintf(`{"serviceUrlTls":"https://%s","brokerServiceUrlTls":"pulsar+ssl://%s"%s}`, b.http, b.pulsar, more)))
	}
	describe("")
	a.awaitLinks("its certificate is not trusted")
	pair, trust := b.keys.issue("client", "from-a"), fmt.Sprintf(`,"brokerClientTrustCertsFilePath":%q`, b.keys.memberCA)
	describe(trust + fmt.Sprintf(`,"authenticationPlugin":%q,"authenticationParameters":"file://%s"`, "org.apache.pulsar.client.impl.auth.AuthenticationToken", pair.cert))
	a.awaitLinks("does not hold a token")
	for i, credentials := range [][2]string{
		{"AuthenticationToken", "file://" + b.keys.tokenFile("from-a")},
		{"AuthenticationTls", "tlsCertFile:" + pair.cert + ",tlsKeyFile:" + pair.key},
	} {
		describe(trust + fmt.Sprintf(`,"authenticationPlugin":"org.apache.pulsar.client.impl.auth.%s","authenticationParameters":%q`, credentials[0], credentials[1]))
		pulsartest.Publish(t, producer, fmt.Sprint(i+2))
		pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), fmt.Sprint(i+2))
		a.awaitLinks("up to date")
	}
}

func TestGeoSetUpAsInPulsarAndItsMistakes(t *testing.T) {
	inParallel(t)
	a, b := startSite(t, "a"), startSite(t, "b")
	described := func(pulsar, http string) string {
		return fmt.Sprintf(`{"brokerServiceUrl":"pulsar://%s","serviceUrl":"http://%s"}`, pulsar, http)
	}
	const clusters, tenant = "/admin/v2/namespaces/public/default/replication", "/admin/v2/tenants/public"
	a.wantExchanges([]exchange{
		{"POST", clusters, `["a","b"]`, 412, "no cluster"},
		done("PUT", "/admin/v2/clusters/b", `{"serviceUrl":"http://`+b.http+`"}`),
		{"POST", clusters, `["a","b"]`, 403, "not among the allowedClusters"},
		done("POST", tenant, `{"allowedClusters":["a","b"]}`),
		done("PUT", topicsRoute+"t", ""), done("POST", topicsRoute+"t/replication", `["a","b"]`),
		{"POST", tenant, `{"allowedClusters":["a"]}`, 409, "still among the replication-clusters"},
		{"POST", "/admin/v2/clusters/b", `{"tlsAllowInsecureConnection":true}`, 412, "always checks"},
	})
	a.publish("t", "0")
	a.publish("other", "stays")
	a.awaitLinks("1 message", "needs both its brokerServiceUrl and its serviceUrl")
	nobody := freeAddress(t)
	for _, mistake := range [][2]string{
		{described(nobody, b.http), "cannot reach cluster b at " + nobody + ": connect: connection refused"},
		{described(b.pulsar, nobody), "cannot reach the admin API of cluster b"},
		{described(b.http, b.http), "does not answer in Pulsar's protocol"},
		{described(a.pulsar, a.http), "is named a, not b"},
		{described(b.pulsar, b.http), "up to date"},
	} {
		a.wantExchanges([]exchange{done("POST", "/admin/v2/clusters/b", mistake[0])})
		a.awaitLinks(mistake[1])
	}
	pulsartest.WantPayloads(t, b.client().ReadAll("t"), "0")
	b.wantExchanges([]exchange{{"GET", topicsRoute + "other/partitions", "", 404, "does not exist"}})

	a.tryCLI("", "geo", "link", "public/default", "--to-admin-url", a.http).wantRefusal(t, "both clusters are named a")
	a.tryCLI("", "geo", "unlink", "public/default", "b").wantRefusal(t, "is not replicated to b")
	a.wantExchanges([]exchange{done("PUT", "/admin/v2/tenants/acme", `{"allowedClusters":["a","b"]}`), done("PUT", "/admin/v2/namespaces/acme/ns", `{"replication_clusters":["a","b"]}`)})
	a.cli("", "topic", "create", "acme/ns/t")
	a.awaitLinks("cannot make persistent://acme/ns/t there", "tenant acme does not exist")
	a.tryCLI("", "geo", "status", "--wait", "1ms").wantRefusal(t, "not every link is up to date")
}

// replicator opens a producer as Pulsar's do.
func (s *server) replicator(name string) *raw {
	r := s.dial()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{
		ClientVersion: new("Pulsar-Java-v4"), ProtocolVersion: new(int32(21)), Features: &pulsarpb.Features{SourcePositions: new(true)},
	}})
	r.expect(pulsarpb.Kind_KIND_CONNECTED)
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{
		Topic: new("t"), Name: &name, Producer: new(uint64(1)), Request: new(uint64(1)),
	}})
	return r
}

func replicated(t *testing.T, from, position, body string) []byte {
	metadata := &pulsarpb.Metadata{Producer: new("p"), Sequence: new(uint64(0)), PublishMillis: new(uint64(1)), ReplicatedFrom: &from}
	if position == "marker" {
		metadata.Marker = new(int32(10))
	} else {
		metadata.Properties = []*pulsarpb.Property{{Key: new("__MSG_PROP_REPL_SOURCE_POSITION"), Value: &position}}
	}
	encoded, err := metadata.MarshalVT()
	testkit.Must(t, err)
	return sendFrame(77, payloadOf(string(encoded), body))
}

func TestGeoTakesOnlyALinksWordForAnOrigin(t *testing.T) {
	s := startServer(t, "--cluster", "b")
	refusal := func(r *raw, frame []byte) string {
		r.write(frame)
		return r.expect(pulsarpb.Kind_KIND_SEND_ERROR).SendError.GetReason()
	}
	open := func() *raw {
		r := s.replicator("pulsar.repl.a-->b")
		r.expect(pulsarpb.Kind_KIND_PRODUCER_OPENED)
		return r
	}
	wantParts(t, refusal(s.connected().openProducer("t", "p"), replicated(t, "a", "1:1", "x")), "only a link")
	wantParts(t, refusal(open(), replicated(t, "c", "1:1", "x")), `marked as from "c"`)
	wantParts(t, refusal(open(), replicated(t, "a", "1:-1", "x")), "not two numbers")
	for name, reason := range map[string]string{"pulsar.repl.a-->c": "named b, not", "pulsar.repl.b-->b": "both ends", "pulsar.repl.": "names no cluster"} {
		wantParts(t, s.replicator(name).expect(pulsarpb.Kind_KIND_FAILURE).Failure.GetReason(), reason)
	}

	s.client().Producer(pulsar.ProducerOptions{Topic: "t", ProducerAccessMode: pulsar.ProducerAccessModeExclusive})
	for _, steps := range [][][2]string{
		{{"5:0", "5 0 stored"}, {"5:1", "5 1 stored"}, {"5:1", "5 1 repeat"}, {"marker", "77 9223372036854775808 repeat"}, {"6:0", "6 0 stored"}},
		{{"5:1", "5 1 repeat"}, {"6:0", "6 0 repeat"}, {"6:3", "6 3 stored"}},
	} {
		r := open()
		for _, step := range steps {
			r.write(replicated(t, "a", step[0], step[0]))
		}
		for _, step := range steps {
			receipt := r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT).SendReceipt
			outcome := map[bool]string{false: "stored", true: "repeat"}[int64(receipt.GetId().GetLedger()) < 0]
			wantSame(t, fmt.Sprint(receipt.GetSequence(), receipt.GetHighestSequence(), " ", outcome), step[1])
		}
		s.killAndRestart()
	}
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), "5:0", "5:1", "6:0", "6:3")
}

func TestGeoHoldsOffAPulsarThatIsEarly(t *testing.T) {
	s := startServer(t, "--cluster", "b")
	r := s.replicator("pulsar.repl.a-->b")
	r.expect(pulsarpb.Kind_KIND_PRODUCER_OPENED)
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{
		Topic: new("parts-partition-0"), Name: new("pulsar.repl.a-->b"), Producer: new(uint64(2)), Request: new(uint64(2)),
	}})
	wantParts(t, r.expect(pulsarpb.Kind_KIND_FAILURE).Failure.GetReason(), "parts-partition-0")

	began := time.Now()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_REGISTER_SCHEMA.Enum(), RegisterSchema: &pulsarpb.RegisterSchema{
		Request: new(uint64(3)), Topic: new("t"), Schema: &pulsarpb.Schema{Type: new(int32(pulsar.AVRO)), Definition: []byte("{}")},
	}})
	wantParts(t, r.expect(pulsarpb.Kind_KIND_SCHEMA_REGISTERED).SchemaRegistered.GetReason(), "schema")
	wantNoFasterThan(t, began, 900*time.Millisecond)
}
