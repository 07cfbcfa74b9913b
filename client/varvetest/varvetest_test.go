package varvetest_test

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/varvetest"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func useOnce(t *testing.T) (address string) {
	s, err := varvetest.New()
	testkit.Must(t, err)
	c, ctx := s.Client(), testkit.Context(t)
	consumer, err := c.Subscribe(ctx, "t", "s")
	testkit.Must(t, err)
	producer, err := c.Producer(ctx, "t")
	testkit.Must(t, err)
	_, err = producer.Publish(ctx, client.Message{Payload: []byte("x")})
	testkit.Must(t, err)
	_, err = consumer.Receive(ctx)
	testkit.Must(t, err)
	testkit.Must(t, s.Close())
	testkit.Must(t, s.Close())
	return s.Address
}

func TestNothingIsLeft(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	count := func(path string) int {
		entries, _ := os.ReadDir(path)
		return len(entries)
	}
	// The runtime opens its poller at the first socket.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	testkit.Must(t, listener.Close())
	goroutines, files := runtime.NumGoroutine(), count("/dev/fd")
	address := useOnce(t)
	defer func() {
		if stacks := make([]byte, 1<<20); t.Failed() {
			t.Logf("%s", stacks[:runtime.Stack(stacks, true)])
		}
	}()
	testkit.Eventually(t, "its goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
	if _, err := net.Dial("tcp", address); err == nil || count(dir) > 0 || count("/dev/fd") > files {
		t.Errorf("dialling gives %v; %d directories are left, and %d descriptors for %d", err, count(dir), count("/dev/fd"), files)
	}
}

func TestParallelServersAreSeparateAndServePulsarsClient(t *testing.T) {
	for i := range 3 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			s := varvetest.Start(t)
			stock := pulsartest.Connect(t, pulsar.ClientOptions{URL: s.PulsarURL})
			pulsartest.Publish(t, stock.Producer(pulsar.ProducerOptions{Topic: "t"}), t.Name())
			pulsartest.WantPayloads(t, stock.ReadAll("t"), t.Name())
		})
	}
}

func TestABadPolicyIsNamed(t *testing.T) {
	for _, bad := range [][2]string{{"retension", "1d"}, {"retention", "soon"}} {
		if _, err := varvetest.New(varvetest.WithPolicy(bad[0], bad[1])); err == nil || !strings.Contains(err.Error(), bad[0]) {
			t.Errorf("%v gives %v", bad, err)
		}
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		s, err := varvetest.New()
		b.StopTimer()
		testkit.Must(b, err)
		testkit.Must(b, s.Close())
		b.StartTimer()
	}
}
