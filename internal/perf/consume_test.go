package perf

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

func openConsumers(t *testing.T, adjust func(*ConsumeOptions)) (*Consumers, []*fakeConsumer) {
	client, options := &fakeClient{}, ConsumeOptions{
		Span: Span{Interval: time.Second}, Topics: []string{"t"}, Subscriptions: 1, Consumers: 1, Prefetch: 1000, Wait: time.Minute, Idle: 10 * time.Second,
	}
	adjust(&options)
	run, err := OpenConsumers(t.Context(), client, options)
	if err != nil {
		t.Fatal(err)
	}
	return run, client.consumers
}

// numbered makes messages of one stream that were due so long ago.
func numbered(ago time.Duration, sequences ...int64) (messages []pulsar.Message) {
	for _, sequence := range sequences {
		payload := make([]byte, StampBytes)
		stamp{7, sequence, time.Now().Add(-ago).UnixNano()}.write(payload)
		messages = append(messages, &fakeMessage{payload: payload})
	}
	return messages
}

func TestConsumeReportsWhatTheNumberingShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run, consumers := openConsumers(t, func(*ConsumeOptions) {})
		consumers[0].deliver(numbered(5*time.Millisecond, 10, 11, 11, 13, 12, 17)...)
		consumers[0].deliver(numbered(-time.Second, 18)[0], &fakeMessage{payload: []byte("someone else's")})
		result, err := run.Run(t.Context(), ignore)
		want(t, "failed for the loss", err != nil && strings.Contains(err.Error(), "skips 3"), true)
		want(t, "missing, repeated and out of order", [3]int64{*result.Missing, result.Repeated, *result.OutOfOrder}, [3]int64{3, 1, 1})
		want(t, "received, foreign and early", [3]int64{result.Received, result.Foreign, result.Early}, [3]int64{8, 1, 1})
		want(t, "mean latency", result.Latency.Mean, 30*time.Millisecond/7)
		want(t, "acks", consumers[0].acks, 8)
	})
}

func TestSharedConsumersAreCheckedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run, consumers := openConsumers(t, func(o *ConsumeOptions) { o.Type, o.Consumers = pulsar.Shared, 2 })
		consumers[0].deliver(numbered(0, 0, 2, 4)...)
		consumers[1].deliver(numbered(0, 1, 3, 4)...)
		result, err := run.Run(t.Context(), ignore)
		want(t, "error", err, nil)
		want(t, "missing and repeated", [2]int64{*result.Missing, result.Repeated}, [2]int64{0, 1})
		want(t, "order", result.OutOfOrder, nil)
	})
}

func TestTheClockRunsFromTheFirstMessageToTheLast(t *testing.T) {
	for duration, received := range map[time.Duration]int64{0: 11, 2500 * time.Millisecond: 3} {
		synctest.Test(t, func(t *testing.T) {
			run, consumers := openConsumers(t, func(o *ConsumeOptions) { o.Duration = duration })
			for i := range int64(11) {
				time.AfterFunc(time.Duration(30+i)*time.Second, func() { consumers[0].deliver(numbered(0, i)...) })
			}
			result, err := run.Run(t.Context(), ignore)
			want(t, "error", err, nil)
			want(t, "received", result.Received, received)
			want(t, "elapsed", result.Elapsed, time.Duration(received-1)*time.Second)
			want(t, "went idle", result.WentIdle, duration == 0)
		})
	}
}

func TestACountLeavesOutRepeatsAndFewerIsAFailure(t *testing.T) {
	for count, received := range map[int64]int64{2: 2, 3: 5, 4: 6, 5: 6} {
		synctest.Test(t, func(t *testing.T) {
			run, consumers := openConsumers(t, func(o *ConsumeOptions) { o.Count = count })
			consumers[0].deliver(numbered(0, 0, 1, 0, 1, 2, 3)...)
			result, err := run.Run(t.Context(), ignore)
			want(t, "received and acknowledged", [2]int64{result.Received, int64(consumers[0].acks)}, [2]int64{received, received})
			want(t, "failed", err != nil, count == 5)
		})
	}
}

func TestConsumeFailsIfNothingComesOrTheClientGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run, _ := openConsumers(t, func(*ConsumeOptions) {})
		_, err := run.Run(t.Context(), ignore)
		want(t, "silent", errors.Is(err, ErrSilent), true)

		run, consumers := openConsumers(t, func(*ConsumeOptions) {})
		consumers[0].deliver(numbered(0, 0)...)
		busy := errors.New("busy")
		time.AfterFunc(time.Second, func() { consumers[0].options.Interceptors.OnConsumerClose(nil, busy) })
		_, err = run.Run(t.Context(), ignore)
		want(t, "gave up", errors.Is(err, busy), true)
	})
}

func TestOnlyANamedSubscriptionIsDurable(t *testing.T) {
	_, own := openConsumers(t, func(o *ConsumeOptions) { o.Subscriptions = 2 })
	_, named := openConsumers(t, func(o *ConsumeOptions) { o.Subscription = "billing" })
	want(t, "two share a name", own[0].options.SubscriptionName == own[1].options.SubscriptionName, false)
	want(t, "mode with no name", own[0].options.SubscriptionMode, pulsar.NonDurable)
	want(t, "mode with a name", named[0].options.SubscriptionMode, pulsar.Durable)
	want(t, "name", named[0].options.SubscriptionName, "billing")
}

func TestReceivingAllocatesNothing(t *testing.T) {
	run, _ := openConsumers(t, func(*ConsumeOptions) {})
	messages, next := numbered(0, make([]int64, burstMessages)...), int64(0)
	want(t, "allocations", testing.AllocsPerRun(5, func() {
		for _, message := range messages {
			stamp{7, next, 0}.write(message.Payload())
			next++
		}
		run.consumers[0].take(messages)
	}), 0)
	want(t, "received", run.meters.total(), next)
}
