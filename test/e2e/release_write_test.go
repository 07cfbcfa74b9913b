package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

var dataSetPath = flag.String("write-data-set", "", "a new file, such as testdata/format-2.tar.gz, for TestWriteDataSet")

// TestWriteDataSet is run once for each format version, by the release that brings it.
func TestWriteDataSet(t *testing.T) {
	if *dataSetPath == "" {
		t.Skip("it needs -write-data-set")
	}
	place := s3test.At(t, strings.TrimSuffix(filepath.Base(*dataSetPath), ".tar.gz"))
	s := startServer(t, append(storeFlags(place), "--ledger-max-entries", "20", "--offload-lag", "0", "--sweep-every", "100ms")...)
	w := &writing{s, s.transactor(), dataSet{Topics: map[string][]sentMessage{}, Transactions: map[string]string{}}}
	s.succeed("policy", "set", "public/default", "retention", "forever")
	w.writeSettings()
	w.writeLosses()
	w.writeMessages()
	w.writeSubscriptions()
	w.writeDerivedState()
	w.writeWhatIsOwed()
	w.writeTransactions()

	files := map[string][]byte{"sent.json": surely(json.MarshalIndent(w.dataSet, "", " "))(t), "backup": []byte(s.cli("", "backup", "-"))}
	s.kill()
	for _, key := range place.Keys() {
		files["objects/"+key] = place.Get(key)
	}
	testkit.Must(t, filepath.WalkDir(s.dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "ballast" {
			files["data"+strings.TrimPrefix(path, s.dir)], err = os.ReadFile(path)
		}
		return err
	}))
	pack(t, *dataSetPath, files)
}

func pack(t *testing.T, path string, files map[string][]byte) {
	file := surely(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))(t)
	compressed := surely(gzip.NewWriterLevel(file, gzip.BestCompression))(t)
	archive := tar.NewWriter(compressed)
	for name, whole := range files {
		header, content := &tar.Header{Name: name, Mode: 0o600}, whole
		if len(whole) > 1<<20 {
			content, header.PAXRecords = bytes.TrimRight(whole, "\x00"), map[string]string{sizeRecord: fmt.Sprint(len(whole))}
		}
		header.Size = int64(len(content))
		testkit.Must(t, archive.WriteHeader(header))
		surely(archive.Write(content))(t)
	}
	testkit.Must(t, errors.Join(archive.Close(), compressed.Close(), file.Close()))
}

type writing struct {
	*server
	stock transactor
	dataSet
}

// publish sends them together, and notes what was sent.
func (w *writing) publish(options pulsar.ProducerOptions, messages ...*pulsar.ProducerMessage) {
	options.BatchingMaxPublishDelay = time.Hour
	producer, ids := w.stock.Producer(options), make(chan pulsar.MessageID, len(messages))
	defer producer.Close()
	for _, m := range messages {
		producer.SendAsync(w.t.Context(), m, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, _ error) { ids <- id })
	}
	testkit.Must(w.t, producer.FlushWithCtx(testkit.Context(w.t)))
	for _, m := range messages {
		id := idText(testkit.Receive(w.t, "a receipt", ids))
		w.Topics[options.Topic] = append(w.Topics[options.Topic], sentMessage{id, m.Key, m.Payload, m.Properties, max(m.EventTime.UnixMilli(), 0)})
	}
}

func samples(count int) (messages []*pulsar.ProducerMessage) {
	for n := range count {
		messages = append(messages, &pulsar.ProducerMessage{
			Key: fmt.Sprint("key ", n%4), Payload: fmt.Appendf(nil, "message %d \x00\xff é %s", n, strings.Repeat("ab", n)),
			Properties: map[string]string{"n": fmt.Sprint(n)}, EventTime: time.UnixMilli(1e12 + int64(n)),
		})
	}
	return messages
}

func keyed(keys ...string) (messages []*pulsar.ProducerMessage) {
	for _, text := range keys {
		key, value, isPair := strings.Cut(text, "=")
		if !isPair {
			value = "the payload of " + key
		}
		messages = append(messages, &pulsar.ProducerMessage{Key: key, Payload: []byte(value)})
	}
	return messages
}

func (w *writing) writeSettings() {
	w.succeed("tenant", "create", "acme")
	w.succeed("namespace", "create", "acme/billing")
	w.succeed("namespace", "grant", "acme/billing", "auditor", "--actions", "consume")
	w.succeed("policy", "set", "acme/billing", "retention", "forever")
	w.succeed("policy", "set", "acme/billing", "max-producers", "3617")
	w.succeed("topic", "create", "parts", "--partitions", "2")
	for topic, policy := range map[string][]string{"cold-zstd": {"offload-zstd", "on"}, "deduplicated": {"dedup", "on"}, "trimmed": {"retention", "none"}} {
		w.succeed("topic", "create", topic)
		w.succeed(append([]string{"policy", "set", topic}, policy...)...)
	}
}

func (w *writing) writeLosses() {
	topics := []string{"rotten", "rotten-cold"}
	for _, topic := range topics {
		w.publish(unbatched(topic), keyed("before", "lost=rots in "+topic+".", "after")...)
		w.succeed("topic", "unload", topic)
		rot(w.t, filepath.Join(w.dir, "bookie"), "rots in "+topic+".")
		w.stock.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest})
	}
	w.awaitRepair("both are reported", func(r repairReport) bool { return len(r.Losses) == len(topics) })
	w.succeed("repair", "accept-loss", "--all")
	w.offloadAll("rotten-cold")
}

func (w *writing) writeMessages() {
	for _, topic := range []string{"plain", "cold", "cold-zstd", "parts-partition-1"} {
		w.publish(unbatched(topic), samples(25)...)
		for _, codec := range []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD} {
			w.publish(pulsar.ProducerOptions{Topic: topic, CompressionType: codec}, samples(5)...)
		}
	}
	w.publish(pulsar.ProducerOptions{Topic: "plain", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 200}, samples(300)[299])
	w.offloadAll("cold")
	w.offloadAll("cold-zstd")

	sdk := surely(client.New(w.grpc))(w.t)
	defer func() { testkit.Must(w.t, sdk.Close()) }()
	producer := surely(sdk.Producer(testkit.Context(w.t), "from-sdk", client.Compress(client.Zstd)))(w.t)
	for _, m := range samples(3) {
		id := surely(producer.Publish(testkit.Context(w.t), client.Message{Key: m.Key, Payload: m.Payload, Properties: m.Properties}))(w.t).Proto()
		w.Topics["from-sdk"] = append(w.Topics["from-sdk"], sentMessage{fmt.Sprintf("%d:%d:0", id.GetLedger(), id.GetEntry()), m.Key, m.Payload, m.Properties, 0})
	}
}

func (w *writing) writeSubscriptions() {
	for _, topic := range []string{"holes", "holes-at-rest"} {
		consumer := w.stock.Consumer(sharing(topic))
		w.publish(unbatched(topic), samples(30)...)
		w.publish(pulsar.ProducerOptions{Topic: topic}, samples(10)...)
		for n, m := range pulsartest.Take(w.t, consumer, 40) {
			if n%3 != 0 {
				testkit.Must(w.t, consumer.Ack(m))
			}
		}
		consumer.Close()
	}
	w.succeed("topic", "unload", "holes-at-rest")

	consumer := w.stock.Consumer(sharing("trimmed"))
	w.publish(unbatched("trimmed"), samples(50)...)
	for _, m := range pulsartest.Take(w.t, consumer, 45) {
		testkit.Must(w.t, consumer.Ack(m))
	}
	consumer.Close()
	w.awaitMetric("varve_trimmed_ledgers_total", 2)

	settings := queue.Settings{Bindings: []queue.Binding{queue.Pattern("eu.*")}, DeadLetter: "undeliverable"}
	w.stock.Consumer(pulsar.ConsumerOptions{Topic: "routed", SubscriptionName: "europe", Type: pulsar.Shared, SubscriptionProperties: settings.Properties()}).Close()
	w.publish(unbatched("routed"), keyed("eu.fr", "us.ny", "eu.de")...)
	w.awaitBacklog("routed", "europe", 2)
}

func (w *writing) writeDerivedState() {
	w.publish(pulsar.ProducerOptions{Topic: "deduplicated", Name: "meter", DisableBatching: true}, samples(10)...)
	// With entries to read again, a load would find that the marks have outlived their six hours.
	w.succeed("topic", "unload", "deduplicated")

	w.succeed("subscription", "create", "delayed", "s")
	delayed := keyed("soon", "in 2200", "at once")
	delayed[0].DeliverAfter, delayed[1].DeliverAt = 2*time.Second, time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	w.publish(unbatched("delayed"), delayed...)

	w.publish(pulsar.ProducerOptions{Topic: "prices"}, keyed("tea=1", "oil=3", "tea=2")...)
	w.publish(unbatched("prices"), keyed("rice=4", "oil=", "rice=5")...)
	w.succeed("topic", "compact", "prices")
	w.publish(unbatched("prices"), keyed("salt=7", "tea=8")...)

	w.sendValue("typed", avroRecord(fieldA), values{"a": 1})
	w.sendValue("typed", avroRecord(fieldA, optionalB), values{"a": 2, "b": "two"})
}

func (w *writing) writeWhatIsOwed() {
	w.succeed("topic", "create", "narrow")
	w.succeed("policy", "set", "narrow", "max-message-size", "1000")
	w.succeed("subscription", "create", "forwarding", "s")
	w.publish(unbatched("forwarding"), keyed("first", "large="+strings.Repeat("x", 20_000), "last")...)
	w.succeed("subscription", "set", "forwarding", "s", "--forward", "narrow")
	w.awaitStats("forwarding", "give the subscription a dead-letter topic")

	const linked = "acme/billing/linked"
	west := startAnother(w.t, "--cluster", "west")
	w.succeed("geo", "link", "acme/billing", "--to-admin-url", west.http)
	west.publish(linked, "from the west")
	west.succeed("geo", "status", linked, "--wait", "1m")
	w.server.publish(linked, "sent")
	w.succeed("geo", "status", linked, "--wait", "1m")
	west.kill()
	// Whoever opens this must not dial a port that is somebody else's by then.
	status, _ := w.request("POST", "/admin/v2/clusters/west", `{"serviceUrl": "http://127.0.0.1:1", "brokerServiceUrl": "pulsar://127.0.0.1:1"}`)
	wantSame(w.t, status, 204)
	w.server.publish(linked, "unsent 1", "unsent 2")
}

func (w *writing) writeTransactions() {
	consumer := w.stock.Consumer(sharing("work"))
	w.publish(unbatched("work"), keyed("taken by committed", "taken by aborted", "taken by open", "not taken")...)
	work := pulsartest.Take(w.t, consumer, 4)
	for n, left := range []string{"committed", "aborted", "open"} {
		x, messages := w.stock.beginFor(time.Minute), keyed(left)
		messages[0].Transaction, w.Transactions[left] = x.Transaction, x.id()
		w.publish(unbatched("results"), messages...)
		if x.ack(consumer, work[n]); left == "committed" {
			x.commit()
		} else if left == "aborted" {
			x.abort()
		}
	}
	w.publish(unbatched("results"), keyed("behind the open one")...)
}
