package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func (s *server) tail(topic, query string) (payloads []string, tail queuewire.Tail) {
	s.t.Helper()
	s.getJSON(topicsRoute+topic+"/tail?"+query, &tail)
	for _, found := range tail.Found {
		payloads = append(payloads, string(found.Payload[:min(len(found.Payload), 2)]))
	}
	return payloads, tail
}

func TestATailHasTheLastMessagesAndSaysWhenItSkips(t *testing.T) {
	s := startServer(t)
	client := s.client()
	producer := batching(client, pulsar.ZSTD)
	want := func(query string, skips bool, payloads ...string) string {
		t.Helper()
		got, tail := s.tail("t", query)
		wantSame(t, got, payloads)
		wantSame(t, tail.Skips, skips)
		return "limit=5&next=" + tail.Next
	}
	next := want("", false)
	sendBatch(t, producer, "a", "b")
	sendBatch(t, producer, "c", "d", "e")
	next = want(next, false, "a", "b", "c", "d", "e")
	want("limit=4", true, "b", "c", "d", "e")
	want("limit=3", true, "c", "d", "e")
	next = want(next, false)
	for _, payload := range testkit.Numbered(0, 30) {
		sendBatch(t, producer, payload)
	}
	next = want(next, true, testkit.Numbered(25, 30)...)

	large := strings.Repeat("x", 3<<20)
	pulsartest.Publish(t, client.Producer(unbatched("t")), "l1"+large, "l2"+large, "l3"+large, "l4"+large, "l5")
	want(next, true, "l3", "l4", "l5")
	alone := client.Producer(unbatched("t"))
	for range 40 {
		send(t, alone, &pulsar.ProducerMessage{Payload: []byte("p"), Properties: map[string]string{"large": large[:300<<10]}})
	}
	if _, reply := s.request("GET", topicsRoute+"t/tail", ""); len(reply) > 2<<20 || !strings.Contains(reply, `x…"`) {
		t.Fatalf("the tail of messages with large properties has %d bytes", len(reply))
	}
	s.wantExchanges([]exchange{{"GET", topicsRoute + "t/tail?next=x", "", 406, "no token"}})
}

func TestListingsHaveOnlyWhatTheCallerMayLookAt(t *testing.T) {
	s := startTenants(t)
	s.as(s.adminToken,
		done("PUT", "/admin/v2/persistent/acme/ns/Orders/partitions", "3"), done("PUT", "/admin/v2/persistent/acme/ns/Orders/subscription/s", ""),
		done("POST", "/admin/v2/persistent/acme/ns/Orders/permissions/clerk", `["produce"]`),
		done("PUT", "/admin/v2/non-persistent/other/ns/orders", ""))
	listed := func(role, query string) (names []string) {
		t.Helper()
		var page struct {
			Topics []struct{ Topic string }
			Rows   []struct {
				Name   string
				Topics int
			}
		}
		_, reply := s.requestWith(s.keys.token(role), "GET", "/varve/"+query, "")
		testkit.Must(t, json.Unmarshal([]byte(reply), &page))
		for _, row := range page.Topics {
			names = append(names, row.Topic)
		}
		for _, row := range page.Rows {
			names = append(names, fmt.Sprint(row.Name, " ", row.Topics))
		}
		return names
	}
	const orders, plans, others = "persistent://acme/ns/Orders", "persistent://" + acmeTopic, "non-persistent://other/ns/orders"
	wantSame(t, listed("admin", "topics"), []string{orders, plans, others})
	wantSame(t, listed("admin", "topics?search=ORD"), []string{orders, others})
	wantSame(t, listed("admin", "topics?in=acme&offset=1&limit=1"), []string{plans})
	wantSame(t, listed("reader", "topics?activity=true"), []string{orders, plans})
	wantSame(t, listed("clerk", "topics"), []string{orders})
	wantSame(t, listed("rival", "topics?in=acme/ns"), nil)
	wantSame(t, listed("clerk", "namespaces"), []string{"acme/ns 1"})
	wantSame(t, listed("rival", "tenants"), []string{"other 1"})
	wantSame(t, listed("admin", "tenants"), []string{"acme 2", "other 1", "public 0"})
	s.as(s.keys.token("rival"), exchange{"GET", "/varve/broker/activity", `[{"topic":"` + plans + `"}]`, 200, `"loaded":0`})
	s.as(s.keys.token("boss"), exchange{"GET", "/varve/broker/activity", `[{"topic":"` + plans + `"}]`, 200, `"loaded":1`})
	s.as(s.keys.token("boss"), exchange{"GET", "/varve/topics?limit=1001", "", 406, "at most 1000"}, exchange{"GET", "/varve/topics?in=acme/none", "", 404, "does not exist"})

	// A backlog is found though its topic is not loaded.
	s.as(s.adminToken, exchange{"POST", acmeTopicRoute + "/messages", `{"payload":"aGk="}`, 200, `"entryId":0`}, done("PUT", acmeTopicRoute+"/unload", ""))
	testkit.Eventually(t, "the subscription is behind", func() bool {
		_, reply := s.requestWith(s.keys.token("reader"), "GET", "/varve/behind", "")
		return strings.Contains(reply, `"reason":"it has no consumer","waitsFor":"no-consumer"`)
	})
	for _, role := range []string{"rival", "clerk"} {
		s.as(s.keys.token(role), exchange{"GET", "/varve/behind", "", 200, `{"subscriptions":[],"problems":[]}`})
	}
}

func TestABacklogIsAsOldAsWhatIsDueThoughItIsOffloaded(t *testing.T) {
	s, _ := startOffloading(t)
	age := func(topic string) int64 {
		var stats struct {
			Subscriptions map[string]struct{ BacklogAgeMillis int64 }
		}
		s.getJSON(topicsRoute+topic+"/stats", &stats)
		return stats.Subscriptions["s"].BacklogAgeMillis
	}
	for _, topic := range []string{"later", "t"} {
		s.cli("", "subscription", "create", topic, "s")
		s.cli("tomorrow\n", "produce", topic, "--delay", "1d")
	}
	s.cli("now\n", "produce", "t")
	s.offloadAll("t")
	s.cli("", "topic", "unload", "t")
	testkit.Eventually(t, "it has an age", func() bool {
		return age("t") > 100 && s.metric(`varve_subscription_backlog_age_seconds{cluster="standalone",namespace="public/default",subscription="s",topic="persistent://public/default/t"}`) > 0.1
	})
	wantSame(t, age("later"), 0)
}

func TestTheConsoleIsServedToAnyoneUnderItsContentPolicy(t *testing.T) {
	s := startServer(t)
	for path, kind := range map[string]string{"/": "text/html", "/console": "text/html", "/console/lib/dom.js": "text/javascript"} {
		response, err := http.Get("http://" + s.http + path)
		testkit.Must(t, err)
		testkit.Must(t, response.Body.Close())
		wantParts(t, response.Status+response.Header.Get("Content-Type")+response.Header.Get("Content-Security-Policy"), "200", kind, "default-src 'none'")
	}
	s.wantExchanges([]exchange{{"GET", "/console/lib", "", 404, "no such file"}})
}

// A browser sends only its Origin to a server that is neither on loopback nor has TLS.
func TestAChangeFromTheConsoleIsPassedOnToTheOwner(t *testing.T) {
	c := startCluster(t, 1)
	c.brokers[0].wantExchanges([]exchange{done("PUT", topicsRoute+"t", "")})
	_, other := c.owner("t")
	for origin, status := range map[string]int{"http://" + other.http: http.StatusNoContent, "http://elsewhere.example": http.StatusForbidden} {
		request := surely(http.NewRequestWithContext(testkit.Context(t), http.MethodPut, "http://"+other.http+topicsRoute+"t/subscription/s?relay=true", nil))(t)
		request.Header.Set("Origin", origin)
		response, err := http.DefaultClient.Do(request)
		testkit.Must(t, err)
		testkit.Must(t, response.Body.Close())
		wantSame(t, response.StatusCode, status)
	}
}
