package perf

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

func openProducers(t *testing.T, client *fakeClient, adjust func(*ProduceOptions)) *Producers {
	options := ProduceOptions{
		Span: Span{Interval: time.Second}, Topics: []string{"t"}, Producers: 1, PayloadBytes: 100,
		Pending: 10, PendingBytes: 1 << 20, Unbatched: true, Timeout: time.Minute,
	}
	adjust(&options)
	run, err := OpenProducers(t.Context(), client, options)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func confirmAfter(delay func() time.Duration) *fakeClient {
	return &fakeClient{onSend: func(_ int, _ *pulsar.ProducerMessage, answer receipt) {
		time.AfterFunc(delay(), func() { answer(nil, nil, nil) })
	}}
}

func confirmAtOnce(_ int, _ *pulsar.ProducerMessage, answer receipt) { answer(nil, nil, nil) }

func TestTheWarmUpIsLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Ten slow messages end at 1.401 s, and from then ten are confirmed every 100 ms.
		start := time.Now()
		client := confirmAfter(func() time.Duration {
			if time.Now().Equal(start) {
				return 1401 * time.Millisecond
			}
			return 100 * time.Millisecond
		})
		var lines []Interval
		run := openProducers(t, client, func(o *ProduceOptions) { o.WarmUp, o.Duration = 1500*time.Millisecond, 2*time.Second })
		result, err := run.Run(t.Context(), func(i Interval) { lines = append(lines, i) })
		want(t, "error", err, nil)
		want(t, "confirmed", result.Confirmed, 220)
		want(t, "measured", [2]int64{result.Messages, result.Bytes}, [2]int64{210, 21_000})
		want(t, "elapsed", result.Elapsed, 2001*time.Millisecond)
		want(t, "longest", result.Latency.Max, 100*time.Millisecond)

		want(t, "lines", len(lines), 4)
		want(t, "the first line", lines[0], Interval{Figures{Elapsed: time.Second}, time.Second, true})
		want(t, "the warm-up's longest", lines[1].Latency.Max, 1401*time.Millisecond)
		want(t, "which are of the warm-up", [2]bool{lines[1].WarmUp, lines[2].WarmUp}, [2]bool{true, false})
		want(t, "the rate of half an interval", lines[2].MessagesPerSecond(), 100)
	})
}

func TestARunThatEndsInItsWarmUpIsSummedUpWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := confirmAfter(func() time.Duration { return 10 * time.Millisecond })
		result, err := openProducers(t, client, func(o *ProduceOptions) { o.WarmUp, o.Count = time.Second, 30 }).Run(t.Context(), ignore)
		want(t, "error", err, nil)
		want(t, "left out", result.WarmUp, 0)
		want(t, "rate", result.MessagesPerSecond(), 1000)
	})
}

// The bounds are lower ones, which a slow machine only helps.
func TestAStallIsChargedToEveryMessageThatItDelays(t *testing.T) {
	const stall = 200 * time.Millisecond
	delay := stall
	client := confirmAfter(func() (d time.Duration) {
		d, delay = delay, 0
		return d
	})
	result, err := openProducers(t, client, func(o *ProduceOptions) { o.Rate, o.Count, o.Pending = 1000, 100, 1 }).Run(t.Context(), ignore)
	want(t, "error", err, nil)
	// Only one was pending in the stall, but all were due in its first half.
	if result.Latency.P50 < stall/2 {
		t.Fatalf("the median is %v", result.Latency.P50)
	}
}

func TestARateSendsNothingBeforeItIsDue(t *testing.T) {
	client := &fakeClient{onSend: func(_ int, message *pulsar.ProducerMessage, answer receipt) {
		if s, _ := readStamp(message.Payload); time.Now().Add(time.Millisecond).UnixNano() < s.dueNanos {
			t.Errorf("%+v is sent early", s)
		}
		answer(nil, nil, nil)
	}}
	result, err := openProducers(t, client, func(o *ProduceOptions) { o.Rate, o.Duration, o.Producers = 200, 100*time.Millisecond, 3 }).Run(t.Context(), ignore)
	want(t, "error", err, nil)
	want(t, "messages due", result.Sent+result.Unsent, 20)
}

func TestARunThatFallsBehindCountsWhatItNeverSent(t *testing.T) {
	client := confirmAfter(func() time.Duration { return 20 * time.Millisecond })
	result, err := openProducers(t, client, func(o *ProduceOptions) { o.Rate, o.Duration = 1_000_000, 10*time.Millisecond }).Run(t.Context(), ignore)
	want(t, "error", err, nil)
	if result.Unsent == 0 || result.Sent+result.Unsent != 10_000 {
		t.Fatalf("%d sent and %d unsent", result.Sent, result.Unsent)
	}
}

func TestScheduleNeitherDriftsNorOverflows(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, perSecond := range []int64{1, 3, 999_983, 1e9} {
		plan := schedule{time.Unix(0, 0), perSecond}
		for _, d := range []time.Duration{1, time.Second, 1500 * time.Millisecond, year - 1} {
			if n := plan.dueWithin(d); plan.due(n-1).Sub(plan.start) >= d || plan.due(n).Sub(plan.start) < d {
				t.Errorf("at %d a second, %d are said to be due within %v", perSecond, n, d)
			}
		}
	}
}

func TestEachPartitionOrKeyOfEachProducerIsNumberedFromZero(t *testing.T) {
	type place struct {
		partition int
		key       string
	}
	for keys, streams := range map[int64]int{0: 2 * 2 * 3, 5: 2 * 2 * 5} {
		var mu sync.Mutex
		next, places := map[uint64]int64{}, map[uint64]place{}
		client := &fakeClient{partitions: 3, onSend: func(partition int, message *pulsar.ProducerMessage, answer receipt) {
			mu.Lock()
			defer mu.Unlock()
			s, _ := readStamp(message.Payload)
			if s.sequence == 0 {
				places[s.stream] = place{partition, message.Key}
			}
			want(t, "sequence", s.sequence, next[s.stream])
			want(t, "place", place{partition, message.Key}, places[s.stream])
			next[s.stream]++
			answer(nil, nil, nil)
		}}
		result, err := openProducers(t, client, func(o *ProduceOptions) {
			o.Topics, o.Producers, o.Keys, o.Count = []string{"a", "b"}, 2, keys, 1001
		}).Run(t.Context(), ignore)
		want(t, "error", err, nil)
		want(t, "confirmed", result.Confirmed, 1001)
		want(t, "streams", len(next), streams)
	}
}

func TestPendingIsBoundedAndSilenceFailsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &fakeClient{onSend: func(int, *pulsar.ProducerMessage, receipt) {}}
		result, err := openProducers(t, client, func(o *ProduceOptions) { o.Producers, o.PendingBytes = 2, 700 }).Run(t.Context(), ignore)
		want(t, "silent", errors.Is(err, ErrSilent), true)
		want(t, "sent", result.Sent, 6)
	})
}

func TestAFailedSendEndsTheRun(t *testing.T) {
	refused, sends := errors.New("refused"), 0
	client := &fakeClient{onSend: func(_ int, _ *pulsar.ProducerMessage, answer receipt) {
		if sends++; sends > 25 {
			answer(nil, nil, refused)
			return
		}
		answer(nil, nil, nil)
	}}
	result, err := openProducers(t, client, func(*ProduceOptions) {}).Run(t.Context(), ignore)
	want(t, "refused", errors.Is(err, refused), true)
	want(t, "sent and confirmed", [2]int64{result.Sent, result.Confirmed}, [2]int64{26, 25})
}

func TestAnInterruptionWaitsBrieflyForWhatIsPending(t *testing.T) {
	for delay, confirmed := range map[time.Duration]int64{time.Second: 10, time.Hour: 0} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			result, err := openProducers(t, confirmAfter(func() time.Duration { return delay }), func(*ProduceOptions) {}).Run(ctx, ignore)
			want(t, "sent and confirmed", [2]int64{result.Sent, result.Confirmed}, [2]int64{10, confirmed})
			want(t, "failed", err != nil, confirmed == 0)
		})
	}
}

func TestSendingAllocatesNothing(t *testing.T) {
	run := openProducers(t, &fakeClient{partitions: 3, onSend: confirmAtOnce}, func(o *ProduceOptions) { o.Keys = 7 })
	ctx := t.Context()
	want(t, "allocations", testing.AllocsPerRun(5, func() { run.producers[0].sendShare(ctx, schedule{}, 1000) }), 0)
	want(t, "confirmed", run.meters.total(), 6000)
	sleep := newSleeper(ctx)
	want(t, "allocations of a sleep", testing.AllocsPerRun(20, func() { sleep(leastNap) }), 0)
}

func TestASleepEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	newSleeper(ctx)(time.Hour)
	want(t, "the context's error", ctx.Err(), context.DeadlineExceeded)
}

func BenchmarkSendAndReceipt(b *testing.B) {
	options := ProduceOptions{Topics: []string{"t"}, Producers: 1, PayloadBytes: 1024, Pending: 8192, PendingBytes: 64 << 20}
	run, err := OpenProducers(b.Context(), &fakeClient{onSend: confirmAtOnce}, options)
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	b.ResetTimer()
	run.producers[0].sendShare(b.Context(), schedule{}, int64(b.N))
}
