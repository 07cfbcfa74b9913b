package perf

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

const (
	// maxTracked bounds the streams that a run follows, and also their gaps. Its subscriptions have equal shares.
	maxTracked = 1 << 20
	// handOverMessages is the room between the client and each of our consumers.
	handOverMessages = 1000
)

// ConsumeOptions describe a run of consumers. Its span starts at the first message.
type ConsumeOptions struct {
	Span
	Topics []string
	// Subscription names a durable one. With no name, each has a new random one and ends with its consumers.
	Subscription string
	// Subscriptions is for each topic, and Consumers for each of those.
	Subscriptions, Consumers int64
	Type                     pulsar.SubscriptionType
	From                     pulsar.SubscriptionInitialPosition
	Prefetch                 int64
	// Wait is how long the first message may take. The run ends once no other has come for Idle.
	Wait, Idle time.Duration
}

// Consumed is the outcome of a run. Its counts include the warm-up.
type Consumed struct {
	Summary
	Verdict
	Received int64
	// Foreign messages were not made by Producers, and count only for the rate.
	Foreign int64
	// Early messages came before they were due, so the clocks differ. Their latency counts as zero.
	Early      int64
	Reconnects int64
	// WentIdle says that the run ended because no more came.
	WentIdle bool
}

// Consumers are attached, and can run once. Closing their client closes them, and sends their last acknowledgements.
type Consumers struct {
	options    ConsumeOptions
	consumers  []*consumer
	numberings []*numbering
	meters     meters
	reconnects reconnects
	closed     chan error

	// counting is taken only by a run with a count.
	counting  sync.Mutex
	uncounted int64

	// begin sets start and closes begun, the first time that it is called.
	begin func()
	begun chan struct{}
	start time.Time
}

// OpenConsumers attaches them all, so that none of that is measured.
func OpenConsumers(ctx context.Context, client pulsar.Client, options ConsumeOptions) (*Consumers, error) {
	run := &Consumers{options: options, uncounted: options.Count, closed: make(chan error, 1), begun: make(chan struct{})}
	run.begin = sync.OnceFunc(func() {
		run.start = time.Now()
		close(run.begun)
	})
	for _, topic := range options.Topics {
		for range options.Subscriptions {
			if err := run.subscribe(ctx, client, topic); err != nil {
				return nil, err
			}
		}
	}
	return run, nil
}

func (run *Consumers) subscribe(ctx context.Context, client pulsar.Client, topic string) error {
	o := run.options
	name, mode := o.Subscription, pulsar.Durable
	if name == "" {
		name, mode = "varve-perf-"+strings.ToLower(rand.Text()), pulsar.NonDurable
	}
	numbering := newNumbering(maxTracked / len(o.Topics) / int(o.Subscriptions))
	run.numberings = append(run.numberings, numbering)
	for range o.Consumers {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		attached, err := client.Subscribe(pulsar.ConsumerOptions{
			Topic: topic, SubscriptionName: name, SubscriptionMode: mode, Type: o.Type, SubscriptionInitialPosition: o.From,
			ReceiverQueueSize: int(o.Prefetch), MessageChannel: make(chan pulsar.ConsumerMessage, min(o.Prefetch, handOverMessages)),
			BackOffPolicyFunc: run.reconnects.newBackoff, Interceptors: pulsar.ConsumerInterceptors{closeWatcher{topic, run.closed}},
		})
		if err != nil {
			return &TopicError{topic, err}
		}
		run.consumers = append(run.consumers, &consumer{run: run, client: attached, meter: run.meters.pick(len(run.consumers)), numbering: numbering})
	}
	return nil
}

// Run receives and acknowledges until its span is over, no more comes or ctx ends. It returns
// an error if messages are missing, if none came, or if they stopped short of its count.
func (run *Consumers) Run(ctx context.Context, live func(Interval)) (Consumed, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var workers sync.WaitGroup
	for _, c := range run.consumers {
		workers.Go(func() {
			if c.receive(ctx) {
				stop()
			}
		})
	}
	var ending error
	workers.Go(func() {
		ending = run.awaitEnd(ctx)
		stop()
		run.begin() // No message may have come.
	})
	finished := make(chan struct{})
	go func() {
		workers.Wait()
		close(finished)
	}()
	<-run.begun
	summary := run.meters.report(run.start, run.options.Span, live, finished)
	return run.outcome(summary, ending)
}

var errIdle = errors.New("no more came")

// awaitEnd returns nil if ctx ends or the time is up.
func (run *Consumers) awaitEnd(ctx context.Context) error {
	o := run.options
	select {
	case <-run.begun:
	case <-ctx.Done():
		return nil
	case err := <-run.closed:
		return err
	case <-time.After(o.Wait):
		return fmt.Errorf("%w: no message came in %v", ErrSilent, o.Wait)
	}
	var timeUp <-chan time.Time
	if o.Duration > 0 {
		timeUp = time.After(time.Until(run.start.Add(o.WarmUp + o.Duration)))
	}
	silent := make(chan bool, 1)
	go func() {
		silent <- awaitSilence(ctx, o.Idle, func() (int64, bool) { return run.meters.total(), true })
	}()
	select {
	case <-timeUp:
	case err := <-run.closed:
		return err
	case idle := <-silent:
		if idle {
			return errIdle
		}
	}
	return nil
}

func (run *Consumers) outcome(summary Summary, ending error) (Consumed, error) {
	o := run.options
	result := Consumed{Summary: summary, Received: run.meters.total(), Reconnects: run.reconnects.Load(), WentIdle: errors.Is(ending, errIdle)}
	for _, c := range run.consumers {
		result.Foreign += c.foreign
		result.Early += c.early
	}
	var found findings
	for _, n := range run.numberings {
		found.add(n.found)
	}
	result.Verdict = judge(found, circumstances{kind: o.Type, named: o.Subscription != "", drained: result.WentIdle, reconnected: result.Reconnects > 0})
	switch {
	case result.Missing != nil && *result.Missing > 0:
		return result, fmt.Errorf("messages are missing: the producers' numbering skips %d", *result.Missing)
	case !result.WentIdle:
		return result, ending
	case run.uncounted > 0:
		return result, fmt.Errorf("%w: %d of %d messages came, and then none for %v", ErrSilent, o.Count-run.uncounted, o.Count, o.Idle)
	}
	return result, nil
}
