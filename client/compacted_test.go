package client_test

import (
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// put takes key=value, and stores them as one batch for each partition.
func (r *rig) put(pairs ...string) {
	r.t.Helper()
	enqueued := make(chan struct{})
	p := r.spied(func(any) { <-enqueued }).producer(client.MixKeys(), client.Compress(client.NoCompression))
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		testkit.Must(r.t, p.PublishAsync(r.ctx, client.Message{Key: key, Payload: []byte(value)}, nil))
	}
	close(enqueued)
	testkit.Must(r.t, p.Close(r.ctx))
}

func (r *rig) compact() {
	r.t.Helper()
	done, err := r.Admin().CompactTopic(r.ctx, &varvev1.CompactTopicRequest{Topic: "t", Wait: true})
	testkit.Must(r.t, err)
	wantSame(r.t, done.GetCompaction().GetState(), varvev1.CompactionState_COMPACTION_STATE_DONE)
}

func pairsOf(deliveries ...*client.Delivery) string {
	var pairs []string
	for _, d := range deliveries {
		if d.IsTombstone() {
			pairs = append(pairs, "-"+d.Key)
		} else {
			pairs = append(pairs, d.Key+"="+string(d.Payload))
		}
	}
	return strings.Join(pairs, " ")
}

func (r *rig) rest(reader *client.Reader) (all []*client.Delivery) {
	r.t.Helper()
	for d, err := reader.Receive(r.ctx); !errors.Is(err, io.EOF); d, err = reader.Receive(r.ctx) {
		testkit.Must(r.t, err)
		all = append(all, d)
	}
	return all
}

func TestACompactedConsumerGetsAndAcknowledgesWhatIsLeft(t *testing.T) {
	r := start(t)
	r.put("a=1", "b=1", "c=1", "d=1", "e="+strings.Repeat("1", 200))
	r.put("=keyless")
	r.put("f=1", "a=2", "c=", "g="+strings.Repeat("1", 200))
	r.put("e=2", "g=2", "a=3")
	r.compact()
	r.put("b=")
	const want = "b=1 d=1 f=1 e=2 g=2 a=3 -b"
	wantSame(t, pairsOf(r.rest(must(r.Reader(r.ctx, "t", client.Earliest(), client.ReadCompacted())))...), want)
	wantSame(t, len(r.read(client.Earliest())), 14)
	stock := pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL})
	view := must(stock.CreateTableView(pulsar.TableViewOptions{Topic: "t", Schema: pulsar.NewBytesSchema(nil), SchemaValueType: reflect.TypeFor[[]byte]()}))
	defer view.Close()
	wantSame(t, slices.Sorted(slices.Values(view.Keys())), []string{"a", "d", "e", "f", "g"})

	wantFailure(t, errOf(r.Subscribe(r.ctx, "t", "s", client.Compacted())), client.ErrInvalid, "Exclusive or Failover")
	consumer := r.consumer(client.Exclusive, client.Compacted())
	all := r.take(consumer, 7)
	wantSame(t, pairsOf(all...), want)
	all[1].Nack(0)
	wantSame(t, pairsOf(r.take(consumer, 1)...), "d=1")
	ack := func(some ...*client.Delivery) error {
		return r.Transact(r.ctx, func(txn *client.Transaction) error { return txn.Ack(some...) })
	}
	testkit.Must(t, ack(all[0], all[2]))
	wantFailure(t, ack(all[0], all[1]), client.ErrConflict, "already")
	testkit.Must(t, ack(all[1]))
	testkit.Must(t, consumer.Ack(r.ctx, all[3].ID, all[4].ID, all[5].ID, all[6].ID))
	wantSame(t, r.backlog(), 0)
}

func TestACompactedReaderMissesNoKeyThatChangesWhileItIsAway(t *testing.T) {
	r := start(t)
	for _, pair := range []string{"a=1", "b=1", "c=1", "d=1", "e=1", "=keyless"} {
		r.put(pair)
	}
	far, relay := r.behindRelay()
	reader := must(far.Reader(r.ctx, "t", client.Earliest(), client.ReadCompacted(), client.ReadAhead(1)))
	wantSame(t, pairsOf(must(reader.Receive(r.ctx))), "a=1")
	relay.Cut()
	r.put("a=", "d=2")
	r.compact()
	r.put("z=too late")
	relay.Heal()
	wantSame(t, pairsOf(r.rest(reader)...), "b=1 c=1 e=1 -a d=2")
}

func TestACompactedReaderMissesNoKeyThatChangesWhileItIsSlow(t *testing.T) {
	r := start(t)
	for _, pair := range []string{"a=1", "b=1", "c=1", "d=1", "e=1"} {
		r.put(pair)
	}
	reader := must(r.Reader(r.ctx, "t", client.Earliest(), client.ReadCompacted(), client.ReadAhead(1)))
	r.put("d=2")
	r.compact()
	wantSame(t, pairsOf(r.rest(reader)...), "a=1 b=1 c=1 e=1 d=2")
}

func TestATableFollowsItsTopicThroughARestart(t *testing.T) {
	r := start(t)
	r.partition(3)
	r.put("a=1", "b=1", "c=1", "=keyless")
	r.compact()
	stock := pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL}).Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true})
	must(stock.Send(r.ctx, &pulsar.ProducerMessage{Key: "c"}))
	stock.Close()
	far, relay := r.behindRelay()
	changes := make(chan string, 100)
	table := must(far.Table(r.ctx, "t", client.OnChange(func(d *client.Delivery) { changes <- pairsOf(d) })))
	wantSame(t, maps.Collect(table.All()), map[string][]byte{"a": []byte("1"), "b": []byte("1")})
	wantSame(t, len(changes), 4)

	relay.Cut()
	r.put("a=", "b=2", "d=1")
	r.compact()
	testkit.Must(t, r.server.Restart())
	relay.Heal()
	testkit.Eventually(t, "it catches up", func() bool { return len(changes) == 7 })
	wantSame(t, maps.Collect(table.All()), map[string][]byte{"b": []byte("2"), "d": []byte("1")})
	testkit.Must(t, table.Err())
	table.Close()
	value, _ := table.Get("b")
	wantSame(t, [2]any{string(value), table.Len()}, [2]any{"2", 2})
	wantFailure(t, table.Err(), client.ErrClosed, "")
}

func TestCompactedValuesAreReadAfterTheirLedgersHaveGone(t *testing.T) {
	r := start(t)
	r.put("a=1", "b=1", "c="+strings.Repeat("1", 200))
	r.put("d=1")
	r.put("=keyless")
	r.put("c=2")
	r.compact()
	r.setPolicy("retention", "none")
	stored := func() int64 {
		return must(r.Admin().GetTopic(r.ctx, &varvev1.GetTopicRequest{Topic: "t"})).GetStoredBytes()
	}
	testkit.Eventually(t, "the log is trimmed", func() bool { return stored() == 0 })

	far, relay := r.behindRelay()
	reader := must(far.Reader(r.ctx, "t", client.Earliest(), client.ReadCompacted(), client.ReadAhead(1)))
	first := must(reader.Receive(r.ctx))
	relay.Heal()
	wantSame(t, pairsOf(append([]*client.Delivery{first}, r.rest(reader)...)...), "a=1 b=1 d=1 c=2")
	latest := must(r.Reader(r.ctx, "t", client.Latest(), client.ReadCompacted()))
	wantSame(t, len(r.rest(latest)), 0)

	consumer := r.consumer(client.Failover, client.Compacted())
	all := r.take(consumer, 4)
	dropped := r.begin()
	testkit.Must(t, errors.Join(dropped.Ack(all[1]), dropped.Abort(r.ctx)))
	wantSame(t, pairsOf(r.take(consumer, 1)...), "b=1")
	testkit.Must(t, r.Transact(r.ctx, func(txn *client.Transaction) error { return txn.Ack(all[:3]...) }))
	testkit.Must(t, consumer.Close(r.ctx))
	wantSame(t, pairsOf(r.take(r.consumer(client.Failover, client.Compacted()), 1)...), "c=2")
}

func TestAReaderKeepsNoRemovedKeyWhenTheViewIsBuiltAgain(t *testing.T) {
	r := start(t)
	for _, pair := range []string{"a=1", "gone=1", "b=1", "c=1", "d=1", "gone=", "e=1"} {
		r.put(pair)
	}
	r.compact()
	// It has asked for nothing until the view has gone.
	consumer := r.consumer(client.Exclusive, client.Compacted(), client.Prefetch(0))
	must(r.Admin().DropCompaction(r.ctx, &varvev1.DropCompactionRequest{Topic: "t"}))
	next := func(count int) (all []*client.Delivery) {
		for range count {
			all = append(all, must(consumer.Receive(r.ctx)))
		}
		return all
	}
	wantSame(t, pairsOf(next(2)...), "a=1 gone=1")
	r.compact()
	rest := next(4)
	wantSame(t, pairsOf(rest...), "b=1 c=1 d=1 -gone")
	rest[3].Nack(0)
	wantSame(t, slices.Sorted(strings.FieldsSeq(pairsOf(next(2)...))), []string{"-gone", "e=1"})
}

func TestASubscriptionKeepsNoRemovedKeyThatItHasReadFromTheLog(t *testing.T) {
	r := start(t)
	for _, pair := range []string{"a=1", "gone=1", "gone=", "b=1"} {
		r.put(pair)
	}
	r.compact()
	takeOne := func(options ...client.ConsumerOption) string {
		consumer := r.consumer(client.Exclusive, append(options, client.Prefetch(0))...)
		d := must(consumer.Receive(r.ctx))
		testkit.Must(t, errors.Join(consumer.Ack(r.ctx, d.ID), consumer.Close(r.ctx)))
		return pairsOf(d)
	}
	wantSame(t, []string{takeOne(client.Compacted()), takeOne(), takeOne(client.Compacted())}, []string{"a=1", "gone=1", "-gone"})
}
