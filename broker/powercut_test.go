package broker_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/internal/vfs/crashfs"
	"github.com/varve-io/varve/metastore"
)

// TestPowerCutAtEachIO runs a stock client against a whole standalone server, and cuts
// the power at each of the log's writes and syncs in turn. etcd stops at the same instant.
func TestPowerCutAtEachIO(t *testing.T) {
	etcd := storetest.StartEtcd(t)
	for _, loss := range []crashfs.Loss{crashfs.DropAll, crashfs.Tear} {
		t.Run(loss.String(), func(t *testing.T) {
			t.Parallel()
			steps := 0
			for wasCut := true; wasCut && !t.Failed(); {
				steps++
				t.Run(fmt.Sprint("step", steps), func(t *testing.T) { wasCut = cutAndCheck(t, joined(t, etcd), loss, steps) })
			}
			if steps < 40 && !t.Failed() {
				t.Fatalf("the work took only %d steps", steps)
			}
		})
	}
}

var batchIndexed = pulsar.ConsumerOptions{
	Topic: topic, SubscriptionName: "s", AckWithResponse: true, EnableBatchIndexAcknowledgment: true,
}

func cutAndCheck(t *testing.T, kv metastore.KV, loss crashfs.Loss, step int) (wasCut bool) {
	disk, indexDir := crashfs.New(), t.TempDir()
	boot := func(disk *crashfs.Dir) (*node, *bookie.Bookie) {
		store, err := bookie.Open(t.Context(), bookie.Config{
			ID: "b", ClusterID: testkit.ClusterID, KV: kv, Dir: indexDir, LogDir: disk, SegmentBytes: 700, Logger: testkit.NewLog(t).Logger(),
		})
		testkit.Must(t, err)
		settings := broker.DefaultSettings()
		settings.LedgerMaxEntries = 3
		return startNode(t, broker.Config{
			Settings: settings, Quorum: ledger.Quorum{Ensemble: 1, Write: 1, Ack: 1},
			Bookies: ledger.FixedCluster{"b": store},
			KV: storetest.Intercept(kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
				if disk.WasCut() {
					return metastore.TxnResult{}, crashfs.ErrPowerCut
				}
				return kv.Txn(ctx, txn)
			}),
		}), store
	}

	before, store := boot(disk)
	powered, cut := context.WithCancel(testkit.Context(t))
	defer cut()
	disk.CutAt(step, cut)
	var told history
	go func() {
		defer cut()
		told.work(powered, before.Client)
	}()
	<-powered.Done()
	wasCut, rebooted := disk.WasCut(), disk.Reboot(loss, rand.New(rand.NewPCG(uint64(step), 0)))
	before.crash()
	_ = store.Close() // Its disk is gone.

	after, store := boot(rebooted)
	told.check(t, after.Client, wasCut)
	after.crash()
	testkit.Must(t, store.Close())
	return wasCut
}

const batches, batchSize = 6, 3

// history is what a client has been told, and what it has asked with no answer yet.
type history struct {
	mu         sync.Mutex
	subscribed bool
	confirmed  int
	acked      []string
	maybeAcked string
}

func (h *history) note(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// work publishes batches, and acknowledges one whole, then part of one, then none.
func (h *history) work(ctx context.Context, client pulsartest.Client) {
	options := batchIndexed
	options.SubscriptionInitialPosition = pulsar.SubscriptionPositionEarliest
	consumer, err := client.Subscribe(options)
	if err != nil {
		return
	}
	h.note(func() { h.subscribed = true })
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, BatchingMaxPublishDelay: time.Hour})
	if err != nil {
		return
	}
	for batch := range batches {
		for _, payload := range testkit.Numbered(batch*batchSize, (batch+1)*batchSize) {
			producer.SendAsync(ctx, &pulsar.ProducerMessage{Payload: []byte(payload)}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
				if err == nil {
					h.note(func() { h.confirmed++ })
				}
			})
		}
		if producer.FlushWithCtx(ctx) != nil {
			return
		}
		for member := range batchSize {
			message, err := consumer.Receive(ctx)
			if err != nil {
				return
			}
			if batch%3 == 0 || batch%3 == 1 && member != 1 {
				h.note(func() { h.maybeAcked = string(message.Payload()) })
				if consumer.Ack(message) != nil {
					return
				}
				h.note(func() { h.acked = append(h.acked, h.maybeAcked) })
			}
		}
	}
}

func (h *history) check(t *testing.T, client pulsartest.Client, wasCut bool) {
	stored := client.ReadAll(topic)
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(stored) < h.confirmed || !wasCut && len(stored) != batches*batchSize {
		t.Fatalf("%d messages were confirmed, and %d are there", h.confirmed, len(stored))
	}
	pulsartest.WantPayloads(t, stored, testkit.Numbered(0, len(stored))...)
	if !h.subscribed {
		return
	}

	// It asks for the latest, so a subscription that was lost would come back empty.
	consumer, err := client.Subscribe(batchIndexed)
	testkit.Must(t, err)
	pulsartest.Publish(t, client.Producer(unbatched), "end")
	var got []string
	for !slices.Contains(got, "end") {
		got = append(got, string(pulsartest.Take(t, consumer, 1)[0].Payload()))
	}
	for _, payload := range testkit.Numbered(0, len(stored)) {
		acked, again := slices.Contains(h.acked, payload), slices.Contains(got, payload)
		if acked && again || !acked && !again && payload != h.maybeAcked {
			t.Fatalf("%v were acknowledged of %d, and %v came again", h.acked, len(stored), got)
		}
	}
}
