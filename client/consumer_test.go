package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

var types = map[string]client.SubscriptionType{"shared": client.Shared, "key-shared": client.KeyShared, "exclusive": client.Exclusive, "failover": client.Failover}

func TestANackBringsOneMessageAgainAfterItsDelay(t *testing.T) {
	for name, kind := range types {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.publishBatch(testkit.Numbered(0, 100)...)
			consumer := r.consumer(kind)
			all, began := r.take(consumer, 100), time.Now()
			all[70].Nack(300 * time.Millisecond)
			again := r.take(consumer, 1)[0]
			wantSame(t, [3]any{again.ID, again.Redeliveries, time.Since(began) >= 300*time.Millisecond}, [3]any{all[70].ID, 1, true})
			for _, d := range slices.Delete(all, 70, 71) {
				d.Ack()
			}
			again.Nack(0)
			wantSame(t, r.take(consumer, 1)[0].Redeliveries, 2)
			testkit.Must(t, consumer.Close(r.ctx))
			wantSame(t, r.backlog(), 1)
			wantSame(t, payloadsOf(must(r.consumer(kind).Fetch(r.ctx, 100))), []string{"70"})
		})
	}
}

func TestCumulativeAcksAndUnknownIDs(t *testing.T) {
	r := start(t)
	r.publishBatch(testkit.Numbered(0, 5)...)
	r.publishBatch(testkit.Numbered(5, 200)...)
	consumer := r.consumer(client.Exclusive)
	wantFailure(t, errOf(r.Subscribe(r.ctx, "t", "s", client.ConsumerType(client.Exclusive))), client.ErrBusy, "already has a consumer")
	all := r.take(consumer, 200)
	id := all[0].ID
	wantFailure(t, consumer.Ack(r.ctx, client.ID{Ledger: id.Ledger, Entry: 99, BatchSize: 1}), client.ErrInvalid, "has no entry")
	wantFailure(t, consumer.Nack(r.ctx, 0, client.ID{Ledger: id.Ledger, Entry: 99, BatchSize: 1}), client.ErrInvalid, "has no entry")
	wantFailure(t, consumer.Ack(r.ctx, client.ID{Ledger: id.Ledger, Index: 5, BatchSize: 5}), client.ErrInvalid, "not the id of any message")
	wantFailure(t, consumer.Ack(r.ctx, client.ID{Ledger: id.Ledger}), client.ErrInvalid, "pass one back whole")
	wantFailure(t, errOf(r.Reader(r.ctx, "t", client.AtID(client.ID{Ledger: id.Ledger + 99}))), client.ErrNotFound, "no ledger")
	testkit.Must(t, consumer.AckThrough(r.ctx, all[132].ID))
	testkit.Must(t, consumer.Close(r.ctx))
	shared := r.consumer(client.Shared)
	wantSame(t, payloadsOf(r.take(shared, 67)), testkit.Numbered(133, 200))
	wantFailure(t, shared.AckThrough(r.ctx, all[199].ID), client.ErrInvalid, "no cumulative")

	r.onTopic("POST", "terminate")
	for _, d := range all {
		testkit.Must(t, shared.Ack(r.ctx, d.ID))
	}
	wantFailure(t, errOf(shared.Receive(r.ctx)), client.ErrTerminated, "all of it")
}

func TestConsumersAndReadersOutlastCutsAndRestarts(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay()
	r.publishBatch("before")
	consumer := far.consumer(client.Exclusive)
	reader := must(far.Reader(r.ctx, "t", client.Latest(), client.Follow()))
	testkit.Must(t, consumer.Ack(r.ctx, r.take(consumer, 1)[0].ID))
	for i, fault := range []func(){relay.Cut, func() { testkit.Must(t, r.server.Restart()) }, func() { r.onTopic("PUT", "unload") }} {
		fault()
		relay.Cut() // So the message comes on the connection that the ack will take.
		r.publishBatch(fmt.Sprint(i))
		relay.Heal()
		d := r.take(consumer, 1)[0]
		wantSame(t, payloadsOf([]*client.Delivery{d, must(reader.Receive(r.ctx))}), []string{fmt.Sprint(i), fmt.Sprint(i)})
		relay.LoseAnswers()
		acked := make(chan error)
		go func() { acked <- consumer.Ack(r.ctx, d.ID) }()
		testkit.Eventually(t, "the ack has arrived", func() bool { return r.backlog() == 0 })
		relay.Heal()
		testkit.Must(t, <-acked)
	}
}

func TestReadingAndSeekingFromEachPosition(t *testing.T) {
	r := start(t)
	wantSame(t, len(r.read(client.Earliest())), 0)
	r.publishBatch("0", "1", "2")
	between := time.Now().Add(time.Millisecond)
	testkit.Eventually(t, "the clock has moved", func() bool { return time.Since(between) > time.Millisecond })
	r.publishBatch("3", "4")
	all, consumer := r.read(client.Earliest()), r.consumer(client.Failover)
	for _, c := range []struct {
		at         client.Position
		read, seek int
	}{{client.Latest(), 5, 5}, {client.AtTime(between), 3, 3}, {client.AtID(all[4].ID), 4, 3}, {client.Earliest(), 0, 0}} {
		wantSame(t, payloadsOf(r.read(c.at)), testkit.Numbered(c.read, 5))
		testkit.Must(t, consumer.Seek(r.ctx, c.at))
		wantSame(t, r.backlog(), int64(5-c.seek))
		sought := r.take(consumer, 5-c.seek)
		wantSame(t, payloadsOf(sought), testkit.Numbered(c.seek, 5))
		for _, d := range sought {
			d.Ack()
		}
	}
}

func TestNewPartitionsAreFound(t *testing.T) {
	r := start(t)
	r.partition(1)
	consumer, p := r.consumer(client.Shared), r.producer()
	must(r.Admin().GrowTopic(r.ctx, &varvev1.GrowTopicRequest{Topic: "t", Partitions: 2}))
	for partition := int32(0); partition == 0; time.Sleep(50 * time.Millisecond) {
		partition = must(p.Publish(r.ctx, client.Message{Key: "1"})).Partition
		wantSame(t, r.take(consumer, 1)[0].ID.Partition, partition)
	}
}

func TestHandlersAreBoundedAndKeepEachKeysOrder(t *testing.T) {
	r := start(t)
	r.partition(2)
	const count, concurrency = 600, 4
	consumers := []*client.Consumer{r.consumer(client.KeyShared), r.consumer(client.KeyShared)}
	p := r.producer()
	for i := range count {
		testkit.Must(t, p.PublishAsync(r.ctx, client.Message{Key: fmt.Sprint(i / 3 % 20), Payload: fmt.Appendf(nil, "%03d", i)}, nil))
	}
	ctx, stop := context.WithCancel(r.ctx)
	var mu sync.Mutex
	var handling sync.WaitGroup
	var handled atomic.Int32
	byKey, owners := map[string][]string{}, map[string]int{}
	for index, consumer := range consumers {
		var running atomic.Int32
		handling.Go(func() {
			if err := consumer.Handle(ctx, concurrency, func(_ context.Context, d *client.Delivery) error {
				defer running.Add(-1)
				if running.Add(1) > concurrency {
					t.Error("too many handlers run at once")
				} else if time.Sleep(time.Millisecond); strings.HasSuffix(string(d.Payload), "00") && d.Redeliveries == 0 {
					return errors.New("not yet")
				}
				mu.Lock()
				defer mu.Unlock()
				if owner, has := owners[d.Key]; has && owner != index {
					t.Errorf("key %s has gone to both", d.Key)
				}
				if byKey[d.Key], owners[d.Key] = append(byKey[d.Key], string(d.Payload)), index; handled.Add(1) == count {
					stop()
				}
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	handling.Wait()
	stop()
	for _, payloads := range byKey {
		wantSame(t, [2]any{len(payloads), slices.IsSorted(payloads)}, [2]any{count / 20, true})
	}
	wantSame(t, [2]int64{int64(len(byKey)), r.backlog()}, [2]int64{20, 0})
}

func TestRequestsGetTheirOwnRepliesOrTimeOut(t *testing.T) {
	r := start(t)
	workers := r.consumer(client.Shared)
	requesters := []*client.Requester{must(r.Requester(r.ctx, "t")), must(r.Requester(r.ctx, "t"))}
	soon, cancel := context.WithTimeout(r.ctx, 200*time.Millisecond)
	defer cancel()
	if err := errOf(requesters[0].Request(soon, client.Message{Payload: []byte("late")})); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
	responded := make(chan error)
	go func() {
		responded <- workers.Respond(r.ctx, 4, func(_ context.Context, d *client.Delivery) (client.Message, error) {
			switch string(d.Payload) {
			case "late":
				t.Error("a request was handled after its deadline")
			case "bad":
				return client.Message{}, errors.New("no such order")
			case "large":
				return client.Message{Payload: make([]byte, 6<<20)}, nil
			}
			return client.Message{Payload: d.Payload}, nil
		})
	}()
	var asking sync.WaitGroup
	for i, payload := range testkit.Numbered(0, 50) {
		asking.Go(func() {
			if reply, err := requesters[i%2].Request(r.ctx, client.Message{Payload: []byte(payload)}); err != nil || string(reply.Payload) != payload {
				t.Errorf("%s gets %v, %v", payload, reply, err)
			}
		})
	}
	asking.Wait()
	replied, _ := errors.AsType[*client.ReplyError](errOf(requesters[0].Request(r.ctx, client.Message{Payload: []byte("bad")})))
	wantSame(t, replied, &client.ReplyError{Message: "no such order"})
	testkit.WantError(t, errOf(requesters[0].Request(r.ctx, client.Message{Payload: []byte("large")})), "the limit")
	testkit.Must(t, errors.Join(workers.Close(r.ctx), <-responded, requesters[0].Close(r.ctx)))
}

func TestCloseSaysThatAcksMayBeLost(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay()
	r.publishBatch("0")
	consumer := far.consumer(client.Shared)
	d := r.take(consumer, 1)[0]
	relay.LoseAnswers()
	d.Ack()
	testkit.Eventually(t, "the ack has gone", func() bool { return r.backlog() == 0 })
	relay.Cut()
	wantFailure(t, consumer.Ack(r.ctx), client.ErrUnavailable, "may have been lost")
	wantFailure(t, consumer.Close(r.ctx), client.ErrUnavailable, "may have been lost")
}

func TestAnAckFromBeforeASeekSkipsNothing(t *testing.T) {
	r := start(t)
	r.publishBatch("0", "1")
	consumer := r.consumer(client.Exclusive)
	stale := r.take(consumer, 2)[0]
	testkit.Must(t, consumer.Seek(r.ctx, client.Earliest()))
	stale.Ack()
	testkit.Must(t, consumer.Close(r.ctx))
	wantSame(t, r.backlog(), 2)
}

func TestAReaderEndsAlthoughItsLastMessagesHaveExpired(t *testing.T) {
	r := start(t)
	for _, payload := range testkit.Numbered(0, 3) {
		r.publishBatch(payload)
	}
	r.consumer(client.Shared, client.Prefetch(0))
	reader := must(r.Reader(r.ctx, "t", client.Earliest(), client.ReadAhead(1)))
	r.setPolicy("ttl", "1s")
	testkit.Eventually(t, "they have expired", func() bool { return r.backlog() == 0 })
	var err error
	for err == nil {
		_, err = reader.Receive(r.ctx)
	}
	wantSame(t, err, io.EOF)
}

func TestANonPersistentTopicAndADelay(t *testing.T) {
	r := start(t)
	const fleeting = "non-persistent://public/default/t"
	consumer := must(r.Subscribe(r.ctx, fleeting, "s"))
	// It has sent its credit by the time that this is answered.
	testkit.Must(t, errors.Join(consumer.Ack(r.ctx), consumer.Ack(r.ctx)))
	must(must(r.Producer(r.ctx, fleeting)).Publish(r.ctx, client.Message{Payload: []byte("now")}))
	d := r.take(consumer, 1)[0]
	testkit.Must(t, consumer.Ack(r.ctx, d.ID))
	wantSame(t, string(d.Payload), "now")

	p, due := r.producer(), time.Now().Add(300*time.Millisecond).Truncate(time.Millisecond)
	testkit.Must(t, p.PublishAsync(r.ctx, client.Message{DeliverAt: due}, nil))
	d = r.take(r.consumer(client.Shared), 1)[0]
	wantSame(t, [2]bool{d.DeliverAt.Equal(due), time.Now().Before(due)}, [2]bool{true, false})
}
