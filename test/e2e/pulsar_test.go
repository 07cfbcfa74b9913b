//go:build pulsar

package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func startBesidePulsar(t *testing.T) (varve *site, old *apachePulsar) {
	varve, old = startSite(t, "new"), startPulsar(t, "", "brokerDeduplicationEnabled=true")
	if linked := varve.link(old.site, "--pulsar-starts-at", "latest"); strings.Contains(linked, "twice") {
		t.Errorf("Pulsar deduplicates, yet:\n%s", linked)
	}
	return varve, old
}

func TestPulsarMigrationAndBack(t *testing.T) {
	varve, old := startSite(t, "new"), startPulsar(t, "")
	old.change("PUT", topicsRoute+"parts/partitions", "3")
	old.change("PUT", topicsRoute+"empty", "")
	old.publish("parts", testkit.Numbered(0, 30)...)
	old.publish("t", labelled("o", 0, 100)...)
	old.change("PUT", topicsRoute+"t/unload", "")

	old.tryCLI("", "geo", "link", "public/default", "--to-admin-url", varve.http).wantRefusal(t, "cluster old would send only what is published from now on")
	wantParts(t, old.link(varve, "--pulsar-starts-at", "earliest"), "new: has the 3 topics of old", "old: starts each new link at the earliest", "old: may store a message twice")
	varve.awaitMetric("varve_published_messages_total", 130)
	pulsartest.Take(t, varve.client().Consumer(pulsar.ConsumerOptions{Topic: "parts", SubscriptionName: "s"}), 30)
	old.change("POST", "/admin/v2/namespaces/public/default/deduplication", "true")
	if again := old.link(varve); strings.Contains(again, "twice") {
		t.Errorf("Pulsar deduplicates, yet:\n%s", again)
	}

	old.change("POST", topicsRoute+"parts/partitions", "5")
	varve.cli("", "topic", "create", "ours", "--partitions", "2")
	for _, shape := range []struct {
		in           *site
		topic, count string
	}{{varve, "parts", "5"}, {varve, "empty", "0"}, {old.site, "ours", "2"}} {
		testkit.Eventually(t, shape.topic+" has "+shape.count, func() bool {
			_, reply := shape.in.request("GET", topicsRoute+shape.topic+"/partitions", "")
			return strings.HasPrefix(reply, `{"partitions":`+shape.count)
		})
	}

	// Pulsar puts markers in the topic for this.
	consumer := old.client().Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", ReplicateSubscriptionState: true})
	pulsartest.Take(t, consumer, 100)
	varve.cli("", "subscription", "create", "t", "ours", "--replicated")
	old.publish("t", labelled("o", 100, 200)...)
	varve.publish("t", labelled("n", 0, 200)...)
	testkit.Eventually(t, "there is a marker", func() bool {
		_, stats := old.request("GET", topicsRoute+"t/internalStats", "")
		var entries int
		_, after, _ := strings.Cut(stats, `"numberOfEntries":`)
		_, _ = fmt.Sscanf(after, "%d", &entries)
		return entries > 400
	})
	old.publish("t", "o200")
	settle("t", old.site, varve)
	wantInterleaving(t, varve.client().ReadAll("t"), labelled("o", 0, 201), labelled("n", 0, 200))
	wantInterleaving(t, pulsartest.Take(t, consumer, 301), labelled("o", 100, 201), labelled("n", 0, 200))

	old.tryCLI("", "geo", "status").wantRefusal(t, "only for a topic")
	old.tryCLI("", "geo", "unlink", "public/default", "old").wantRefusal(t, "is old itself")
	old.cli("", "geo", "unlink", "public/default", "new")
	varve.cli("", "geo", "unlink", "public/default", "old")
	wantSame(t, len(varve.client().ReadAll("t")), 401)
}

func TestPulsarMessagesArriveAsTheyWere(t *testing.T) {
	varve, old := startBesidePulsar(t)
	large := bytes.Repeat([]byte("0123456789"), 100_000)
	message := pulsar.ProducerMessage{Payload: large, Key: "k", OrderingKey: "o", Properties: map[string]string{"colour": "red"}, EventTime: time.UnixMilli(1_700_000_000_000)}
	describe := func(m pulsar.Message) string {
		return fmt.Sprint(m.Key(), m.OrderingKey(), m.Properties()["colour"], m.EventTime(), m.PublishTime(), m.ProducerName(), m.ID().BatchSize())
	}
	for topic, way := range map[string][2]*site{"in": {old.site, varve}, "out": {varve, old.site}} {
		from, to := way[0], way[1]
		client := from.client()
		send(t, client.Producer(unbatched(topic)), &pulsar.ProducerMessage{Payload: []byte("local"), DisableReplication: true})
		pulsartest.Publish(t, client.Producer(inBatchesOf(7, topic)), testkit.Numbered(0, 21)...)
		for _, options := range []pulsar.ProducerOptions{
			{Topic: topic, CompressionType: pulsar.ZSTD},
			{Topic: topic, DisableBatching: true},
			{Topic: topic, DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 100_000},
		} {
			send(t, client.Producer(options), new(message))
		}
		send(t, client.Producer(unbatched(topic)), &pulsar.ProducerMessage{Payload: []byte("later"), DeliverAfter: time.Hour})
		send(t, client.Producer(unbatched(topic)), &pulsar.ProducerMessage{Payload: []byte("last"), ReplicationClusters: []string{to.name}})
		settle(topic, from)

		originals, copies := client.ReadAll(topic)[1:], to.client().ReadAll(topic)
		wantSame(t, [3]any{topic, len(originals), len(copies)}, [3]any{topic, 26, 26})
		for i, m := range copies {
			wantSame(t, describe(m), describe(originals[i]))
			wantSame(t, [2]any{bytes.Equal(m.Payload(), originals[i].Payload()), m.GetReplicatedFrom()}, [2]any{true, from.name})
		}
		shared := to.client().Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Type: pulsar.Shared})
		if slices.ContainsFunc(pulsartest.Take(t, shared, 25), func(m pulsar.Message) bool { return string(m.Payload()) == "later" }) {
			t.Errorf("a delayed message came early in %s", to.name)
		}
	}
}

func TestPulsarStoresOnceThroughLostReceiptsAndKills(t *testing.T) {
	varve, old := startBesidePulsar(t)
	// Each round's producers count from zero, under names that the other side has not had.
	publish := func(first, end int) {
		varve.publish("t", labelled("n", first, end)...)
		old.publish("t", labelled("o", first, end)...)
	}
	// Pulsar forgets a link's position when it reloads a topic, and stores again what it had not confirmed.
	const reloadedFrom = 300
	read := func(s *site) []pulsar.Message {
		seen := map[string]bool{}
		return slices.DeleteFunc(s.client().ReadAll("t"), func(m pulsar.Message) bool {
			payload := string(m.Payload())
			n, _ := strconv.Atoi(payload[1:])
			excused := seen[payload] && s == old.site && payload[0] == 'n' && n >= reloadedFrom
			seen[payload] = true
			return excused
		})
	}
	awaitBoth := func(count int) {
		for _, s := range []*site{varve, old.site} {
			testkit.Eventually(t, fmt.Sprint(s.name, " has ", count), func() bool { return len(read(s)) >= count })
		}
	}
	publish(0, 100)
	settle("t", varve, old.site)
	for round, fault := range []func(){
		func() {},
		varve.killAndRestart,
		func() { old.change("PUT", topicsRoute+"t/unload", "") },
		func() { old.kill(); old.start() },
	} {
		end := 200 + round*100
		varve.inlet.LoseAnswers()
		old.inlet.LoseAnswers()
		publish(end-100, end)
		awaitBoth(2 * end)
		wantParts(t, old.cli("", "geo", "status", "t"), "sending")
		wantParts(t, varve.cli("", "geo", "status", "t"), "100 messages")
		fault()
		varve.inlet.Heal()
		old.inlet.Heal()
		settle("t", varve, old.site)
		for _, s := range []*site{varve, old.site} {
			wantInterleaving(t, read(s), labelled("n", 0, end), labelled("o", 0, end))
		}
	}
}

func TestPulsarExchangesSchemas(t *testing.T) {
	varve, old := startBesidePulsar(t)
	// It then takes no producer without a schema, not even a link.
	testkit.Must(t, old.stockAdmin().Namespaces().SetSchemaValidationEnforced(*surely(utils.GetNamespaceName("public/default"))(t), true))
	first, second, third := avroRecord(fieldA), avroRecord(fieldA, optionalB), avroRecord(fieldA, optionalB, optionalC)
	varve.upload("typed", first)
	old.sendValue("typed", second, values{"a": 1, "b": "old"})
	settle("typed", old.site)
	varve.sendValue("typed", third, values{"a": 2, "c": 3})
	settle("typed", varve)
	for _, s := range []*site{varve, old.site} {
		wantText(t, s.cli("", "consume", "typed", "--from", "earliest", "-n", "2"), `{"a":1,"b":"old"}`+"\n"+`{"a":2,"b":null,"c":3}`+"\n")
	}
}

func TestPulsarWithTLSAndTokens(t *testing.T) {
	varve, k := startAnotherSecured(t, "--cluster", "new"), newKeys(t)
	admin, pulsarTLS, httpTLS := k.token("admin"), freeAddress(t), freeAddress(t)
	old := startPulsar(t, admin,
		"brokerServicePortTls="+portOf(pulsarTLS), "webServicePortTls="+portOf(httpTLS), "tlsCertificateFilePath="+k.member.cert, "tlsKeyFilePath="+k.member.key,
		"authenticationEnabled=true", "authorizationEnabled=true", "superUserRoles=admin", "tokenSecretKey=file://"+k.secret,
		"authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken",
		"brokerClientAuthenticationPlugin=org.apache.pulsar.client.impl.auth.AuthenticationToken", "brokerClientAuthenticationParameters=token:"+admin)
	link := []string{
		"geo", "link", "acme/orders", "--link-token-file", varve.keys.tokenFile("from-old"),
		"--to-admin-url", httpTLS, "--to-tls-ca", k.memberCA, "--to-token", admin, "--to-link-token-file", k.tokenFile("from-new"),
	}
	varve.tryCLIWith(varve.adminToken, "", link...).wantRefusal(t, "cluster old has to trust the certificate of new")
	linked := varve.tryCLIWith(varve.adminToken, "", append(link, "--pulsar-trusts", varve.keys.memberCA)...)
	wantSame(t, linked.stderr, "")
	wantParts(t, linked.stdout, "new: reaches old at pulsar+ssl://", "old: reaches new at pulsar+ssl://")

	const topic = "persistent://acme/orders/t"
	old.change("PUT", "/admin/v2/persistent/acme/orders/t/partitions", "2")
	clients := []pulsartest.Client{
		varve.clientWith(varve.adminToken),
		pulsartest.Connect(t, pulsar.ClientOptions{URL: old.url(), Authentication: pulsar.NewAuthenticationToken(admin)}),
	}
	for i, client := range clients {
		pulsartest.Publish(t, client.Producer(unbatched(topic+"-partition-1")), labelled("no"[i:i+1], 0, 10)...)
	}
	for _, client := range clients {
		wantInterleaving(t, pulsartest.Take(t, client.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s"}), 20), labelled("n", 0, 10), labelled("o", 0, 10))
	}
}
