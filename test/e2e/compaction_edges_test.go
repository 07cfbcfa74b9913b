package e2e

import (
	"bytes"
	"context"
	"fmt"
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

func tableOf(messages ...pulsar.Message) map[string]string {
	table := map[string]string{}
	for _, m := range messages {
		if table[m.Key()] = string(m.Payload()); len(m.Payload()) == 0 {
			delete(table, m.Key())
		}
	}
	return table
}

// trimAll leaves a topic that no subscription needs with only its view.
func (s *server) trimAll(topic string) {
	s.t.Helper()
	s.cli("", "policy", "set", topic, "retention", "none")
	testkit.Eventually(s.t, "the log is empty", func() bool {
		return strings.Contains(s.cli("", "topic", "stats", topic, "-o", "json"), `"storageSize": 0,`)
	})
}

func TestReaderThatResumesAtTheFirstEntrySeesRemovals(t *testing.T) {
	s := startServer(t)
	put(t, s.client().Producer(inBatchesOf(2, "t")), "doomed=1", "kept=1")
	seen := s.readCompacted("t")
	s.putEach("t", "doomed=")
	s.succeed("topic", "compact", "t")
	resumed := compactedReader(t, s.client(), "t", seen[1].ID())
	wantSame(t, tableOf(append(seen, untilQuiet(t, resumed.Next)...)...), map[string]string{"kept": "1"})
}

func TestConsumerThatReturnsBeforeItsFirstAckSeesRemovals(t *testing.T) {
	s := startServer(t)
	for topic, readCompacted := range map[string]bool{"compacted": true, "plain": false} {
		s.putEach(topic, "doomed=1", "kept=1")
		first := compacting(topic)
		first.ReadCompacted = readCompacted
		consumer := s.client().Consumer(first)
		seen := pulsartest.Take(t, consumer, 2)
		consumer.Close()
		s.putEach(topic, "doomed=", "kept=2")
		s.succeed("topic", "compact", topic)
		wantSame(t, tableOf(append(seen, untilQuiet(t, s.client().Consumer(compacting(topic)).Receive)...)...), map[string]string{"kept": "2"})
	}
}

func TestTimeToLiveSparesACompactedSubscriptionThatIsAway(t *testing.T) {
	s := startServer(t)
	s.putEach("t", "doomed=1", "changed=1")
	consumer := s.client().Consumer(compacting("t"))
	seen := pulsartest.Take(t, consumer, 2)
	ackAll(t, consumer, seen)
	consumer.Close()
	s.putEach("t", "doomed=", "changed=2")
	s.succeed("topic", "compact", "t")
	s.cli("", "policy", "set", "t", "ttl", "1s")
	s.cli("", "subscription", "create", "t", "plain", "--from", "earliest")
	testkit.Eventually(t, "it has all expired", func() bool { return s.backlogAt("t/stats", "plain").MsgBacklog == 0 })
	wantSame(t, tableOf(append(seen, untilQuiet(t, s.client().Consumer(compacting("t")).Receive)...)...), map[string]string{"changed": "2"})
}

func TestSubscriptionMadeAtTheEarliestReadsAllOfTheView(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "1")
	s.putEach("t", "a=1", "b=1")
	s.succeed("topic", "compact", "t")
	s.trimAll("t")
	s.cli("", "subscription", "create", "t", "s", "--from", "earliest")
	wantPairs(t, untilQuiet(t, s.client().Consumer(compacting("t")).Receive), "a=1", "b=1")
}

func TestAckCountsForAValueThatHasLeftTheView(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "1")
	s.putEach("t", "a=1", "b=1")
	s.succeed("topic", "compact", "t")
	s.trimAll("t")
	consumer := s.client().Consumer(compacting("t"))
	s.putEach("t", "a=2")
	got := pulsartest.Take(t, consumer, 3)
	s.succeed("topic", "compact", "t")
	ackAll(t, consumer, got)
	wantSame(t, s.backlogAt("t/stats", "s").MsgBacklog, 0)
}

func TestReaderThatHasNextGetsItThoughARoundIntervenes(t *testing.T) {
	s := startServer(t)
	var pairs []string
	for i := range 50 {
		pairs = append(pairs, fmt.Sprint(i, "=x"))
	}
	s.putEach("t", append(pairs, "=keyless")...)
	reader := compactedReader(t, s.client(), "t", pulsar.EarliestMessageID())
	wantSame(t, reader.HasNext(), true)
	s.succeed("topic", "compact", "t")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	for reader.HasNext() {
		surely(reader.Next(ctx))(t)
	}
}

func TestCompactedReaderSeesWhatFollowsALostEnd(t *testing.T) {
	s := startServer(t)
	dir := filepath.Join(s.dir, "bookie")
	producer := s.client().Producer(unbatched("t"))
	for _, pair := range []string{"a=1", "b=1", "c=last of the log"} {
		put(t, producer, pair)
	}
	producer.Close()
	s.succeed("topic", "compact", "t")
	s.kill()
	// The first copy is the log's.
	for _, path := range segmentsIn(t, dir) {
		data := surely(os.ReadFile(path))(t)
		if at := bytes.Index(data, []byte("last of the log")); at >= 0 {
			clear(data[at-150 : at])
			testkit.Must(t, os.WriteFile(path, data, 0o600))
		}
	}
	testkit.Must(t, os.RemoveAll(filepath.Join(dir, "index")))
	s.start()
	s.awaitRepair("it is reported", func(r repairReport) bool { return len(r.Losses) > 0 })
	wantParts(t, s.cli("", "repair", "accept-loss", "--all"), "any at its end")
	s.putEach("t", "new=1")
	s.succeed("topic", "compact", "t")
	wantSame(t, tableOf(s.readCompacted("t")...)["new"], "1")
}

func TestViewThatIsDroppedDuringARoundStaysDropped(t *testing.T) {
	s := startServer(t)
	s.putEach("t", "a=1", "b=1")
	const path = "/admin/v2/persistent/public/default/t/compaction"
	for range 10 {
		s.request("PUT", path, "")
		s.request("DELETE", path, "")
		time.Sleep(100 * time.Millisecond)
		_, status := s.request("GET", path, "")
		wantParts(t, status, "NOT_RUN")
	}
}

func TestRetentionFreesAFullDiskOfACompactedTopic(t *testing.T) {
	for _, compacted := range []bool{false, true} {
		t.Run(fmt.Sprint("compacted ", compacted), func(t *testing.T) {
			s := startServer(t, "--ledger-max-entries", "1")
			s.putEach("t", "a=1")
			if compacted {
				s.succeed("topic", "compact", "t")
			}
			s.putEach("t", "a=2", "a=3", "a=4")
			s.stop()
			// Messages are refused, and state is not.
			var disk syscall.Statfs_t
			testkit.Must(t, syscall.Statfs(s.dir, &disk))
			plain := s.args
			s.args = func() []string {
				return append(plain(), "--min-free", fmt.Sprint(disk.Bavail*uint64(disk.Bsize)*8/5>>20, "MiB"))
			}
			s.start()
			s.trimAll("t")
		})
	}
}

func TestPeekAndBacklogOfASubscriptionThatIsInTheView(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "1")
	s.putEach("t", "a=1", "a=2", "a=3")
	s.succeed("topic", "compact", "t")
	s.trimAll("t")
	consumer := s.client().Consumer(compacting("t"))
	pulsartest.Take(t, consumer, 1)
	consumer.Close()
	s.cli("", "topic", "stats", "t")
	s.request("GET", "/admin/v2/persistent/public/default/t/internalStats", "")
	wantSame(t, s.backlogAt("t/stats", "s").MsgBacklog, 1)
	s.tryCLI("", "subscription", "peek", "t", "s").wantRefusal(t, "is in the compacted view")
}
