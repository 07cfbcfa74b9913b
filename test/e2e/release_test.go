package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

// This file and its data set are a promise: every later release opens what the first one wrote. Neither may change.
// A later format gets a data set and a test of its own.
const (
	firstDataSet       = "testdata/format-1.tar.gz"
	firstDataSetSHA256 = "3edda37d21b9d5a6641483233bc1f5b4360567dcde2bfaa57b617ddcb8b6b0f3"
)

// sentMessage is as its producer made it, with the id of its receipt.
type sentMessage struct {
	ID, Key     string
	Payload     []byte            `json:",omitempty"`
	Properties  map[string]string `json:",omitempty"`
	EventMillis int64             `json:",omitempty"`
}

// dataSet is sent.json of the archive.
type dataSet struct {
	Topics map[string][]sentMessage
	// Transactions has their ids, by how they were left.
	Transactions map[string]string
}

func idText(id pulsar.MessageID) string {
	return fmt.Sprintf("%d:%d:%d", id.LedgerID(), id.EntryID(), max(id.BatchIdx(), 0))
}

func TestWhatTheFirstReleaseWroteOpensWhole(t *testing.T) {
	inParallel(t)
	archive := surely(os.ReadFile(firstDataSet))(t)
	wantSame(t, fmt.Sprintf("%x", sha256.Sum256(archive)), firstDataSetSHA256)
	for _, from := range []string{"the directory of a server that was killed", "a backup"} {
		t.Run(from, func(t *testing.T) {
			dir, place := unpack(t, archive), s3test.At(t, "format-1")
			objects := filepath.Join(dir, "objects")
			testkit.Must(t, filepath.WalkDir(objects, func(path string, entry os.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					place.Put(strings.TrimPrefix(path, objects+"/"), surely(os.ReadFile(path))(t))
				}
				return err
			}))
			var set dataSet
			testkit.Must(t, json.Unmarshal(surely(os.ReadFile(filepath.Join(dir, "sent.json")))(t), &set))

			s := newServer(t, storeFlags(place)...)
			if s.dir = filepath.Join(dir, "data"); from == "a backup" {
				s.dir = t.TempDir()
				s.succeed(append([]string{"restore", filepath.Join(dir, "backup"), "--data-dir", s.dir}, storeFlags(place)...)...)
			}
			s.start()
			o := opened{s, s.client(), set}
			o.wantTransactionsAsLeft()
			o.wantEveryMessage()
			o.wantSubscriptionsWhereTheyWere()
			o.wantDerivedState()
			o.wantWhatWasOwed()
			o.wantSettings()
		})
	}
}

// unpack leaves holes for zeros, of which etcd and Badger set aside a great many.
func unpack(t *testing.T, archive []byte) string {
	dir, files := t.TempDir(), tar.NewReader(surely(gzip.NewReader(bytes.NewReader(archive)))(t))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		testkit.Must(t, err)
		path, size := filepath.Join(dir, header.Name), header.Size
		if whole := header.PAXRecords[sizeRecord]; whole != "" {
			surely(fmt.Sscan(whole, &size))(t)
		}
		testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Must(t, os.WriteFile(path, surely(io.ReadAll(files))(t), 0o600))
		testkit.Must(t, os.Truncate(path, size))
	}
}

// sizeRecord is the size of a file whose last zeros are left out of the archive.
const sizeRecord = "VARVE.size"

type opened struct {
	*server
	stock pulsartest.Client
	dataSet
}

func (o opened) want(topic string, got []pulsar.Message, keep func(n int, m sentMessage) bool) {
	o.t.Helper()
	var found, wanted []sentMessage
	for _, m := range got {
		found = append(found, sentMessage{idText(m.ID()), m.Key(), m.Payload(), nil, max(m.EventTime().UnixMilli(), 0)})
		if len(m.Properties()) > 0 {
			found[len(found)-1].Properties = m.Properties()
		}
	}
	for n, m := range o.Topics[topic] {
		if keep(n, m) {
			wanted = append(wanted, m)
		}
	}
	if len(wanted) == 0 {
		o.t.Fatalf("the data set has nothing of %s", topic)
	}
	wantSame(o.t, string(surely(json.Marshal(found))(o.t)), string(surely(json.Marshal(wanted))(o.t)))
}

// The open one has timed out long since. Were it forgotten, its message would be delivered.
func (o opened) wantTransactionsAsLeft() {
	o.succeed("transaction", "abort", o.Transactions["open"])
	for left, ending := range map[string]string{"committed": "committed", "aborted": "aborted", "open": "aborted"} {
		wantParts(o.t, o.cli("", "transaction", "show", o.Transactions[left]), ending)
	}
}

func (o opened) wantEveryMessage() {
	for topic := range o.Topics {
		o.want(topic, o.stock.ReadAll(topic), func(n int, m sentMessage) bool {
			return m.Key != "aborted" && m.Key != "open" && m.Key != "lost" && (topic != "trimmed" || n >= 40)
		})
	}
	for _, topic := range []string{"cold", "cold-zstd", "rotten-cold"} {
		wantParts(o.t, o.cli("", "topic", "stats", topic), "offloaded, 0 B on bookies")
	}
}

// takeBacklog finds its end by a new message.
func (o opened) takeBacklog(topic, subscription string) (messages []pulsar.Message) {
	consumer := o.stock.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: subscription, Type: pulsar.Shared, EnableBatchIndexAcknowledgment: true})
	defer consumer.Close()
	last := send(o.t, o.stock.Producer(unbatched(topic)), &pulsar.ProducerMessage{Key: "eu.last", Payload: []byte(subscription)})
	for {
		m := pulsartest.Take(o.t, consumer, 1)[0]
		if idText(m.ID()) == idText(last) {
			return messages
		} else if m.Key() != "eu.last" {
			messages = append(messages, m)
		}
	}
}

func (o opened) wantSubscriptionsWhereTheyWere() {
	// The first has its state in a ledger, and the second in etcd.
	for _, topic := range []string{"holes", "holes-at-rest"} {
		o.want(topic, o.takeBacklog(topic, "s"), func(n int, _ sentMessage) bool { return n%3 == 0 })
	}
	o.want("trimmed", o.takeBacklog("trimmed", "s"), func(n int, _ sentMessage) bool { return n >= 45 })
	o.want("work", o.takeBacklog("work", "s"), func(_ int, m sentMessage) bool { return m.Key != "taken by committed" })
	o.want("routed", o.takeBacklog("routed", "europe"), func(_ int, m sentMessage) bool { return strings.HasPrefix(m.Key, "eu.") })
}

func (o opened) wantDerivedState() {
	producer := o.stock.Producer(pulsar.ProducerOptions{Topic: "deduplicated", Name: "meter", DisableBatching: true})
	send(o.t, producer, &pulsar.ProducerMessage{Payload: []byte("a repeat"), SequenceID: new(int64(9))})
	send(o.t, producer, &pulsar.ProducerMessage{Payload: []byte("the next"), SequenceID: new(int64(10))})
	pulsartest.WantPayloads(o.t, o.stock.ReadAll("deduplicated")[10:], "the next")

	due := o.takeBacklog("delayed", "s")
	slices.SortFunc(due, func(a, b pulsar.Message) int { return strings.Compare(idText(a.ID()), idText(b.ID())) })
	o.want("delayed", due, func(_ int, m sentMessage) bool { return m.Key != "in 2200" })

	wantPairs(o.t, o.readCompacted("prices"), "tea=2", "rice=5", "salt=7", "tea=8")

	wantText(o.t, o.decoded("typed"), `{"a":1}`+"\n"+`{"a":2,"b":"two"}`+"\n")
	wantSame(o.t, o.versionsOfMessages("typed"), []int64{0, 1})
}

func (o opened) wantWhatWasOwed() {
	target := o.stock.Consumer(pulsar.ConsumerOptions{Topic: "narrow", SubscriptionName: "s", SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest})
	o.succeed("policy", "unset", "narrow", "max-message-size")
	for n, m := range pulsartest.Take(o.t, target, 3) {
		wantSame(o.t, m.Payload(), o.Topics["forwarding"][n].Payload)
	}

	linked := o.stock.ReadAll("acme/billing/linked")
	pulsartest.WantPayloads(o.t, linked, "from the west", "sent", "unsent 1", "unsent 2")
	wantSame(o.t, linked[0].GetReplicatedFrom(), "west")
	o.awaitLinks("west", "2 messages")
}

func (o opened) wantSettings() {
	wantParts(o.t, o.cli("", "tenant", "list"), "acme")
	wantParts(o.t, o.cli("", "namespace", "permissions", "acme/billing"), "auditor", "consume")
	wantParts(o.t, o.cli("", "policy", "list", "acme/billing"), "3617")
	wantParts(o.t, o.cli("", "subscription", "show", "routed", "europe"), "eu.*", "undeliverable")
	_, partitions := o.request("GET", topicsRoute+"parts/partitions", "")
	wantParts(o.t, partitions, `"partitions":2`)
}
