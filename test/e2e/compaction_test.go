package e2e

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func (s *server) table(topic string) map[string]any {
	s.t.Helper()
	view := surely(s.client().CreateTableView(pulsar.TableViewOptions{
		Logger: pulsarlog.DefaultNopLogger(), Topic: topic, Schema: pulsar.NewStringSchema(nil), SchemaValueType: reflect.TypeFor[*string](),
	}))(

		s.t)

	defer view.Close()
	entries := view.Entries()
	for key, value := range entries {
		entries[key] = *value.(*string)
	}
	return entries
}

func TestCompactionKeepsTheLastValueUnderItsID(t *testing.T) {
	s := startServer(t)
	long := strings.Repeat("long ", 500)
	for i, codec := range []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD} {
		for _, options := range []pulsar.ProducerOptions{inBatchesOf(4, fmt.Sprint("batched", i)), unbatched(fmt.Sprint("single", i))} {
			options.CompressionType = codec
			topic, producer := options.Topic, s.client().Producer(options)
			put(t, producer, "a=1"+long, "b=1"+long, "=keyless", "gone=1", "a=2", "c=1", "d=1", "c=2", "d=2", "e=1", "e=", "gone=")
			want := map[string]any{"a": "2", "b": "1" + long, "c": "2", "d": "2"}
			live := s.table(topic)
			delete(live, "")
			wantSame(t, live, want)
			all := s.client().ReadAll(topic)

			wantParts(t, s.succeed("topic", "compact", topic), "to 4 values")
			wantSame(t, idsOf(s.readCompacted(topic)), idsOf([]pulsar.Message{all[1], all[4], all[7], all[8]}))
			wantSame(t, s.table(topic), want)
			wantSame(t, len(s.client().ReadAll(topic)), len(all))

			put(t, producer, "b=", "f=1")
			wantPairs(t, s.readCompacted(topic), "b=1"+long, "a=2", "c=2", "d=2", "b=", "f=1")
			s.succeed("topic", "compact", topic)
			wantText(t, s.cli("", "consume", topic, "--compacted", "--from", "earliest", "-e"), "2\n2\n2\n1\n")
			put(t, producer, "a=", "c=", "d=", "f=")
			s.succeed("topic", "compact", topic)
			wantPairs(t, s.readCompacted(topic))
		}
	}
}

func TestCompactedValuesOutliveTheirLedgers(t *testing.T) {
	s, _ := startOffloading(t, "--ledger-max-entries", "5", "--topic-idle-after", "200ms")
	producer := s.client().Producer(unbatched("t"))
	for round := range 5 {
		put(t, producer, fmt.Sprint("only", round, "=x"), fmt.Sprint("a=", round), fmt.Sprint("b=", round))
		time.Sleep(2 * time.Millisecond) // The broker's times are in milliseconds.
	}
	s.offloadAll("t")
	s.succeed("topic", "compact", "t")
	put(t, producer, "late=1", "b=")
	producer.Close()
	all := s.client().ReadAll("t")

	// Retention waits for what has yet to be compacted, and has that done.
	s.cli("", "policy", "set", "t", "retention", "none")
	testkit.Eventually(t, "the log is empty", func() bool {
		return strings.Contains(s.cli("", "topic", "stats", "t", "-o", "json"), `"storageSize": 0,`)
	})
	s.killAndRestart()
	want := []string{"only0=x", "only1=x", "only2=x", "only3=x", "only4=x", "a=4", "late=1"}
	kept := s.readCompacted("t")
	wantPairs(t, kept, want...)
	wantSame(t, idsOf(kept[5:6]), idsOf(all[13:14]))
	wantPairs(t, s.client().ReadAll("t"))

	// One that resumes may have seen the value of a key that is now removed.
	resumed := compactedReader(t, s.client(), "t", kept[3].ID())
	wantPairs(t, pulsartest.ReadRest(t, resumed), "only4=x", "a=4", "late=1", "b=")
	resumed.Close()
	resumed = compactedReader(t, s.client(), "t", pulsar.EarliestMessageID())
	testkit.Must(t, resumed.SeekByTime(kept[2].PublishTime()))
	wantPairs(t, []pulsar.Message{surely(resumed.Next(testkit.Context(t)))(t)}, "only2=x")
	resumed.Close()

	options := pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", ReadCompacted: true, AckWithResponse: true}
	consumer := s.client().Consumer(options)
	ackAll(t, consumer, pulsartest.Take(t, consumer, 3))
	consumer.Close()
	s.killAndRestart()
	consumer = s.client().Consumer(options)
	wantPairs(t, pulsartest.Take(t, consumer, 4), want[3:]...)
	consumer.Close()

	options.Type, options.SubscriptionName = pulsar.Shared, "shared"
	_, err := s.client().Subscribe(options)
	testkit.WantError(t, err, "Exclusive or Failover")
	wantParts(t, s.cli("", "topic", "compact", "t", "--drop", "--dry-run"), fmt.Sprint("Deletes ", len(s.readCompacted("t")), " value"))
	s.cli("", "topic", "compact", "t", "--drop")
	wantPairs(t, s.readCompacted("t"))
}

func TestSlowReaderOfACompactedTopicSeesRemovals(t *testing.T) {
	s := startServer(t)
	producer := s.client().Producer(unbatched("t"))
	pairs := []string{"doomed=1"}
	for i := range 50 {
		pairs = append(pairs, fmt.Sprint(i, "=x"))
	}
	put(t, producer, pairs...)
	s.succeed("topic", "compact", "t")
	reader := compactedReader(t, s.client(), "t", pulsar.EarliestMessageID())
	wantPairs(t, []pulsar.Message{surely(reader.Next(testkit.Context(t)))(t)}, "doomed=1")
	put(t, producer, "doomed=")
	s.succeed("topic", "compact", "t")
	wantPairs(t, pulsartest.ReadRest(t, reader), append(pairs[1:], "doomed=")...)
}

func TestCompactionIsReadCommittedAndKeepsChunksTogether(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	producer := client.Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 100})
	old, current := strings.Repeat("old ", 100), strings.Repeat("new ", 100)
	put(t, producer, "a=1", "b=1", "big="+old, "big="+current)
	aborted, open := client.begin(), client.begin()
	send(t, producer, &pulsar.ProducerMessage{Key: "a", Payload: []byte("aborted"), Transaction: aborted.Transaction})
	send(t, producer, &pulsar.ProducerMessage{Key: "b", Payload: []byte("2"), Transaction: open.Transaction})
	aborted.abort()
	s.succeed("topic", "compact", "t")
	wantPairs(t, s.readCompacted("t"), "a=1", "b=1", "big="+current)
	open.commit()
	s.succeed("topic", "compact", "t")
	wantPairs(t, s.readCompacted("t"), "a=1", "big="+current, "b=2")
}

func TestCompactionByThresholdSurvivesKills(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "20", "--sweep-every", "100ms")
	s.cli("", "topic", "create", "t", "--partitions", "2")
	s.cli("", "policy", "set", "t", "compaction-threshold", "1KiB")
	s.cli("", "policy", "set", "t", "retention", "none")
	want := map[string]any{}
	for round := range scaled(5, 40) {
		client := pulsartest.Dial(t, pulsar.ClientOptions{URL: s.url()})
		var pairs []string
		for i := range 2000 {
			key, value := fmt.Sprint((i*7+round*331)%3000), fmt.Sprint(round, strings.Repeat(" ", 100))
			if want[key] = value; i%11 == round%11 {
				value = ""
			}
			pairs = append(pairs, key+"="+value)
			maps.DeleteFunc(want, func(other string, _ any) bool { return other == key && value == "" })
		}
		put(t, client.Producer(inBatchesOf(25, "t")), pairs...)
		client.Close()
		if round%2 == 0 {
			s.cli("", "topic", "compact", "t", "--no-wait")
		}
		time.Sleep(time.Duration(round%5) * 3 * time.Millisecond) // Each kill falls at another step.
		s.killAndRestart()
	}
	testkit.Eventually(t, "all is compacted", func() bool {
		_, status := s.request("GET", "/admin/v2/persistent/public/default/t/compaction", "")
		return strings.Contains(status, `"SUCCESS"`) && strings.Contains(status, `"uncompactedBytes":0`)
	})
	wantSame(t, s.table("t"), want)
	s.cli("", "topic", "delete", "t", "--force")
	s.awaitRepair("no ledger is left", func(r repairReport) bool { return r.Ledgers == 0 })
}
