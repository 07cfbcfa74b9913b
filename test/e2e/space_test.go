package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func (s *server) logBytes() (total int64) {
	files, err := os.ReadDir(filepath.Join(s.dir, "bookie", "log"))
	testkit.Must(s.t, err)
	for _, file := range files {
		if info, err := file.Info(); err == nil { // It may have just gone.
			total += info.Size()
		}
	}
	return total
}

func TestSpaceComesBack(t *testing.T) {
	s := startServer(t, "--retention", "1s", "--ledger-max-bytes", "1MiB")
	client := s.client()
	// A subscription holds its topic's messages past their retention.
	client.Consumer(pulsar.ConsumerOptions{Topic: "kept", SubscriptionName: "s"})
	holder := client.Consumer(pulsar.ConsumerOptions{Topic: "dropped", SubscriptionName: "s"})
	kept, dropped := client.Producer(unbatched("kept")), client.Producer(unbatched("dropped"))
	payload, want := make([]byte, 256<<10), testkit.Numbered(0, 40)
	_, _ = rand.Read(payload)
	for _, text := range want {
		pulsartest.Publish(t, kept, text)
		pulsartest.Publish(t, dropped, string(payload))
	}
	dropped.Close()
	kept.Close()
	if size := s.logBytes(); size < 10<<20 {
		t.Fatalf("the log has only %d bytes", size)
	}

	testkit.Must(t, holder.Unsubscribe())
	released := time.Now()
	testkit.Eventually(t, "the log shrinks", func() bool { return s.logBytes() < 1<<20 })
	t.Logf("the log shrank to %d bytes in %v", s.logBytes(), time.Since(released))
	if s.metric("varve_bookie_deleted_ledgers_total") == 0 || s.metric("varve_bookie_compacted_bytes_total") == 0 {
		t.Error("the metrics do not show it")
	}

	s.kill()
	testkit.Must(t, os.RemoveAll(filepath.Join(s.dir, "bookie", "index")))
	s.start()
	pulsartest.WantPayloads(t, s.client().ReadAll("kept"), want...)
}
