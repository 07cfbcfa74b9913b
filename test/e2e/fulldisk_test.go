//go:build smalldisk

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// smallDisk is a real filesystem, mounted in a namespace that ends with the test.
func smallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), "unshare", "-Urm", "sh", "-ec", `mount -t tmpfs -o "size=$1" tmpfs "$2"; echo; exec cat`, "sh", size, dir)
	holder.Cancel = func() error { return nil } // It ends when its input does, after the servers.
	input, _ := holder.StdinPipe()
	output, _ := holder.StdoutPipe()
	holder.Stderr = os.Stderr
	testkit.Must(t, holder.Start())
	t.Cleanup(func() { _, _ = input.Close(), holder.Wait() })
	_, err := bufio.NewReader(output).ReadString('\n')
	testkit.Must(t, err)
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
}

func startOnSmallDisk(t *testing.T) (s *server, disk string) {
	inParallel(t)
	disk = smallDisk(t, "200m")
	s = startAnother(t, "--data-dir", filepath.Join(disk, "data"), "--retention", "none")
	// etcd maps its sparse file in whole when it starts again. Unlike a disk, a tmpfs then gives the holes 16 MiB.
	s.killAndRestart()
	return s, disk
}

func (s *server) awaitHeld(topic string) {
	s.t.Helper()
	testkit.Eventually(s.t, "producers are told why they must wait", func() bool {
		return strings.Contains(s.tryCLI("", "produce", topic).stderr, "the disk is full")
	})
}

func TestFullDiskHoldsProducersUntilATopicIsDeleted(t *testing.T) {
	s, _ := startOnSmallDisk(t)
	for _, topic := range []string{"kept", "scratch"} {
		s.cli("", "topic", "create", topic)
		s.cli("", "subscription", "create", topic, "s")
	}
	// Messages of the two topics alternate in the log, so no segment is freed whole.
	client, padding := s.client(), strings.Repeat("x", 20<<10)
	kept := client.Producer(pulsar.ProducerOptions{Topic: "kept", SendTimeout: -1, DisableBatching: true})
	scratch := client.Producer(pulsar.ProducerOptions{Topic: "scratch", SendTimeout: -1, DisableBatching: true})
	var confirmed atomic.Int64
	filling, stopFilling := context.WithCancel(t.Context())
	defer stopFilling()
	go func() {
		for n := 0; filling.Err() == nil; n++ {
			if _, err := kept.Send(filling, &pulsar.ProducerMessage{Payload: fmt.Appendf(nil, "%d %s", n, padding)}); err == nil {
				confirmed.Add(1)
				_, _ = scratch.Send(filling, &pulsar.ProducerMessage{Payload: []byte(strings.Repeat(padding, 9))})
			}
		}
	}()
	s.awaitHeld("probe")
	if status := s.cli("", "cluster", "status"); !strings.Contains(status, "the disk is full") || confirmed.Load() < 300 {
		t.Fatalf("after %d messages: %s", confirmed.Load(), status)
	}

	s.killAndRestart()
	s.awaitHeld("probe")
	stopFilling()
	wantKept := func() {
		seen := map[string]bool{}
		count := int(confirmed.Load())
		for _, m := range s.client().ReadAll("kept") {
			seen[strings.TrimSuffix(string(m.Payload()), " "+padding)] = true
		}
		for _, n := range testkit.Numbered(0, count) {
			if !seen[n] {
				t.Fatalf("message %s of %d is lost", n, count)
			}
		}
	}
	wantKept()
	consumer := s.client().Consumer(pulsar.ConsumerOptions{Topic: "scratch", SubscriptionName: "s", AckWithResponse: true, ReceiverQueueSize: 1})
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 1)[0]))
	consumer.Close()

	s.cli("", "topic", "delete", "scratch", "--force")
	testkit.Eventually(t, "writes resume", func() bool { return s.tryCLI("after\n", "produce", "probe").exitCode == 0 })
	s.awaitStatus("Healthy")
	wantKept()
}

func TestFullDiskThatSomethingElseFilled(t *testing.T) {
	s, disk := startOnSmallDisk(t)
	for _, topic := range []string{"t", "doomed"} {
		s.cli("", "topic", "create", topic)
		s.cli("", "subscription", "create", topic, "s")
		s.cli(lines(0, 100), "produce", topic)
	}
	producer := s.client().Producer(pulsar.ProducerOptions{Topic: "t", SendTimeout: time.Minute})

	s.kill()
	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 200<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gives %v", err)
	}
	s.start()
	s.awaitHeld("t")
	held := make(chan error, 1)
	producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Payload: []byte("100")}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { held <- err })
	wantText(t, s.decoded("t"), lines(0, 100))
	s.cli("", "topic", "delete", "doomed")

	testkit.Must(t, os.Remove(filler))
	testkit.Must(t, testkit.Receive(t, "the message that was held", held))
	wantText(t, s.decoded("t"), lines(0, 101))
}
