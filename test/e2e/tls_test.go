package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/varve-io/varve/internal/testkit"
)

func checkHealth(t *testing.T, address string, transport credentials.TransportCredentials) error {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithTransportCredentials(transport))
	testkit.Must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(testkit.Context(t), &grpc_health_v1.HealthCheckRequest{})
	return err
}

func TestEveryPortSpeaksOnlyTLS(t *testing.T) {
	s := startSecured(t)
	wantParts(t, s.suggestion, "--url "+s.url(), "--tls-ca "+s.keys.memberCA, "--token-file")
	wantSame(t, s.tryCLIWith(s.adminToken, "", "ready"), outcome{})
	wantParts(t, s.tryCLIWith(s.adminToken, "", "topic", "create", "t").stdout, "Created")
	partitions, err := s.clientWith(s.adminToken).TopicPartitions("t")
	testkit.Must(t, err)
	wantSame(t, len(partitions), 1)
	testkit.Must(t, checkHealth(t, s.grpc, credentials.NewTLS(s.keys.trust(keyPair{}))))

	testkit.WantError(t, checkHealth(t, s.grpc, insecure.NewCredentials()), "Unavailable")
	tryVarve(t, "", "consume", "t", "--url", s.pulsar).wantRefusal(t, "only TLS", "pulsar+ssl://")
	tryVarve(t, "", "ready", "--admin-url", s.http).wantRefusal(t, "only TLS", "https://")
	tryVarve(t, "", "topic", "create", "u", "--admin-url", s.http).wantRefusal(t, "only TLS", "https://")
	s.log.Await(t, "does not use TLS")

	foreign := newKeys(t).memberCA
	for _, args := range [][]string{{"consume", "t", "--url", s.url()}, {"cluster", "status", "--admin-url", "https://" + s.http}} {
		tryVarve(t, "", append(args, "--tls-ca", foreign)...).wantRefusal(t, "unknown authority", "--tls-ca")
		args[3] = strings.Replace(args[3], "127.0.0.1", "0.0.0.0", 1) // The same server, by another name.
		tryVarve(t, "", append(args, "--tls-ca", s.keys.memberCA)...).wantRefusal(t, "cannot be trusted", "0.0.0.0")
	}
}

func TestATLSURLOnAPlainPortIsExplained(t *testing.T) {
	s := startServer(t)
	tryVarve(t, "", "produce", "t", "--url", "pulsar+ssl://"+s.pulsar).wantRefusal(t, "not speak TLS", "use pulsar://")
	tryVarve(t, "", "ready", "--admin-url", "https://"+s.http).wantRefusal(t, "not speak TLS", "use http://")
	tryVarve(t, "", "produce", "t", "--url", s.http).wantRefusal(t, "does not answer as a Pulsar port")
}

func TestAllowPlaintextTakesBoth(t *testing.T) {
	s := startSecured(t, "--allow-plaintext")
	wantParts(t, s.stdout.String(), "and pulsar://"+s.pulsar, "and http://"+s.http)
	wantSame(t, s.tryCLIWith(s.adminToken, "hello\n", "produce", "t", "--url", "pulsar://"+s.pulsar), outcome{})
	for _, scheme := range []string{"http://", "https://"} {
		wantParts(t, s.tryCLIWith(s.adminToken, "", "topic", "list", "--admin-url", scheme+s.http).stdout, "t")
	}
	_, err := s.clientWith(s.adminToken).TopicPartitions("t")
	testkit.Must(t, err)
	testkit.Must(t, checkHealth(t, s.grpc, insecure.NewCredentials()))
	testkit.Must(t, checkHealth(t, s.grpc, credentials.NewTLS(s.keys.trust(keyPair{}))))
}

func servedExpiry(t *testing.T, address string, config *tls.Config) int64 {
	conn, err := tls.Dial("tcp", address, config)
	testkit.Must(t, err)
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0].NotAfter.Unix()
}

func TestARunningServerTakesANewCertificate(t *testing.T) {
	s := startSecured(t)
	next, config := s.keys.issue("member", "127.0.0.1", "--expires", "2d"), s.keys.trust(keyPair{})
	before := servedExpiry(t, s.pulsar, config)
	testkit.Must(t, os.Rename(next.cert, s.keys.member.cert))
	s.log.Await(t, "are not a pair")
	wantSame(t, servedExpiry(t, s.pulsar, config), before)

	testkit.Must(t, os.Rename(next.key, s.keys.member.key))
	s.log.Await(t, "msg=reloaded")
	after := servedExpiry(t, s.pulsar, config)
	wantSame(t, after < before && servedExpiry(t, s.http, config) == after && servedExpiry(t, s.grpc, config) == after, true)
	status, metrics := s.requestWith(s.adminToken, "GET", "/metrics", "")
	wantSame(t, status, http.StatusOK)
	wantParts(t, metrics, fmt.Sprint(`varve_tls_expiry_timestamp_seconds{file="tls-cert"} `, float64(after)), `varve_reload_failures_total{kind="certificate"} 1`)
}

func TestMembersUseMutualTLS(t *testing.T) {
	k, foreign := newKeys(t), newKeys(t)
	c := startSecuredStorage(k, 2)
	broker := c.newBroker(append(k.tlsFlags(), "--quorum", "1/1/1", "--allow-plaintext")...)
	broker.restart()
	broker.cli("hello\n", "produce", "t")
	broker.cli("", "topic", "unload", "t")
	wantText(t, broker.cli("", "consume", "t", "--from", "earliest", "-e"), "hello\n")

	bookie, etcd := c.bookies[0], c.members[0]
	peerAddr := etcd.args()[slices.IndexFunc(etcd.args(), func(arg string) bool { return arg == "--peer-addr" || arg == "--name" })+1]
	for _, address := range []string{bookie.address, c.etcd[0], peerAddr} {
		for _, own := range []keyPair{{}, foreign.member, k.issue("client", "admin")} {
			conn, err := tls.Dial("tcp", address, k.trust(own))
			if err == nil {
				_, err = conn.Read(make([]byte, 1))
				_ = conn.Close()
			}
			testkit.WantError(t, err, "remote error: tls", "certificate")
		}
		testkit.WantError(t, checkHealth(t, address, insecure.NewCredentials()), "Unavailable")
	}
	for _, p := range []*process{bookie.process, etcd} {
		p.log.Await(t, "didn't provide a certificate")
		p.log.Await(t, "unknown authority")
	}

	// One does not trust etcd, and etcd does not trust the other.
	var both []byte
	for _, path := range []string{k.memberCA, foreign.memberCA} {
		content, err := os.ReadFile(path)
		testkit.Must(t, err)
		both = append(both, content...)
	}
	for cause, ca := range map[string]string{"unknown authority": foreign.memberCA, "remote error: tls": testkit.WriteFile(t, both)} {
		stranger := c.newBookie(append(foreign.member.flags(), "--tls-ca", ca)...)
		stranger.launch()
		stranger.log.Await(t, cause)
		stranger.kill()
	}
	if *stockEtcd != "" {
		return
	}

	wantSame(t, askReady(t, c.etcd[0], append(k.tlsFlags(), "--timeout", "1m")...), outcome{})
	before, next := servedExpiry(t, c.etcd[0], k.trust(k.member)), k.issue("member", "127.0.0.1", "--expires", "2d")
	testkit.Must(t, os.Rename(next.cert, k.member.cert))
	testkit.Must(t, os.Rename(next.key, k.member.key))
	wantSame(t, servedExpiry(t, c.etcd[0], k.trust(k.member)) < before, true)
	testkit.Replace(t, k.memberCA, both)
	etcd.log.Await(t, "restart this member")
}

func TestMembersVerifyTheHostThatTheyDial(t *testing.T) {
	k := newKeys(t)
	c := startSecuredStorage(k, 1)
	c.bookies[0].stop()
	c.newBookie(append(k.issue("member", "another.example").flags(), "--tls-ca", k.memberCA)...).restart()
	broker := c.newBroker(append(k.tlsFlags(), "--quorum", "1/1/1", "--allow-plaintext")...)
	broker.restart()
	producer := broker.cliCommand("produce", "t")
	producer.Stdin = strings.NewReader("hello\n")
	testkit.Must(t, producer.Start())
	defer func() { _, _ = producer.Process.Kill(), producer.Wait() }()
	broker.log.Await(t, "cannot validate certificate for 127.0.0.1")
}
