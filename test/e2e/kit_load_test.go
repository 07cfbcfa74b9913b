package e2e

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// load publishes numbered messages steadily, and acknowledges what it receives.
type load struct {
	t       *testing.T
	stop    context.CancelFunc
	workers sync.WaitGroup
	sends   sync.WaitGroup

	confirmedCount, ackedCount atomic.Int64

	mu        sync.Mutex
	confirmed map[string]int  // By message id.
	acked     map[string]bool // By message id.
}

func idKey(id pulsar.MessageID) string { return fmt.Sprint(id.LedgerID(), id.EntryID(), id.BatchIdx()) }

func startLoad(t *testing.T, client pulsartest.Client) *load {
	ctx, stop := context.WithCancel(t.Context())
	l := &load{t: t, stop: stop, confirmed: map[string]int{}, acked: map[string]bool{}}
	consumer := client.Consumer(receipted(pulsar.Exclusive))
	producer := client.Producer(pulsar.ProducerOptions{
		Topic: "t", Name: "p", SendTimeout: -1, MaxPendingMessages: 500, BatchingMaxMessages: 20, BatchingMaxPublishDelay: time.Millisecond,
	})
	l.workers.Go(func() {
		// A steady rate keeps the final check short, however long a fault lasts.
		pace := time.NewTicker(time.Duration(scaled(5, 1)) * time.Millisecond)
		defer pace.Stop()
		for n := 0; ctx.Err() == nil; n++ {
			if n%20 == 0 {
				<-pace.C
			}
			l.sends.Add(1)
			producer.SendAsync(context.Background(), &pulsar.ProducerMessage{Payload: fmt.Appendf(nil, "%200d", n)},
				func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
					defer l.sends.Done()
					if err != nil {
						t.Errorf("message %d: %v", n, err)
						return
					}
					l.mu.Lock()
					defer l.mu.Unlock()
					// A repeat's receipt has no id. Its message is still checked by its place in the order.
					if id.LedgerID() != -1 {
						l.confirmed[idKey(id)] = n
						l.confirmedCount.Add(1)
					}
				})
		}
	})
	l.workers.Go(func() {
		for {
			message, err := consumer.Receive(ctx)
			if err != nil {
				consumer.Close()
				return
			}
			// Every tenth is left, so that the cursor has holes.
			if numberOf(message)%10 != 0 && consumer.Ack(message) == nil {
				l.acked[idKey(message.ID())] = true
				l.ackedCount.Add(1)
			}
		}
	})
	return l
}

func (l *load) awaitProgress() {
	l.t.Helper()
	confirmed, acked := l.confirmedCount.Load(), l.ackedCount.Load()
	testkit.Eventually(l.t, "the same clients get on", func() bool {
		return l.confirmedCount.Load() > confirmed+int64(scaled(1000, 2000)) && l.ackedCount.Load() > acked+50
	})
}

// finish checks the log and the subscription against all that the clients were told,
// and returns how many messages are stored twice.
func (l *load) finish(client pulsartest.Client) (repeats int) {
	l.stop()
	l.workers.Wait()
	l.sends.Wait()

	stored, next, found := client.ReadAll("t"), 0, 0
	var unacked []pulsar.Message
	for _, message := range stored {
		switch n := numberOf(message); {
		case n == next:
			next++
		case n < next:
			repeats++
		default:
			l.t.Fatalf("message %d is stored before message %d", n, next)
		}
		if want, confirmed := l.confirmed[idKey(message.ID())]; confirmed && want == numberOf(message) {
			found++
		}
		if !l.acked[idKey(message.ID())] {
			unacked = append(unacked, message)
		}
	}
	if found != int(l.confirmedCount.Load()) {
		l.t.Fatalf("%d messages were confirmed, and %d are under their ids", l.confirmedCount.Load(), found)
	}

	pulsartest.Publish(l.t, client.Producer(unbatched("t")), "-1")
	consumer, again, ctx := client.Consumer(receipted(pulsar.Exclusive)), map[string]bool{}, testkit.Context(l.t)
	for n := 0; n != -1; {
		message, err := consumer.Receive(ctx)
		testkit.Must(l.t, err)
		if n = numberOf(message); l.acked[idKey(message.ID())] {
			l.t.Fatalf("message %d was acknowledged, and came again", n)
		}
		again[idKey(message.ID())] = true
	}
	for _, message := range unacked {
		if numberOf(message)%10 == 0 && !again[idKey(message.ID())] {
			l.t.Fatalf("message %d was never acknowledged, and is gone from the subscription", numberOf(message))
		}
	}
	return repeats
}
