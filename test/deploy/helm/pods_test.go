package helm

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

// settling is to dnsLag what the chart's default is to CoreDNS's cache.
const settling = "metastore: {settleSeconds: 1}\nbookie: {settleSeconds: 1, replicas: %d}\n"

var orders = pulsar.ConsumerOptions{Topic: "orders", SubscriptionName: "billing"}

func TestPods(t *testing.T) {
	t.Cleanup(s3test.Stop)
	network := sandbox.NewNetwork(t, "10.213.1.0/24")
	t.Run("default", func(t *testing.T) {
		t.Parallel()
		runDefault(t, network)
	})
	t.Run("secured", func(t *testing.T) {
		t.Parallel()
		runSecured(t, network)
	})
}

// addresses are those that the notes give.
func (c *cluster) addresses() (pulsarURL, adminURL string) {
	found := regexp.MustCompile(`Pulsar +(\S+)\s+HTTP +(\S+)`).FindStringSubmatch(c.release.notes)
	return found[1], found[2]
}

// tryNotes runs the commands that the notes suggest, and `helm test`.
func (c *cluster) tryNotes(token string) {
	var output string
	for _, line := range regexp.MustCompile(`(?:echo (\S+) \| )?kubectl exec .* deploy/(\S+) -- (.*)`).FindAllStringSubmatch(c.release.notes, -1) {
		var err error
		output, err = c.running(line[2])[0].Exec(line[1], strings.Fields(strings.ReplaceAll(line[3], "TOKEN", token))...)
		testkit.Must(c.t, err)
	}
	if output != "hello" {
		c.t.Errorf("the notes' last command prints %q", output)
	}
	test := all[*corev1.Pod](c.release)[0]
	c.startPod(test.Name, "", corev1.PodTemplateSpec{Spec: test.Spec}).Wait()
}

// publishDuring sends numbers one at a time until work is done, and returns how many. No send may fail.
func publishDuring(t *testing.T, client pulsartest.Client, work func()) (count int) {
	producer := client.Producer(pulsar.ProducerOptions{Topic: orders.Topic, DisableBatching: true, SendTimeout: -1})
	defer producer.Close()
	working, done := context.WithCancel(t.Context())
	sandbox.Together(t, func() {
		defer done()
		work()
	}, func() {
		for pace := time.Tick(10 * time.Millisecond); count == 0 || working.Err() == nil; count++ {
			<-pace
			_, err := producer.Send(testkit.Context(t), &pulsar.ProducerMessage{Payload: fmt.Append(nil, count)})
			testkit.Must(t, err)
		}
	})
	return count
}

// wantNumbers allows a message that was in doubt to be there twice.
func wantNumbers(t *testing.T, client pulsartest.Client, count int) {
	t.Helper()
	messages := slices.CompactFunc(client.ReadAll(orders.Topic), func(a, b pulsar.Message) bool { return bytes.Equal(a.Payload(), b.Payload()) })
	pulsartest.WantPayloads(t, messages, testkit.Numbered(0, count)...)
}

// runDefault goes on to replace every pod under a producer, and to install again on the same volumes.
func runDefault(t *testing.T, network *sandbox.Network) {
	c := newCluster(t, network, render(t, "plain", fmt.Sprintf(settling, 3), nil))
	pulsarURL, adminURL := c.addresses()
	var anybody sandbox.Access
	c.install()
	anybody.AwaitHealthy(t, adminURL, 2, 3)
	if c.tryNotes(""); testing.Short() {
		return
	}

	client := anybody.Connect(t, pulsarURL)
	client.Consumer(orders).Close()
	count := publishDuring(t, client, c.roll)
	client.Close()

	c.uninstall()
	c.install()
	client = anybody.Connect(t, pulsarURL)
	defer client.Close()
	wantNumbers(t, client, count)
	t.Log(count, "messages")
}

// serveBucket makes a bucket on loopback reachable from the pods.
func serveBucket(t *testing.T, network *sandbox.Network) (place *s3test.Place, endpoint string) {
	place = s3test.New(t)
	target, err := url.Parse(place.Endpoint)
	testkit.Must(t, err)
	listener, err := net.Listen("tcp", netip.AddrPortFrom(network.Gateway, 0).String())
	testkit.Must(t, err)
	server := &http.Server{Handler: httputil.NewSingleHostReverseProxy(target)}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	t.Cleanup(func() { _ = server.Close() })
	return place, "http://" + listener.Addr().String()
}

// issue fills the Secrets with a new certificate, of the names that the chart asks cert-manager for, and returns that.
func (c *cluster) issue(keys sandbox.Keys) []byte {
	pair := keys.Member(c.t, all[*certificate](c.release)[0].Spec.DNSNames...)
	c.secrets = map[string]map[string][]byte{
		"members": {"tls.crt": pair.Cert, "tls.key": pair.Key, "ca.crt": keys.Authority.Cert},
		"signing": {"secret.key": keys.TokenSecret},
		"admin":   {"token": []byte(keys.Access(c.t, "root").Token + "\n")},
		"s3":      {"AWS_ACCESS_KEY_ID": []byte(s3test.AccessKey), "AWS_SECRET_ACCESS_KEY": []byte(s3test.SecretKey)},
	}
	block, _ := pem.Decode(pair.Cert)
	return block.Bytes
}

func (c *cluster) awaitCertificate(want []byte) {
	c.eachWorkload(func(w workload) {
		for _, p := range c.running(w.name) {
			sandbox.Await(c.t, p.name+" shows the new certificate", func() (shown bool) {
				address := netip.AddrPortFrom(p.address, uint16(p.spec.Containers[0].Ports[0].ContainerPort))
				// A port for members refuses us, but only after it has shown its own.
				if socket, err := tls.Dial("tcp", address.String(), &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
					shown = bytes.Equal(state.PeerCertificates[0].Raw, want)
					return nil
				}}); err == nil {
					_ = socket.Close()
				}
				return shown
			})
		}
	})
}

// runSecured has TLS, tokens and S3. It replaces the certificate and the tokens' key, and takes a bookie away.
func runSecured(t *testing.T, network *sandbox.Network) {
	bucket, endpoint := serveBucket(t, network)
	values := securedValues + fmt.Sprintf("offload: {url: %q, endpoint: %q, region: us-east-1, secretName: s3}\n", bucket.URL(), endpoint) +
		"broker: {settings: {ledger-max-entries: 50, offload-size: 0, offload-lag: 0}}\n"
	c := newCluster(t, network, render(t, "secured", values+fmt.Sprintf(settling, 4), nil))
	pulsarURL, adminURL := c.addresses()
	keys := sandbox.NewKeys(t)
	c.issue(keys)
	c.install()
	root := keys.Access(t, "root")
	root.AwaitHealthy(t, adminURL, 2, 4)
	c.tryNotes(root.Token)
	_, err := sandbox.Access{TLS: root.TLS}.Call(http.MethodGet, adminURL+"/admin/v2/tenants", "")
	testkit.WantError(t, err, "401")

	withdrawn := root
	keys.TokenSecret = sandbox.NewKeys(t).TokenSecret
	root = keys.Access(t, "root")
	renewed := c.issue(keys)
	c.refreshSecrets()
	c.awaitCertificate(renewed)
	for _, broker := range c.running("varve-broker") {
		tenants := fmt.Sprintf("https://%s.secured.pod.cluster.local:8080/admin/v2/tenants", strings.ReplaceAll(broker.address.String(), ".", "-"))
		sandbox.Await(t, broker.name+" takes the new token, and not the old", func() bool {
			_, newErr := root.Call(http.MethodGet, tenants, "")
			_, oldErr := withdrawn.Call(http.MethodGet, tenants, "")
			return newErr == nil && oldErr != nil
		})
	}

	client := root.Connect(t, pulsarURL)
	defer client.Close()
	client.Consumer(orders).Close()
	count := publishDuring(t, client, func() {
		sandbox.Await(t, "a ledger is in the bucket", func() bool {
			return slices.ContainsFunc(bucket.Keys(), func(key string) bool { return strings.Contains(key, "/orders/") })
		})
		job := all[*batchv1.Job](render(t, "secured", values+fmt.Sprintf(settling, 3), c.release))[0]
		c.startPod(job.Name, "", job.Spec.Template).Wait()
		leaver := c.running("varve-bookie")[3]
		c.delete("varve-bookie", leaver)
		testkit.Must(t, os.RemoveAll(filepath.Join(c.dir, "data-"+leaver.name)))
	})
	// A bookie that had only been stopped would be a problem.
	root.AwaitHealthy(t, adminURL, 2, 3)
	wantNumbers(t, client, count)
}
