//go:build console

package e2e

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

// showroom is a cluster that asks for tokens, with something of everything that the console shows.
type showroom struct {
	*cluster
	keys   *keys
	admin  string
	client pulsartest.Client
	// west is a standalone server that asks for no token.
	west *server
}

const shop = "/admin/v2/persistent/acme/shop/"

func (s *showroom) call(on *server, method, path, body string) (reply string) {
	s.t.Helper()
	request := surely(http.NewRequestWithContext(testkit.Context(s.t), method, "http://"+on.http+path+"?relay=true", strings.NewReader(body)))(s.t)
	request.Header.Set("Authorization", "Bearer "+s.admin)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(s.t, err)
	defer func() { _ = response.Body.Close() }()
	if reply = string(surely(io.ReadAll(response.Body))(s.t)); response.StatusCode >= http.StatusMultipleChoices {
		s.t.Fatalf("%s %s gives %s %s", method, path, response.Status, reply)
	}
	return reply
}

func (s *showroom) put(path, body string) { s.call(s.brokers[0], "PUT", path, body) }

func (s *showroom) await(path, text string) {
	s.t.Helper()
	testkit.Eventually(s.t, path+" has "+text, func() bool { return strings.Contains(s.call(s.brokers[0], "GET", path, ""), text) })
}

func startShowroom(t *testing.T) *showroom {
	k := newKeys(t)
	flags := []string{"--auth-token-secret", k.secret, "--superusers", "admin", "--cluster", "east", "--ledger-max-entries", "100", "--offload-lag", "0", "--sweep-every", "1s"}
	s := &showroom{cluster: launchCluster(t, 1, append(flags, storeFlags(s3test.New(t))...)...), keys: k, admin: k.token("admin")}
	s.client = pulsartest.Connect(t, pulsar.ClientOptions{URL: s.brokers[0].url(), Authentication: pulsar.NewAuthenticationToken(s.admin)})
	s.await("/varve/cluster", `"problems":[]`)

	west := startAnother(t, "--cluster", "west")
	s.west = west
	s.put("/admin/v2/clusters/west", fmt.Sprintf(`{"serviceUrl":"http://%s","brokerServiceUrl":%q}`, west.http, west.url()))
	s.put("/admin/v2/tenants/acme", `{"adminRoles":["boss"],"allowedClusters":["east","west"]}`)
	s.call(west, "PUT", "/admin/v2/tenants/acme", "")
	s.call(west, "PUT", "/admin/v2/namespaces/acme/shared", "")
	s.put("/admin/v2/tenants/globex", "")
	for _, namespace := range []string{"acme/shop", "acme/shared", "globex/fleet"} {
		s.put("/admin/v2/namespaces/"+namespace, "")
	}
	s.call(s.brokers[0], "POST", "/admin/v2/namespaces/acme/shared/replication", `["east","west"]`)
	s.put("/varve/policies/namespaces/acme/shop/ttl", "7d")
	s.put("/varve/policies/cluster/max-producers", "500")
	for i := range 120 {
		s.put(fmt.Sprintf("/admin/v2/persistent/globex/fleet/truck-%03d", i), "")
	}
	s.put(shop+"payments/partitions", "4")
	s.put(shop+"payments/subscription/ledger-sync", "")
	s.call(s.brokers[0], "POST", shop+"payments/permissions/clerk", `["consume"]`)
	return s
}

func (s *showroom) stock(topic, subscription string, count int) {
	s.put("/admin/v2/persistent/"+topic+"/subscription/"+subscription, "")
	producer := s.client.Producer(unbatched(topic))
	defer producer.Close()
	for i := range count {
		send(s.t, producer, &pulsar.ProducerMessage{Key: fmt.Sprint("key-", i%5), Payload: fmt.Append(nil, "message ", i)})
	}
}

func (s *showroom) stockTheShelves() {
	s.stock("globex/fleet/positions", "maps", 3)
	s.stock("acme/shared/prices", "pricing", 3)
	for _, topic := range []string{"returns", "invoices", "drafts", "history"} {
		s.stock("acme/shop/"+topic, "audit", 20)
	}
	s.put(shop+"emails/subscription/send", `{"properties":{"varve.ttl":"1ms","varve.dead-letter":"acme/shop/emails-dead"}}`)
	pulsartest.Publish(s.t, s.client.Producer(unbatched("acme/shop/emails")), "a", "b", "c")
	s.await(shop+"emails/stats", `"msgMoving":0,"msgBacklogInMessages":0`)
	s.put(shop+"emails/subscription/send/queue", `{"deadLetter":"acme/shop/emails-dead"}`)

	const odd = `<img src=x onerror=alert(1)>?#%25`
	s.client.Consumer(pulsar.ConsumerOptions{Topic: "acme/shop/" + odd, SubscriptionName: `a/b+c %2F<b>`, Name: "<script>alert(2)</script>"})
	producer := s.client.Producer(unbatched("acme/shop/" + odd))
	send(s.t, producer, &pulsar.ProducerMessage{Key: "<i>\u202ekey", Payload: []byte("<script>alert(3)</script>"), Properties: map[string]string{"<u>": "<a href=x>"}})
	send(s.t, producer, &pulsar.ProducerMessage{Key: "binary", Payload: []byte("\x00\xffPNG\x1b[2J")})
}

type order struct {
	ID       int64  `avro:"id"`
	Customer string `avro:"customer"`
	Item     string `avro:"item"`
}

// trade has orders flow until the test ends, to a consumer that keeps up, one that is slow, one that hangs and none.
func (s *showroom) trade() {
	ctx, stop := context.WithCancel(context.Background())
	var working sync.WaitGroup
	schema := pulsar.NewAvroSchema(`{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"customer","type":"string"},{"name":"item","type":"string"}]}`, nil)
	orders := s.client.Producer(pulsar.ProducerOptions{Topic: "acme/shop/orders", Name: "checkout", Schema: schema, BatchingMaxPublishDelay: time.Hour})
	payments := s.client.Producer(pulsar.ProducerOptions{Topic: "acme/shop/payments", Name: "gateway"})
	s.put(shop+"orders/subscription/archive", "")
	for name, pause := range map[string]time.Duration{"fulfilment": 0, "analytics": 10 * time.Millisecond, "billing": time.Hour} {
		consumer := s.client.Consumer(pulsar.ConsumerOptions{Topic: "acme/shop/orders", SubscriptionName: name, Name: name + "-1", Type: pulsar.Shared, ReceiverQueueSize: 100})
		working.Go(func() {
			for m, err := consumer.Receive(ctx); err == nil; m, err = consumer.Receive(ctx) {
				_ = consumer.Ack(m)
				select {
				case <-time.After(pause):
				case <-ctx.Done():
				}
			}
		})
	}
	var next int64
	sell := func(count int) {
		for range count {
			customer := []string{"ada", "grace", "linus", "edsger", "barbara"}[next%5]
			next++
			// The ids are beyond what JavaScript's numbers hold.
			value := order{1<<60 + next, customer, []string{"lamp", "desk", "chair"}[next%3]}
			orders.SendAsync(ctx, &pulsar.ProducerMessage{Key: customer, Value: value, Properties: map[string]string{"region": "eu"}}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
		}
		_ = orders.FlushWithCtx(ctx)
	}
	for range 500 {
		sell(4)
	}
	s.put(shop+"orders/offload", `{"ledgerId":9007199254740991,"entryId":0}`)
	s.await(shop+"orders/stats", `"bookieStorageSize":0`)
	working.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
			sell(int(25 + 12*math.Sin(float64(time.Now().UnixMilli())/5000)))
			_, _ = payments.Send(ctx, &pulsar.ProducerMessage{Key: fmt.Sprint(next), Payload: fmt.Appendf(nil, `{"order":%d,"cents":1999}`, next)})
		}
	})
	s.t.Cleanup(func() {
		stop()
		working.Wait()
	})
}

// browse runs some of test/console.
func (s *showroom) browse(files ...string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	defer cancel()
	node := exec.CommandContext(ctx, "node", slices.Concat([]string{"--test", "--test-reporter=spec", "--test-concurrency=1"}, files)...)
	node.Dir = "../console"
	node.Env = append(os.Environ(), "BROKERS="+s.brokers[0].http+","+s.brokers[1].http, "STANDALONE="+s.west.http, "LOST_BOOKIE="+s.bookies[2].address,
		"TOKEN_admin="+s.admin, "TOKEN_boss="+s.keys.token("boss"), "TOKEN_clerk="+s.keys.token("clerk"), "TOKEN_nobody="+s.keys.token("nobody"))
	output, err := node.CombinedOutput()
	if s.t.Logf("\n%s", output); err != nil {
		s.t.Fail()
	}
}

func TestConsoleInABrowser(t *testing.T) {
	s := startShowroom(t)
	s.stockTheShelves()
	s.trade()
	s.browse("sound.test.js")
	s.bookies[2].stop()
	s.browse("faults.test.js")
}
