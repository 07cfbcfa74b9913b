package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestEveryRouteAsNoOneAsAnotherTenantsAdminAndAsAConsumer(t *testing.T) {
	s := startTenants(t)
	var api struct {
		Paths map[string]map[string]json.RawMessage
	}
	_, description := s.requestWith(s.adminToken, "GET", "/varve/openapi.json", "")
	testkit.Must(t, json.Unmarshal([]byte(description), &api))

	// These lists are the rules. A new route that they do not allow for must refuse both roles.
	const topic, namespace = `/admin/v2/\{domain\}/\{tenant\}/\{namespace\}`, `/admin/v2/namespaces/\{tenant\}/\{namespace\}`
	forAnyRole := regexp.MustCompile(`^GET (/varve/(openapi.json|session|tenants|namespaces|topics|behind|broker/(activity|backlogs))|/admin/v2/(clusters|tenants|brokers/(ready|version))|/admin/v3/transactions/transactionMetadata/.*)$`)
	forConsumers := regexp.MustCompile(`^GET (/lookup/|/varve/(policies|preview)/(namespaces|\{domain\})/|` + topic + `|` + namespace + `/)` +
		`|^\w+ ` + topic + `/\{topic\}/subscription/|^POST ` + namespace + `(/\{bundle\})?/(clearBacklog|unsubscribe)/\{subscription\}$` +
		`|^GET /admin/v2/schemas/|^POST /admin/v2/schemas/.*/(compatibility|version)$|^PUT .*/backlogSize$|^POST ` + topic + `/\{topic\}/redrive$`)
	examples := strings.NewReplacer("{domain}", "persistent", "{tenant}", "acme", "{namespace}", "ns", "{topic}", "takeover-plans",
		"{subscription}", "s", "{bundle}", "0x00000000_0x10000000", "{cluster}", "standalone", "{", "", "}", "")
	rival, reader, walked := s.keys.token("rival"), s.keys.token("reader"), 0
	for _, template := range slices.Sorted(maps.Keys(api.Paths)) {
		for method := range api.Paths[template] {
			if method = strings.ToUpper(method); method == "PARAMETERS" {
				continue
			}
			route, path := method+" "+template, examples.Replace(template)
			allowed := map[string]bool{
				rival:  forAnyRole.MatchString(route),
				reader: forAnyRole.MatchString(route) || forConsumers.MatchString(route) && !strings.Contains(route, "/permissions"),
			}
			for token, allowed := range allowed {
				status, reply := s.requestWith(token, method, path, "")
				if allowed == (status == http.StatusForbidden) || status == http.StatusUnauthorized || status >= 500 {
					t.Errorf("%s, as the reader: %v, gives %d %s", route, token == reader, status, reply)
				}
				if token == rival && strings.Contains(reply, "acme") && !strings.Contains(path, "acme") {
					t.Errorf("%s shows another tenant: %s", route, reply)
				}
			}
			if status, reply := s.requestWith("", method, path, ""); status != http.StatusUnauthorized {
				t.Errorf("%s, as no one, gives %d %s", route, status, reply)
			}
			walked++
		}
	}
	// Returning dead letters is also producing to where they came from.
	s.as(reader, exchange{"POST", acmeTopicRoute + "/redrive?origin=" + acmeTopic + "&originSubscription=s", "", 403, "may not produce"})
	if walked < 300 {
		t.Fatalf("only %d routes are described", walked)
	}
	if _, metrics := s.requestWith("", "GET", "/metrics", ""); strings.Contains(metrics, "acme") || !strings.Contains(metrics, "varve_access_refusals_total") {
		t.Fatalf("the metrics are:\n%s", metrics)
	}
}

func TestEveryCommandAsNoOneAsAnotherTenantsAdminAndAsAConsumer(t *testing.T) {
	s := startTenants(t)
	const denied, closed, unattached, unsupported = "CODE_AUTHORIZATION", "closed", "is not attached", "does not support"
	one, topic := new(uint64(1)), &pulsarpb.TopicQuery{Topic: new(acmeTopic), Request: new(uint64(1))}
	request := &pulsarpb.Request{Request: one}
	type rule struct {
		body          *pulsarpb.Command
		rival, reader string
	}
	// One that has no answer is followed by a ping.
	rules := map[string]rule{
		"LOOKUP":          {&pulsarpb.Command{Lookup: topic}, denied, "outcome:CONNECT"},
		"PARTITIONS":      {&pulsarpb.Command{Partitions: &pulsarpb.PartitionsQuery{Topic: new(acmeTopic), Request: one}}, denied, "outcome:OK"},
		"LIST_TOPICS":     {&pulsarpb.Command{ListTopics: &pulsarpb.ListTopics{Request: one, Namespace: new("acme/ns")}}, denied, "takeover-plans"},
		"WATCH_TOPICS":    {&pulsarpb.Command{WatchTopics: &pulsarpb.WatchTopics{Request: one, Watcher: one, Namespace: new("acme/ns"), Pattern: new(".*")}}, denied, "takeover-plans"},
		"SUBSCRIBE":       {subscribeCommand(acmeTopic, pulsarpb.Subscribe_SHARED), denied, "KIND_SUCCESS"},
		"OPEN_PRODUCER":   {&pulsarpb.Command{OpenProducer: &pulsarpb.OpenProducer{Topic: new(acmeTopic), Producer: one, Request: one}}, denied, denied},
		"SEND":            {&pulsarpb.Command{Send: &pulsarpb.Send{Producer: one, Sequence: one}}, closed, closed},
		"ACK":             {&pulsarpb.Command{Ack: &pulsarpb.Ack{Consumer: one, Request: one, Scope: pulsarpb.Ack_CUMULATIVE.Enum()}}, unattached, unattached},
		"SEEK":            {&pulsarpb.Command{Seek: &pulsarpb.Seek{Consumer: one, Request: one, UnixMillis: one}}, unattached, unattached},
		"LAST_ID":         {&pulsarpb.Command{LastId: &pulsarpb.LastId{Consumer: one, Request: one}}, unattached, unattached},
		"UNSUBSCRIBE":     {&pulsarpb.Command{Unsubscribe: &pulsarpb.Unsubscribe{Consumer: one, Request: one}}, unattached, unattached},
		"LINK_ACKS":       {&pulsarpb.Command{LinkAcks: &pulsarpb.LinkAcks{Producer: one, Request: one, Subscription: new("s")}}, unattached, unattached},
		"FLOW":            {&pulsarpb.Command{Flow: &pulsarpb.Flow{Consumer: one, Permits: new(uint32(1))}}, "PONG", "PONG"},
		"REDELIVER":       {&pulsarpb.Command{Redeliver: &pulsarpb.Redeliver{Consumer: one}}, "PONG", "PONG"},
		"PING":            {&pulsarpb.Command{}, "PONG", "PONG"},
		"PONG":            {&pulsarpb.Command{}, "PONG", "PONG"},
		"CLOSE_PRODUCER":  {&pulsarpb.Command{CloseProducer: &pulsarpb.CloseProducer{Producer: one, Request: one}}, "SUCCESS", "SUCCESS"},
		"CLOSE_CONSUMER":  {&pulsarpb.Command{CloseConsumer: &pulsarpb.CloseConsumer{Consumer: one, Request: one}}, "SUCCESS", "SUCCESS"},
		"UNWATCH_TOPICS":  {&pulsarpb.Command{UnwatchTopics: &pulsarpb.UnwatchTopics{Watcher: one, Request: one}}, "SUCCESS", "SUCCESS"},
		"GET_SCHEMA":      {&pulsarpb.Command{GetSchema: &pulsarpb.GetSchema{Request: one, Topic: new(acmeTopic)}}, denied, "has no schema"},
		"REGISTER_SCHEMA": {&pulsarpb.Command{RegisterSchema: &pulsarpb.RegisterSchema{Request: one, Topic: new(acmeTopic), Schema: &pulsarpb.Schema{}}}, denied, denied},
		"CONSUMER_STATS":  {&pulsarpb.Command{ConsumerStats: request}, unsupported, unsupported},
		"AUTH_RESPONSE":   {&pulsarpb.Command{}, "CODE_AUTHENTICATION", "CODE_AUTHENTICATION"},
	}
	const unknown = "CODE_TXN_NOT_FOUND"
	subscriptions := []*pulsarpb.AddSubscriptionToTxn_Subscription{{Topic: new(acmeTopic), Name: new("s")}}
	maps.Copy(rules, map[string]rule{
		"CONNECT_COORDINATOR":     {&pulsarpb.Command{ConnectCoordinator: &pulsarpb.ConnectCoordinator{Request: one, Coordinator: one}}, "request:1}", "request:1}"},
		"NEW_TXN":                 {&pulsarpb.Command{NewTxn: &pulsarpb.NewTxn{Request: one}}, "txn_high:0}", "txn_high:0}"},
		"ADD_PARTITION_TO_TXN":    {&pulsarpb.Command{AddPartitionToTxn: &pulsarpb.AddPartitionToTxn{Request: one, TxnLow: one, Topics: []string{acmeTopic}}}, denied, denied},
		"ADD_SUBSCRIPTION_TO_TXN": {&pulsarpb.Command{AddSubscriptionToTxn: &pulsarpb.AddSubscriptionToTxn{Request: one, TxnLow: one, Subscriptions: subscriptions}}, denied, unknown},
		"END_TXN":                 {&pulsarpb.Command{EndTxn: &pulsarpb.EndTxn{Request: one, TxnLow: one, Action: pulsarpb.EndTxn_ABORT.Enum()}}, unknown, unknown},
		"END_TXN_ON_PARTITION":    {&pulsarpb.Command{EndTxnOnPartition: request}, unsupported, unsupported},
		"END_TXN_ON_SUBSCRIPTION": {&pulsarpb.Command{EndTxnOnSubscription: request}, unsupported, unsupported},
	})
	for name := range strings.FieldsSeq(`CONNECT CONNECTED SEND_RECEIPT SEND_ERROR DELIVERY SUCCESS FAILURE PRODUCER_OPENED PARTITIONS_REPLY LOOKUP_REPLY
		CONSUMER_STATS_REPLY END_OF_TOPIC LAST_ID_REPLY ACTIVE_CHANGE LIST_TOPICS_REPLY GET_SCHEMA_REPLY AUTH_CHALLENGE ACK_REPLY SCHEMA_REGISTERED WATCH_STARTED TOPICS_CHANGED
		CONNECT_COORDINATOR_REPLY NEW_TXN_REPLY ADD_PARTITION_TO_TXN_REPLY ADD_SUBSCRIPTION_TO_TXN_REPLY END_TXN_REPLY`) {
		rules[name] = rule{&pulsarpb.Command{}, closed, closed}
	}

	rival, reader := s.keys.token("rival"), s.keys.token("reader")
	for name, kind := range pulsarpb.Kind_value {
		rule, found := rules[strings.TrimPrefix(name, "KIND_")]
		if !found {
			t.Fatalf("no rule says who may send %s", name)
		}
		command := proto.CloneOf(rule.body)
		command.Kind = pulsarpb.Kind(kind).Enum()
		stranger := s.dial()
		stranger.send(command)
		stranger.expectClosed()
		for token, want := range map[string]string{rival: rule.rival, reader: rule.reader} {
			r := s.connectedWith(token)
			if r.send(command); want == "PONG" {
				r.send(ping)
			}
			if got := strings.ReplaceAll(r.outcome(), ": ", ":"); !strings.Contains(got, want) {
				t.Errorf("%s, as the reader: %v, gives %s; want %s", name, token == reader, got, want)
			}
		}
	}

	for name, hello := range map[string]func(*pulsarpb.Connect){
		"no credentials": func(c *pulsarpb.Connect) { c.AuthMethod, c.AuthData = nil, nil },
		"a forged token": func(c *pulsarpb.Connect) { c.AuthData = []byte(newKeys(t).token("admin")) },
		"another's name": func(c *pulsarpb.Connect) { c.OnBehalfOf = new("admin") },
	} {
		r, command := s.dial(), connectCommand(reader)
		hello(command.Connect)
		if r.send(command); !strings.Contains(r.outcome(), "CODE_AUTHENTICATION") || r.outcome() != closed {
			t.Errorf("CONNECT with %s is not refused", name)
		}
	}
}

func TestRefusalSaysNothingOfWhatExists(t *testing.T) {
	s := startTenants(t)
	rival := s.keys.token("rival")
	_, refusal := s.requestWith(rival, "GET", acmeTopicRoute+"/stats", "")
	for _, guess := range []string{"acme/ns/guess", "acme/none/guess"} {
		s.as(rival, exchange{"GET", "/admin/v2/persistent/" + guess + "/stats", "", 403, strings.ReplaceAll(refusal, acmeTopic, guess)})
	}
	// The client retries a listing until its time is up, whatever the refusal.
	client := pulsartest.Connect(t, pulsar.ClientOptions{URL: s.server.url(), Authentication: pulsar.NewAuthenticationToken(rival), OperationTimeout: 3 * time.Second})
	_, err := client.Subscribe(pulsar.ConsumerOptions{TopicsPattern: "persistent://acme/ns/.*", SubscriptionName: "s"})
	if testkit.WantError(t, err, "AuthorizationError"); strings.Contains(err.Error(), "takeover") {
		t.Fatal(err)
	}
}

func TestTenantsAdminsCannotLoosenWhatBoundsThem(t *testing.T) {
	s := startTenants(t)
	s.as(s.keys.token("boss"),
		exchange{"GET", "/admin/v2/tenants", "", 200, `["acme"]`},
		done("PUT", "/admin/v2/namespaces/acme/more", ""),
		done("PUT", "/varve/policies/namespaces/acme/ns/publish-rate", "5"),
		exchange{"PUT", "/varve/policies/namespaces/acme/ns/tenant-publish-rate", "none", 412, "cannot be set on a namespace"},
		exchange{"PUT", "/varve/policies/tenants/acme/tenant-storage", "none", 403, "superuser"},
		exchange{"PUT", "/varve/policies/namespaces/acme/ns/bookie-affinity", "ssd", 403, "superuser"},
		exchange{"POST", "/admin/v2/tenants/acme", `{"adminRoles":["friend"]}`, 403, "superuser"},
		exchange{"POST", "/admin/v2/brokers/configuration/ttl/1s", "", 403, "superuser"})
}

func TestGrantsNarrowToATopicAndASubscription(t *testing.T) {
	s := startTenants(t)
	boss, parted := s.keys.token("boss"), "/admin/v2/persistent/acme/ns/p"
	s.as(boss, done("PUT", parted+"/partitions", "2"), done("POST", parted+"/permissions/app", `["produce","consume"]`),
		done("POST", acmeNamespace+"/permissions/subscription/audit", `["reader"]`))
	app := s.clientWith(s.keys.token("app"))
	pulsartest.Publish(t, app.Producer(unbatched("acme/ns/p")), "a")
	subscribe := func(topic, name string) error {
		_, err := app.Subscribe(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: name, Type: pulsar.Shared})
		return err
	}
	testkit.Must(t, subscribe("acme/ns/p-partition-1", "s"))
	testkit.WantError(t, subscribe(acmeTopic, "s"), "AuthorizationError")
	testkit.WantError(t, subscribe("acme/ns/p-partition-1", "audit"), `with subscription "audit"`)
	s.as(boss, done("POST", acmeNamespace+"/subscriptionAuthMode", `"Prefix"`))
	testkit.WantError(t, subscribe("acme/ns/p-partition-1", "s"), "AuthorizationError")
	testkit.Must(t, subscribe("acme/ns/p-partition-1", "app-s"))

	// A plain topic has no partitions to pass a grant on to.
	s.as(boss, done("PUT", acmeTopicRoute+"-partition-7", ""), done("POST", acmeTopicRoute+"/permissions/app", `["consume"]`),
		exchange{"GET", parted + "-partition-0/permissions", "", 200, `"app":["consume","produce"]`})
	testkit.WantError(t, subscribe(acmeTopic+"-partition-7", "app-s"), "AuthorizationError")

	// A topic of the same name inherits nothing.
	app.Close()
	s.as(boss, done("DELETE", parted+"/partitions?force=true", ""), done("PUT", parted+"/partitions", "2"))
	s.as(s.keys.token("app"), exchange{"GET", parted + "/partitions", "", 403, ""})
}

func TestRevokingAGrantDetachesItsHolders(t *testing.T) {
	s := startTenants(t)
	s.as(s.adminToken, done("POST", acmeNamespace+"/permissions/writer", `["produce"]`))
	reader := s.keys.token("reader")
	consumer, producer, watcher := s.connectedWith(reader).subscribe(acmeTopic, pulsarpb.Subscribe_SHARED), s.connectedWith(s.keys.token("writer")), s.connectedWith(reader)
	boss := s.connectedWith(s.keys.token("boss")).openProducer(acmeTopic, "boss")
	producer.openProducer(acmeTopic, "p")
	watcher.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_WATCH_TOPICS.Enum(), WatchTopics: &pulsarpb.WatchTopics{
		Request: new(uint64(1)), Watcher: new(uint64(1)), Namespace: new("acme/ns"), Pattern: new(".*"),
	}})
	watcher.expect(pulsarpb.Kind_KIND_WATCH_STARTED)

	s.as(s.adminToken, done("DELETE", acmeNamespace+"/permissions/reader", ""), done("DELETE", acmeNamespace+"/permissions/writer", ""))
	consumer.expect(pulsarpb.Kind_KIND_CLOSE_CONSUMER)
	producer.expect(pulsarpb.Kind_KIND_CLOSE_PRODUCER)
	watcher.expectClosed()
	consumer.send(subscribeCommand(acmeTopic, pulsarpb.Subscribe_SHARED))
	wantSame(t, consumer.expect(pulsarpb.Kind_KIND_FAILURE).Failure.GetCode(), pulsarpb.Code_CODE_AUTHORIZATION)

	producer.write(sendFrame(0, payloadOf(leastMetadata, "revoked")))
	boss.write(sendFrame(0, payloadOf(leastMetadata, "kept")))
	boss.expect(pulsarpb.Kind_KIND_SEND_RECEIPT)
	s.as(s.adminToken, done("POST", "/admin/v2/tenants/acme", `{"adminRoles":[]}`))
	boss.expect(pulsarpb.Kind_KIND_CLOSE_PRODUCER)
	pulsartest.WantPayloads(t, s.clientWith(s.adminToken).ReadAll(acmeTopic), "kept")
}
