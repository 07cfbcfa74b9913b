package perf

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

const (
	// catchUpFor is how long after a run's end the messages that were due before it may still be sent.
	catchUpFor = time.Second
	// lastAnswersFor is how long a run that is cut short waits for what is pending.
	lastAnswersFor = 2 * time.Second
)

// ProduceOptions describe a run of producers.
type ProduceOptions struct {
	Span
	Topics []string
	// Producers is for each topic, and Rate is for all together. A Rate of zero is flat out.
	Producers, Rate int64
	// PayloadBytes is at least StampBytes.
	PayloadBytes int64
	Compressible bool
	Compression  pulsar.CompressionType
	// Keys is how many each producer goes round. Zero is none.
	Keys int64
	// Pending bounds each producer, and PendingBytes all together.
	Pending, PendingBytes     int64
	Unbatched                 bool
	BatchMessages, BatchBytes int64
	BatchDelay                time.Duration
	// Timeout is how long the server may confirm nothing.
	Timeout time.Duration
}

// PendingEach is how many messages a producer may have unconfirmed. A run needs at least one.
func (o ProduceOptions) PendingEach() int {
	return int(min(o.Pending, o.PendingBytes/o.PayloadBytes/o.Producers/int64(len(o.Topics))))
}

// Produced is the outcome of a run. Its counts include the warm-up.
type Produced struct {
	Summary
	Sent, Confirmed int64
	// Unsent messages were due, but the run was too far behind its rate when its time was up.
	Unsent     int64
	Reconnects int64
}

// Producers are attached, and can run once. Closing their client closes them.
type Producers struct {
	options    ProduceOptions
	producers  []*producer
	keys       []string
	meters     meters
	reconnects reconnects
	fail       func(error)
}

// OpenProducers attaches them all, so that none of that is measured.
func OpenProducers(ctx context.Context, client pulsar.Client, options ProduceOptions) (*Producers, error) {
	run := &Producers{options: options}
	for i := range options.Keys {
		run.keys = append(run.keys, "key-"+strconv.FormatInt(i, 10))
	}
	for _, topic := range options.Topics {
		for range options.Producers {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			p := newProducer(run, len(run.producers))
			if err := p.open(client, topic); err != nil {
				return nil, &TopicError{topic, err}
			}
			run.producers = append(run.producers, p)
		}
	}
	return run, nil
}

// Run sends until its span is over, ctx ends or a send fails. It returns an error unless all that it sent was confirmed.
func (run *Producers) Run(ctx context.Context, live func(Interval)) (Produced, error) {
	o := run.options
	going, cutShort := context.WithCancel(ctx)
	defer cutShort()
	// healthy outlasts ctx, so that an interruption is not taken for a failure.
	healthy, spoil := context.WithCancelCause(context.Background())
	defer spoil(nil)
	run.fail = func(cause error) {
		spoil(cause)
		cutShort()
	}
	go func() {
		if awaitSilence(going, o.Timeout, run.progress) {
			run.fail(fmt.Errorf("%w: the server confirmed nothing for %v", ErrSilent, o.Timeout))
		}
	}()

	plan := schedule{time.Now(), o.Rate}
	total, finished := o.total(plan), make(chan struct{})
	go func() {
		defer close(finished)
		run.send(going, plan, total)
	}()
	result := Produced{Summary: run.meters.report(plan.start, o.Span, live, finished)}
	result.Confirmed, result.Sent, result.Reconnects = run.meters.total(), run.sent(), run.reconnects.Load()
	if o.Rate > 0 && going.Err() == nil {
		result.Unsent = total - result.Sent
	}
	err := context.Cause(healthy)
	if err == nil && result.Confirmed < result.Sent {
		err = errors.New("it was stopped before the server had confirmed all that was sent")
	}
	return result, err
}

// total is how many messages are to be sent, if time allows.
func (o ProduceOptions) total(plan schedule) int64 {
	total := int64(math.MaxInt64)
	if o.Count > 0 {
		total = o.Count
	}
	if o.Rate > 0 && o.Duration > 0 {
		total = min(total, plan.dueWithin(o.WarmUp+o.Duration))
	}
	return total
}

// send returns once all that it sent is answered, or soon after ctx ends.
func (run *Producers) send(ctx context.Context, plan schedule, total int64) {
	sending, stopSending := context.WithCancel(ctx)
	defer stopSending()
	if o := run.options; o.Duration > 0 {
		end := plan.start.Add(o.WarmUp + o.Duration)
		if o.Rate > 0 {
			end = end.Add(catchUpFor)
		}
		defer time.AfterFunc(time.Until(end), stopSending).Stop()
	}
	waiting, stopWaiting := context.WithCancel(context.Background())
	defer stopWaiting()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastAnswersFor, stopWaiting) })()

	var senders sync.WaitGroup
	for _, p := range run.producers {
		senders.Go(func() {
			p.sendShare(sending, plan, total)
			p.finish(waiting)
		})
	}
	senders.Wait()
}

func (run *Producers) answered(s *slot, err error) {
	if err != nil {
		run.fail(fmt.Errorf("a send failed: %w", err))
		return
	}
	now := time.Now()
	s.meter.record(now, 1, len(s.message.Payload), now.Sub(s.due))
}

func (run *Producers) progress() (confirmed int64, expectsMore bool) {
	confirmed = run.meters.total()
	return confirmed, confirmed < run.sent()
}

func (run *Producers) sent() (messages int64) {
	for _, p := range run.producers {
		messages += p.sent.Load()
	}
	return messages
}
