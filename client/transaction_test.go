package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/grpc"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func (r *rig) begin(options ...client.TransactionOption) *client.Transaction {
	r.t.Helper()
	txn, err := r.Begin(r.ctx, options...)
	testkit.Must(r.t, err)
	return txn
}

func (r *rig) enqueueIn(txn *client.Transaction, p *client.Producer, payloads ...string) {
	r.t.Helper()
	for _, payload := range payloads {
		testkit.Must(r.t, txn.PublishAsync(r.ctx, p, client.Message{Payload: []byte(payload)}, nil))
	}
}

func (r *rig) stateOf(txn *client.Transaction) varvev1.TransactionState {
	return must(r.Admin().GetTransaction(r.ctx, &varvev1.GetTransactionRequest{Transaction: txn.ID()})).GetTransaction().GetState()
}

// spied has a client of its own, whose streams' requests go past spy first.
func (r *rig) spied(spy func(request any)) *rig {
	conn := testkit.DialGRPC(r.t, r.server.Address, grpc.WithStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, conn, method, options...)
			return spiedStream{stream, spy}, err
		}))
	c := must(client.New("", client.WithConn(conn)))
	r.t.Cleanup(func() { testkit.Must(r.t, c.Close()) })
	return &rig{c, r.t, r.ctx, r.server}
}

type spiedStream struct {
	grpc.ClientStream
	spy func(any)
}

func (s spiedStream) SendMsg(request any) error {
	s.spy(request)
	return s.ClientStream.SendMsg(request)
}

func sorted(deliveries []*client.Delivery) []string {
	return slices.Sorted(slices.Values(payloadsOf(deliveries)))
}

func TestTransactionsShareAProducerAndNoBatch(t *testing.T) {
	r := start(t)
	p, kept, dropped := r.producer(client.Linger(time.Hour)), r.begin(), r.begin()
	var want []string
	for _, n := range testkit.Numbered(0, 20) {
		r.enqueueIn(kept, p, "k"+n, "K"+n)
		r.enqueueIn(dropped, p, "d"+n)
		r.enqueue(p, "p"+n)
		want = append(want, "k"+n, "K"+n, "p"+n)
	}
	testkit.Must(t, p.Flush(r.ctx))
	wantSame(t, len(r.read(client.Earliest())), 0)
	testkit.Must(t, dropped.Abort(r.ctx))
	testkit.Must(t, kept.Commit(r.ctx))
	wantSame(t, payloadsOf(r.read(client.Earliest())), want)
	pulsartest.WantPayloads(t, pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL}).ReadAll("t"), want...)

	testkit.Must(t, errors.Join(kept.Commit(r.ctx), dropped.Abort(r.ctx), r.Transaction(kept.ID()).Commit(r.ctx)))
	wantFailure(t, kept.Abort(r.ctx), client.ErrTransactionEnded, "committed")
	wantFailure(t, dropped.Commit(r.ctx), client.ErrAborted, "")
	wantFailure(t, r.Transaction(dropped.ID()).Commit(r.ctx), client.ErrAborted, "has been aborted")
	wantFailure(t, errOf(kept.Publish(r.ctx, p, client.Message{})), client.ErrTransactionEnded, "")
	late := r.Transaction(kept.ID())
	wantFailure(t, errOf(late.Publish(r.ctx, p, client.Message{})), client.ErrTransactionEnded, "committed")
	if err := late.Commit(r.ctx); !errors.Is(err, client.ErrTransactionEnded) || errors.Is(err, client.ErrAborted) {
		t.Fatalf("a commit that has lost a message, of a transaction that is committed, gave %v", err)
	}
	wantFailure(t, r.Transaction("3:7").Commit(r.ctx), client.ErrTransactionUnknown, "3:7")
	wantFailure(t, r.Transaction("x").Commit(r.ctx), client.ErrInvalid, "")
	wantFailure(t, errOf(r.Transaction("").Publish(r.ctx, p, client.Message{})), client.ErrInvalid, "empty")
	wantFailure(t, errOf(r.Begin(r.ctx, client.TransactionTimeout(25*time.Hour))), client.ErrInvalid, "24h")
}

func TestAnEndedTransactionFailsOnlyItsOwnMessages(t *testing.T) {
	r := start(t)
	var streams atomic.Int32
	enqueued := make(chan struct{})
	near := r.spied(func(request any) {
		if request.(*varvev1.AppendRequest).GetOpen() != nil {
			streams.Add(1)
			<-enqueued
		}
	})
	p, ended, open := near.producer(), near.begin(), near.begin()
	must(r.Admin().ForceAbortTransaction(r.ctx, &varvev1.ForceAbortTransactionRequest{Transaction: ended.ID()}))
	var want, heard []string
	for _, n := range testkit.Numbered(0, 100) {
		for _, label := range []string{"p", "e", "o"} {
			m, done := client.Message{Payload: append([]byte(label+n), make([]byte, 8<<10)...)}, func(_ client.ID, err error) {
				heard = append(heard, fmt.Sprint(label+n, err == nil, errors.Is(err, client.ErrTransactionEnded), errors.Is(err, client.ErrOutcomeUnknown)))
			}
			if txn := map[string]*client.Transaction{"e": ended, "o": open}[label]; txn != nil {
				testkit.Must(t, txn.PublishAsync(r.ctx, p, m, done))
			} else {
				testkit.Must(t, p.PublishAsync(r.ctx, m, done))
			}
			want = append(want, fmt.Sprint(label+n, label != "e", label == "e", false))
		}
	}
	close(enqueued)
	testkit.Must(t, errors.Join(open.Commit(r.ctx), p.Flush(r.ctx)))
	wantSame(t, heard, want)
	wantSame(t, streams.Load(), 2)
	wantFailure(t, ended.Commit(r.ctx), client.ErrAborted, "has been aborted")
	stored := r.read(client.Earliest())
	wantSame(t, len(stored), 200)
	for i, d := range stored {
		wantSame(t, strings.TrimRight(string(d.Payload), "\x00"), fmt.Sprint("po"[i%2:][:1], i/2))
	}

	volatile, txn := must(r.Producer(r.ctx, "non-persistent://public/default/v")), r.begin()
	testkit.WantError(t, errOf(txn.Publish(r.ctx, volatile, client.Message{})), "non-persistent")
	must(volatile.Publish(r.ctx, client.Message{}))
}

func TestACommitAbortsAfterAnyFailure(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay()
	p, distant := r.producer(), far.producer()
	must(distant.Publish(r.ctx, client.Message{Payload: []byte("plain")}))

	tooLarge := r.begin()
	r.enqueueIn(tooLarge, p, "dropped")
	_ = tooLarge.PublishAsync(r.ctx, p, client.Message{Payload: make([]byte, 6<<20)}, nil)
	err := tooLarge.Commit(r.ctx)
	wantFailure(t, err, client.ErrAborted, "")
	wantFailure(t, err, client.ErrTooLarge, "")

	inDoubt := r.begin()
	relay.LoseAnswers()
	brief, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	wantFailure(t, errOf(inDoubt.Publish(brief, distant, client.Message{Payload: []byte("dropped")})), client.ErrOutcomeUnknown, "")
	relay.Heal()
	wantFailure(t, inDoubt.Commit(r.ctx), client.ErrAborted, "the outcome is unknown")

	var panicked *client.Transaction
	func() {
		defer func() { wantSame(t, recover(), "oops") }()
		_ = r.Transact(r.ctx, func(txn *client.Transaction) error {
			panicked = txn
			must(txn.Publish(r.ctx, p, client.Message{Payload: []byte("dropped")}))
			panic("oops")
		})
	}()
	for _, txn := range []*client.Transaction{tooLarge, inDoubt, panicked} {
		wantSame(t, r.stateOf(txn), varvev1.TransactionState_TRANSACTION_STATE_ABORTED)
	}
	testkit.Must(t, errors.Join(p.Flush(r.ctx), distant.Flush(r.ctx)))
	wantSame(t, payloadsOf(r.read(client.Earliest())), []string{"plain"})
}

func TestACommitIsAskedAgainUntilItIsAnswered(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay()
	txn := far.begin()
	must(txn.Publish(r.ctx, far.producer(), client.Message{Payload: []byte("once")}))
	relay.LoseAnswers()
	ctx, cancel := context.WithCancel(r.ctx)
	outcome := make(chan error, 1)
	go func() { outcome <- txn.Commit(ctx) }()
	testkit.Eventually(t, "it is committed", func() bool { return len(r.read(client.Earliest())) == 1 })
	cancel()
	wantFailure(t, testkit.Receive(t, "the first answer", outcome), client.ErrOutcomeUnknown, txn.ID())

	relay.Cut()
	go func() { outcome <- txn.Commit(r.ctx) }()
	testkit.Must(t, r.server.Restart())
	relay.Heal()
	testkit.Must(t, testkit.Receive(t, "the second answer", outcome))
}

func TestAcksInATransactionGoTogether(t *testing.T) {
	r := start(t)
	var requests atomic.Int32
	near := r.spied(func(request any) {
		if request.(*varvev1.ReceiveRequest).GetTransaction() != "" {
			requests.Add(1)
		}
	})
	consumer, out := near.consumer(client.Shared), must(r.Producer(r.ctx, "out"))
	r.publishBatch(testkit.Numbered(0, 70)...)
	r.publishBatch(testkit.Numbered(70, 100)...)
	chunking := pulsar.ProducerOptions{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 4}
	pulsartest.Publish(t, pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL}).Producer(chunking), "in several chunks")
	all := r.take(consumer, 101)

	// They come again whether the broker has had them or not, and when the time is up.
	unsent, sent := near.begin(), near.begin()
	testkit.Must(t, errors.Join(unsent.Ack(all[3], all[100]), unsent.Abort(r.ctx)))
	wantSame(t, sorted(r.take(consumer, 2)), []string{"3", "in several chunks"})
	testkit.Must(t, errors.Join(sent.Ack(all[70:]...), sent.Flush(r.ctx), sent.Abort(r.ctx)))
	wantSame(t, sorted(r.take(consumer, 31)), sorted(all[70:]))
	brief := near.begin(client.TransactionTimeout(50 * time.Millisecond))
	_ = brief.Ack(all[5])
	wantSame(t, sorted(r.take(consumer, 1)), []string{"5"})
	wantFailure(t, brief.Commit(r.ctx), client.ErrTransactionEnded, "timed out")

	requests.Store(0)
	testkit.Must(t, near.Transact(r.ctx, func(txn *client.Transaction) error {
		for _, d := range all[1:] {
			must(txn.Publish(r.ctx, out, d.Message))
			testkit.Must(t, txn.Ack(d))
		}
		return nil
	}))
	wantSame(t, requests.Load(), 1)
	wantSame(t, r.backlog(), 1)
	testkit.Must(t, consumer.Ack(r.ctx, all[0].ID))
	wantSame(t, r.backlog(), 0)
}

func TestAMessageIsAcknowledgedByOneTransaction(t *testing.T) {
	r := start(t)
	consumer := r.consumer(client.Exclusive)
	r.publishBatch("a", "b", "c", "d", "e")
	all := r.take(consumer, 5)
	ack := func(some ...*client.Delivery) error {
		return r.Transact(r.ctx, func(txn *client.Transaction) error { return txn.Ack(some...) })
	}
	first := r.begin()
	testkit.Must(t, errors.Join(first.Ack(all[0]), first.Flush(r.ctx)))
	wantFailure(t, ack(all[0], all[1]), client.ErrConflict, "another transaction")
	wantSame(t, payloadsOf(r.take(consumer, 1)), []string{"b"})
	testkit.Must(t, first.Commit(r.ctx))
	wantFailure(t, ack(all[0]), client.ErrConflict, "already")
	wantFailure(t, ack(all[1], all[1]), client.ErrConflict, "already")
	wantSame(t, payloadsOf(r.take(consumer, 1)), []string{"b"})
	wantFailure(t, ack(r.read(client.Earliest())[0]), client.ErrInvalid, "subscription")

	testkit.Must(t, r.Transact(r.ctx, func(txn *client.Transaction) error { return txn.AckIDs(consumer, all[1].ID, all[2].ID, all[3].ID) }))
	wantSame(t, r.backlog(), 1)
	testkit.Must(t, consumer.Seek(r.ctx, client.Earliest()))
	wantFailure(t, ack(all[4]), client.ErrConflict, "moved")
}

func TestARedeliveryOrAnAbortNeitherDoublesNorSkipsAnInput(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay()
	consumer := far.consumer(client.Exclusive)
	ack := func(some ...*client.Delivery) error {
		return r.Transact(r.ctx, func(txn *client.Transaction) error { return txn.Ack(some...) })
	}
	r.publishBatch("a")
	first := r.take(consumer, 1)
	relay.Heal()
	r.publishBatch("b", "c")
	again := r.take(consumer, 3)
	testkit.Must(t, ack(first...))
	wantFailure(t, ack(again[:2]...), client.ErrConflict, "already")
	testkit.Must(t, ack(again[2]))
	wantSame(t, payloadsOf(r.take(consumer, 1)), []string{"b"})
	wantSame(t, r.backlog(), 1)
}

func TestEachInputHasOneOutputThroughCutsAndAborts(t *testing.T) {
	r := start(t)
	r.partition(2)
	const count = 600
	in := r.producer(client.BatchBytes(600))
	r.enqueue(in, testkit.Numbered(0, count)...)
	testkit.Must(t, in.Flush(r.ctx))
	far, relay := r.behindRelay()
	out := must(far.Producer(r.ctx, "out"))
	ctx, stop := context.WithCancel(r.ctx)
	var workers sync.WaitGroup
	var rounds atomic.Int32
	for range 3 {
		consumer := far.consumer(client.Shared, client.Prefetch(30))
		workers.Go(func() {
			for some, err := consumer.Fetch(ctx, 7); err == nil; some, err = consumer.Fetch(ctx, 7) {
				err := far.Transact(r.ctx, func(txn *client.Transaction) error {
					for _, d := range some {
						_, _ = txn.PublishAsync(r.ctx, out, d.Message, nil), txn.Ack(d)
					}
					switch round := rounds.Add(1); {
					case round%20 == 0 && round <= 80:
						relay.Heal()
					case round%14 == 0:
						return errors.Join(txn.Flush(r.ctx), errors.New("late"))
					case round%7 == 0:
						return errors.New("early")
					}
					return nil
				})
				if err != nil && !errors.Is(err, client.ErrAborted) {
					t.Error(err)
				}
			}
		})
	}
	defer workers.Wait()
	defer stop()
	testkit.Eventually(t, "all are acknowledged", func() bool { return r.backlog() == 0 })
	stop()
	workers.Wait()
	var outputs []*client.Delivery
	for d, err := range r.Read(r.ctx, "out", client.Earliest()) {
		outputs = append(outputs, must(d, err))
	}
	wantSame(t, sorted(outputs), slices.Sorted(slices.Values(testkit.Numbered(0, count))))
}

func TestAMessageThatComesTwiceInOneTransactionIsAConflict(t *testing.T) {
	r := start(t)
	r.publishBatch("a")
	one := r.consumer(client.Shared)
	first := r.take(one, 1)[0]
	other := r.consumer(client.Shared, client.Prefetch(0))
	unrelated := must(r.Subscribe(r.ctx, "t", "unrelated", client.StartAt(client.Earliest())))
	txn := r.begin()
	testkit.Must(t, errors.Join(txn.Ack(first), txn.Ack(r.take(unrelated, 1)...)))
	wantFailure(t, txn.AckIDs(other, first.ID), client.ErrConflict, "already")
	wantFailure(t, txn.Commit(r.ctx), client.ErrAborted, "already")
}

func TestAMessageIsTheSameOneAfterItsBatchIsCutShort(t *testing.T) {
	r := start(t)
	r.put("a=1", "b="+strings.Repeat("1", 200))
	consumer := r.consumer(client.Exclusive, client.Compacted())
	whole := r.take(consumer, 2)[0]
	r.put("b=2")
	r.take(consumer, 1)
	r.compact()
	whole.Nack(0)
	cut := r.take(consumer, 1)[0]
	wantSame(t, [2]int32{whole.ID.BatchSize, cut.ID.BatchSize}, [2]int32{2, 1})
	wantFailure(t, r.Transact(r.ctx, func(txn *client.Transaction) error { return txn.Ack(whole, cut) }), client.ErrConflict, "already")
}

func TestACommitByIDCallsNothingAbortedThatMayNotBe(t *testing.T) {
	r := start(t)
	far, relay := r.behindRelay(client.WithPatience(300 * time.Millisecond))
	committed, open := r.begin(), r.begin()
	testkit.Must(t, committed.Commit(r.ctx))
	over, cancel := context.WithCancel(r.ctx)
	cancel()

	relay.Cut()
	asking := far.Transaction(committed.ID())
	wantFailure(t, asking.Commit(over), client.ErrOutcomeUnknown, committed.ID())
	failed := far.Transaction(open.ID())
	wantFailure(t, failed.Ack(&client.Delivery{}), client.ErrInvalid, "")
	if err := failed.Commit(r.ctx); err == nil || errors.Is(err, client.ErrAborted) {
		t.Fatalf("a part that could not abort its transaction gave %v", err)
	}
	wantSame(t, r.stateOf(open), varvev1.TransactionState_TRANSACTION_STATE_OPEN)

	relay.Heal()
	testkit.Eventually(t, "it finds out", func() bool { return asking.Commit(r.ctx) == nil })
	testkit.Eventually(t, "it aborts", func() bool { return errors.Is(failed.Commit(r.ctx), client.ErrAborted) })
	wantSame(t, r.stateOf(open), varvev1.TransactionState_TRANSACTION_STATE_ABORTED)
}

func TestAMessageThatCompactionHasCutOffIsAConflict(t *testing.T) {
	r := start(t)
	r.put("a=1", "b="+strings.Repeat("1", 200))
	consumer := r.consumer(client.Exclusive, client.Compacted())
	both := r.take(consumer, 2)
	ack := func(some ...*client.Delivery) error {
		return r.Transact(r.ctx, func(txn *client.Transaction) error { return txn.Ack(some...) })
	}
	testkit.Must(t, ack(both[1]))
	r.put("b=2")
	r.compact()
	wantFailure(t, ack(both...), client.ErrConflict, "already")
	testkit.Must(t, ack(both[0]))
}
