package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

const (
	acmeNamespace = "/admin/v2/namespaces/acme/ns"
	// Nobody outside acme may come to see this name.
	acmeTopic      = "acme/ns/takeover-plans"
	acmeTopicRoute = "/admin/v2/persistent/" + acmeTopic
)

func (s *securedServer) as(token string, exchanges ...exchange) {
	s.t.Helper()
	for _, e := range exchanges {
		if status, reply := s.requestWith(token, e.method, e.path, e.body); status != e.status || !strings.Contains(reply, e.reply) {
			s.t.Fatalf("%s %s %s gives %d %s; want %d %s", e.method, e.path, e.body, status, reply, e.status, e.reply)
		}
	}
}

func done(method, path, body string) exchange { return exchange{method, path, body, 204, ""} }

// startTenants has acme, run by boss, in which reader may consume; and other, run by rival.
func startTenants(t *testing.T, flags ...string) *securedServer {
	s := startSecured(t, append(flags, "--allow-plaintext")...)
	s.as(s.adminToken,
		done("PUT", "/admin/v2/tenants/acme", `{"adminRoles":["boss"]}`), done("PUT", "/admin/v2/tenants/other", `{"adminRoles":["rival"]}`),
		done("PUT", acmeNamespace, `{"auth_policies":{"namespace_auth":{"reader":["consume"]}}}`), done("PUT", "/admin/v2/namespaces/other/ns", ""),
		done("PUT", acmeTopicRoute+"/subscription/s", ""))
	return s
}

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

func connectCommand(token string) *pulsarpb.Command {
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{
		ClientVersion: new("raw"), ProtocolVersion: new(int32(20)), AuthMethod: new("token"), AuthData: []byte(token),
	}}
}

func (s *securedServer) connectedWith(token string) *raw {
	r := s.dial()
	r.send(connectCommand(token))
	r.expect(pulsarpb.Kind_KIND_CONNECTED)
	return r
}

// outcome is the next command as text, or "closed".
func (r *raw) outcome() string {
	sizes, err := r.reader.Next(pulsarwire.MaxFrameBytes)
	if err != nil {
		return "closed"
	}
	command, err := r.reader.Command(sizes)
	testkit.Must(r.t, err)
	return command.String()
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

func TestPatternThatWouldCompileToMegabytesIsRefused(t *testing.T) {
	r := startServer(t).connected()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_WATCH_TOPICS.Enum(), WatchTopics: &pulsarpb.WatchTopics{
		Request: new(uint64(1)), Watcher: new(uint64(1)), Namespace: new("public/default"), Pattern: new("(?:" + strings.Repeat("ab", 1000) + "){1000}"),
	}})
	wantParts(t, r.outcome(), "repeats are written out")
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
	impostor, silent, old, boss := refreshing(), refreshing(), s.connectedWith(brief("reader")), s.keys.token("boss")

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

func TestAuditLogHasChangesAndRefusalsAndNoSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	s := startTenants(t, "--audit-log", path, "--log-level", "debug")
	boss, forged := s.keys.token("boss"), newKeys(t).token("admin")
	s.as(boss, done("POST", acmeNamespace+"/messageTTL", "77"), exchange{"DELETE", "/admin/v2/namespaces/other/ns", "", 403, ""},
		exchange{"POST", acmeNamespace + "/offloadPolicies", `{"s3ManagedLedgerOffloadCredentialSecret":"hunter2"}`, 412, "credential"})
	s.as(s.adminToken, done("PUT", "/admin/v2/clusters/far", `{"authenticationParameters":"token:hunter2"}`),
		exchange{"POST", "/admin/v2/brokers/configuration/password/hunter2", "", 412, ""},
		done("PUT", "/admin/v2/namespaces/acme/new", ` {"properties":{"a":"hunter2"}, "auth_policies":{"namespace_auth":{"spy":["consume"]}}}`))
	s.as(forged, exchange{"GET", acmeNamespace, "", 401, ""})
	r := s.dial()
	r.send(connectCommand(forged))
	r.expect(pulsarpb.Kind_KIND_FAILURE)

	text := answerOf(os.ReadFile(path)).must(t)
	var lines []string
	for line := range strings.Lines(string(text)) {
		var record struct {
			Event, Role, Client, Path, Body string
			Time                            time.Time
		}
		testkit.Must(t, json.Unmarshal([]byte(line), &record))
		lines = append(lines, fmt.Sprint(record.Event, " ", record.Role, " ", record.Path, " ", record.Body))
	}
	wantSame(t, lines[5:], []string{
		"change boss " + acmeNamespace + "/messageTTL 77", "forbidden boss  ", "change boss " + acmeNamespace + "/offloadPolicies ",
		"change admin /admin/v2/clusters/far ", "change admin /admin/v2/brokers/configuration/password/... ",
		`change admin /admin/v2/namespaces/acme/new {"auth_policies":{"namespace_auth":{"spy":["consume"]}}}`, "unauthenticated   ", "unauthenticated   ",
	})
	for _, secret := range []string{"hunter2", boss, forged, s.adminToken} {
		if strings.Contains(string(text)+s.log.String(), secret[len(secret)-7:]) {
			t.Fatalf("%s is in a log", secret)
		}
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
