package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/varvetest"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func TestTheSDKLinksNoServer(t *testing.T) {
	t.Parallel()
	deps := string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()))
	for _, unwanted := range []string{"etcd", "badger", "minio", "prometheus", "pulsar-client-go", "avro", "varve/internal/schema", "varve/broker", "varve/bookie", "varve/metastore", "varve/internal/server"} {
		if !strings.Contains(deps, "google.golang.org/grpc") || strings.Contains(deps, unwanted) {
			t.Errorf("it links %s, or not gRPC", unwanted)
		}
	}
}

func TestMessagesCrossBetweenTheProtocols(t *testing.T) {
	r := start(t)
	stock := pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL})
	m := client.Message{
		Payload: bytes.Repeat([]byte("0123456789"), 20_000), Key: "clé", OrderingKey: []byte("o"),
		Properties: map[string]string{"colour": "red", "": ""}, EventTime: time.UnixMilli(1_700_000_000_000),
	}
	var ids []string
	for _, codec := range []client.Compression{client.NoCompression, client.LZ4, client.Zstd, client.Snappy} {
		id := must(r.producer(client.Compress(codec)).Publish(r.ctx, m))
		ids = append(ids, fmt.Sprint(id.Ledger, id.Entry, id.Index))
	}
	if stored := must(r.Admin().GetTopic(r.ctx, &varvev1.GetTopicRequest{Topic: "t"})).GetStoredBytes(); stored > int64(len(m.Payload))*5/4 {
		t.Errorf("%d bytes are stored, so some codec does not compress", stored)
	}
	for _, options := range []pulsar.ProducerOptions{
		{CompressionType: pulsar.ZLib}, {CompressionType: pulsar.LZ4, DisableBatching: true},
		{DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 30_000},
		{DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 20, CompressionType: pulsar.ZSTD},
	} {
		options.Topic = "t"
		id := must(stock.Producer(options).Send(r.ctx, &pulsar.ProducerMessage{Payload: m.Payload, Key: m.Key, OrderingKey: "o", Properties: m.Properties, EventTime: m.EventTime}))
		ids = append(ids, fmt.Sprint(id.LedgerID(), id.EntryID(), max(id.BatchIdx(), 0)))
	}

	consumer := r.consumer(client.Shared, client.Prefetch(1))
	ours, theirs := r.take(consumer, len(ids)), stock.ReadAll("t")
	wantSame(t, len(theirs), len(ids))
	for i, d := range ours {
		wantSame(t, d.Message, m)
		wantSame(t, fmt.Sprint(d.ID.Ledger, d.ID.Entry, d.ID.Index), ids[i])
		s := theirs[i]
		wantSame(t, client.Message{Payload: s.Payload(), Key: s.Key(), OrderingKey: []byte(s.OrderingKey()), Properties: s.Properties(), EventTime: s.EventTime()}, m)
		wantSame(t, fmt.Sprint(s.ID().LedgerID(), s.ID().EntryID(), max(s.ID().BatchIdx(), 0), s.PublishTime(), s.ProducerName()), fmt.Sprint(ids[i], " ", d.PublishTime, d.Producer))
		var id client.ID
		testkit.Must(t, id.UnmarshalText([]byte(d.ID.String())))
		wantSame(t, r.read(client.AtID(id))[0].ID, d.ID)
		testkit.Must(t, consumer.Ack(r.ctx, id))
	}
	wantSame(t, r.backlog(), 0)
}

func TestKeysGoWherePulsarsClientsPutThem(t *testing.T) {
	r := start(t)
	r.partition(7)
	p, stock := r.producer(), pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL}).Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true})
	for _, key := range testkit.Numbered(995, 1005) {
		wantSame(t, must(p.Publish(r.ctx, client.Message{Key: key})).Partition, must(stock.Send(r.ctx, &pulsar.ProducerMessage{Key: key})).PartitionIdx())
	}
	// These are String.hashCode() in Java, whose client differs from Go's beyond ASCII.
	for key, hash := range map[string]int32{"é": 233, "😀": 1772899, "polygenelubricants": -1 << 31, "hello world": 1794106052} {
		request := &varvev1.PublishRequest{Topic: "t", Messages: []*varvev1.Message{{Key: key}}}
		wantSame(t, [2]int32{must(p.Publish(r.ctx, client.Message{Key: key})).Partition, must(r.api().Publish(r.ctx, request)).GetIds()[0].GetPartition()}, [2]int32{hash & (1<<31 - 1) % 7, hash & (1<<31 - 1) % 7})
	}
}

func TestARetryIsStoredOnce(t *testing.T) {
	for name, fault := range map[string]func(*rig){
		"cut": func(*rig) {}, "restart": func(r *rig) { testkit.Must(r.t, r.server.Restart()) },
		"dedup on and off": func(r *rig) { r.setPolicy("dedup", "on"); r.setPolicy("dedup", "off") },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.partition(3)
			far, relay := r.behindRelay()
			p := far.producer(client.BatchBytes(400))
			for key := range 3 {
				must(p.Publish(r.ctx, client.Message{Key: fmt.Sprint(key), Payload: []byte(fmt.Sprint(key))}))
			}
			relay.LoseAnswers()
			far.enqueue(p, testkit.Numbered(3, 200)...)
			testkit.Eventually(t, "they are stored", func() bool { return len(r.read(client.Earliest())) == 200 })
			relay.Cut()
			far.enqueue(p, testkit.Numbered(200, 300)...)
			fault(r)
			relay.Heal()
			testkit.Must(t, p.Close(r.ctx))
			wantSame(t, slices.Sorted(slices.Values(payloadsOf(r.read(client.Earliest())))), slices.Sorted(slices.Values(testkit.Numbered(0, 300))))
		})
	}
}

func TestATimeoutSaysWhetherTheMessageMayBeStored(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay()
	p := far.producer(client.SendTimeout(time.Second))
	publish := func(payload string) error { return errOf(p.Publish(r.ctx, client.Message{Payload: []byte(payload)})) }
	// The timeout is short, so the first may not get through in time on a busy machine.
	testkit.Eventually(t, "it is attached", func() bool { return publish("") == nil })
	relay.LoseAnswers()
	wantFailure(t, publish("sent"), client.ErrOutcomeUnknown, "deadline")
	relay.Cut()
	wantFailure(t, publish("never sent"), client.ErrUnavailable, "deadline")
	relay.Heal()
	testkit.Eventually(t, "it goes on", func() bool { return publish("") == nil })
	wantSame(t, strings.Join(payloadsOf(r.read(client.Earliest())), ""), "sent")
}

func TestARefusalFailsOneMessageAndLeavesNoGap(t *testing.T) {
	r := start(t)
	p := r.producer(client.BatchBytes(0), client.Compress(client.NoCompression))
	wantFailure(t, errOf(p.Publish(r.ctx, client.Message{Payload: make([]byte, 6<<20)})), client.ErrTooLarge, "the limit of persistent://public/default/t")
	wantFailure(t, errOf(p.Publish(r.ctx, client.Message{Key: "\xff"})), client.ErrInvalid, "UTF-8")
	r.setPolicy("delayed-delivery", "on,max=1h")
	r.enqueue(p, "0")
	testkit.Must(t, p.PublishAsync(r.ctx, client.Message{DeliverAt: time.Now().Add(2 * time.Hour)}, nil))
	r.enqueue(p, "1", "2")
	wantFailure(t, p.Flush(r.ctx), client.ErrInvalid, "delayed by more than")
	wantSame(t, payloadsOf(r.read(client.Earliest())), []string{"0", "1", "2"})
	must(p.Publish(r.ctx, client.Message{Payload: make([]byte, 5<<20)}))
	wantSame(t, len(pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL}).ReadAll("t")), 4)

	r.onTopic("POST", "terminate")
	testkit.Eventually(t, "it is refused", func() bool { return errors.Is(errOf(p.Publish(r.ctx, client.Message{})), client.ErrTerminated) })
	testkit.Must(t, p.Close(r.ctx))
	wantFailure(t, errOf(p.Publish(r.ctx, client.Message{})), client.ErrClosed, "")
}

func TestPublishingWaitsAtTheMemoryLimit(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay(client.WithMemoryLimit(1 << 20))
	p := far.producer()
	relay.Cut()
	taken := 0
	for ; ; taken++ {
		ctx, cancel := context.WithTimeout(r.ctx, 200*time.Millisecond)
		err := p.PublishAsync(ctx, client.Message{Payload: make([]byte, 10<<10)}, nil)
		if cancel(); err != nil {
			wantFailure(t, err, context.DeadlineExceeded, "")
			break
		} else if taken > 103 {
			t.Fatal("it holds more than its limit")
		}
	}
	relay.Heal()
	testkit.Must(t, p.Flush(r.ctx))
	wantSame(t, len(r.read(client.Earliest())), taken)
}

func TestAQuotaHoldsOrRejects(t *testing.T) {
	r := start(t, varvetest.WithPolicy("backlog-size", "1KiB"))
	consumer, p := r.consumer(client.Exclusive), r.producer(client.Compress(client.NoCompression))
	first := must(p.Publish(r.ctx, client.Message{Payload: make([]byte, 4000)}))
	// Attaching checks the quota.
	held := r.producer(client.SendTimeout(time.Second))
	wantFailure(t, errOf(held.Publish(r.ctx, client.Message{})), client.ErrQuota, "backlog-size")
	r.enqueue(p, "held")
	testkit.Must(t, consumer.Ack(r.ctx, first))
	testkit.Must(t, p.Flush(r.ctx))
	must(p.Publish(r.ctx, client.Message{Payload: make([]byte, 4000)}))
	r.setPolicy("backlog-size", "1KiB,then=reject")
	wantFailure(t, errOf(r.producer().Publish(r.ctx, client.Message{})), client.ErrQuota, "backlog-size")
}

func TestBadNamesAndOptions(t *testing.T) {
	r := start(t, varvetest.WithPolicy("auto-create-topics", "off"))
	wantFailure(t, errOf(client.New("pulsar://localhost:6650")), client.ErrInvalid, "host:port")
	wantFailure(t, errOf(r.Producer(r.ctx, "a/b")), client.ErrInvalid, "a/b")
	wantFailure(t, errOf(r.Producer(r.ctx, "no/such/t")), client.ErrNotFound, "tenant no")
	wantFailure(t, errOf(r.Producer(r.ctx, "t")), client.ErrNotFound, "auto-create-topics")
	wantFailure(t, errOf(r.Producer(r.ctx, "t", client.SendTimeout(0))), client.ErrInvalid, "send timeout")
	r.partition(0)
	wantFailure(t, errOf(r.Subscribe(r.ctx, "t", "")), client.ErrInvalid, "subscription")
	wantFailure(t, errOf(r.Subscribe(r.ctx, "t", "s", client.ConsumerType(9))), client.ErrInvalid, "type 9")
	first := r.producer(client.ProducerName("p"))
	must(first.Publish(r.ctx, client.Message{}))
	second := r.producer(client.ProducerName("p"))
	wantFailure(t, errOf(second.Publish(r.ctx, client.Message{})), client.ErrBusy, `"p"`)
	testkit.Must(t, first.Close(r.ctx))
	wantSame(t, must(second.Publish(r.ctx, client.Message{})).Known(), true)

	far, relay := r.behindRelay(client.WithPatience(100 * time.Millisecond))
	relay.Cut()
	wantFailure(t, errOf(far.Producer(r.ctx, "t")), context.DeadlineExceeded, "")
}

func TestABatchIsSplitForALimitThatHasBeenLowered(t *testing.T) {
	r := start(t)
	p := r.producer(client.Compress(client.NoCompression), client.Linger(time.Hour))
	r.setPolicy("max-message-size", "1KiB")
	r.enqueue(p, testkit.Numbered(0, 500)...)
	testkit.Must(t, p.Flush(r.ctx))
	wantSame(t, payloadsOf(r.read(client.Earliest())), testkit.Numbered(0, 500))
}

func TestProducersThatAttachAtOnceAreAllRefusedOverAQuota(t *testing.T) {
	r := start(t, varvetest.WithPolicy("backlog-size", "1KiB,then=reject"))
	consumer := r.consumer(client.Exclusive)
	for range 20 {
		producers := make([]*client.Producer, 8)
		for i := range producers {
			producers[i] = r.producer()
		}
		filling := r.producer(client.Compress(client.NoCompression))
		large := must(filling.Publish(r.ctx, client.Message{Payload: make([]byte, 4000)}))
		// Once it is delivered, the check has to read it from the bookie.
		must(consumer.Receive(r.ctx))
		failures := make(chan error)
		for _, p := range producers {
			go func() { failures <- errOf(p.Publish(r.ctx, client.Message{})) }()
		}
		for range producers {
			wantFailure(t, <-failures, client.ErrQuota, "backlog-size")
		}
		testkit.Must(t, consumer.Ack(r.ctx, large))
	}
}
