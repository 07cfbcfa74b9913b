package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestKillUnderLoad(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "150")
	l := startLoad(t, s.client())
	for round := range scaled(4, 30) {
		l.awaitProgress()
		if s.kill(); round%3 == 2 {
			testkit.Must(t, os.RemoveAll(filepath.Join(s.dir, "bookie", "index")))
		}
		s.start()
	}
	l.awaitProgress()
	l.finish(s.client())
}

func TestCleanStopUnderLoad(t *testing.T) {
	s := startServer(t)
	l := startLoad(t, s.client())
	for range 2 {
		l.awaitProgress()
		s.stop()
		s.start()
	}
	l.awaitProgress()
	if repeats := l.finish(s.client()); repeats != 0 {
		t.Errorf("%d messages were stored twice", repeats)
	}
	if recovered := s.metric("varve_ledger_recoveries_total"); recovered != 0 {
		t.Errorf("%v ledgers were left open", recovered)
	}
	if text := s.log.String(); strings.Contains(text, "WARN") || strings.Contains(text, "ERROR") {
		t.Error("the log is not quiet")
	}
}

func TestCleanStopSavesAcksThatHadNoReceipt(t *testing.T) {
	s := startServer(t)
	client := s.client()
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", AckGroupingOptions: &pulsar.AckGroupingOptions{MaxSize: 1}})
	pulsartest.Publish(t, client.Producer(unbatched("t")), "a", "b")
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 2)[0]))
	testkit.Eventually(t, "the ack has arrived", func() bool { return s.metric("varve_acks_total") == 1 })
	s.stop()
	s.start()
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "b")
}

// The freeze outlasts the server's keep-alive and the client's, so the client comes
// back on a new connection while its old one still holds its names. In the whole suite
// it also outlasts the timeouts on etcd.
func TestLongFreeze(t *testing.T) {
	s := startServer(t, "--keep-alive", "2s", "--ledger-max-entries", "20")
	l := startLoad(t, pulsartest.Connect(t, pulsar.ClientOptions{URL: s.url(), KeepAliveInterval: time.Second, OperationTimeout: 3 * time.Second}))
	l.awaitProgress()
	s.freeze()
	time.Sleep(time.Duration(scaled(5, 75)) * time.Second)
	s.signal(syscall.SIGCONT)
	l.awaitProgress()
	l.finish(s.client())
	if strings.Contains(s.log.String(), "it was silent") {
		t.Error("a client was blamed for the server's own freeze")
	}
}
