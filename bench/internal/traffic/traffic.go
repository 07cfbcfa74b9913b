// Package traffic keeps many topics busy through the stock Pulsar client at its default
// settings, records when receipts come, and checks afterwards that nothing was lost.
package traffic

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/bench/internal/system"
)

const (
	// SendInterval is the time between a topic's messages, and so the least that a gap can be.
	SendInterval = 20 * time.Millisecond
	// Patience outlasts the client's own timeouts, so that only a hang exhausts it.
	Patience = 90 * time.Second
)

// Traffic is a producer and an acknowledging consumer on each topic, all of one client.
type Traffic struct {
	logger *slog.Logger
	client pulsar.Client
	topics []*topic

	// running ends on Close, or with what a consumer found wrong as its cause.
	running     context.Context
	end         context.CancelCauseFunc
	stopSending chan struct{}
	senders     sync.WaitGroup
}

// Start returns once sending has begun. The clients write their log to logger.
func Start(ctx context.Context, url string, topics []string, logger *slog.Logger) (_ *Traffic, err error) {
	tr := &Traffic{logger: logger, stopSending: make(chan struct{})}
	if tr.client, err = tr.connect(url, "steady"); err != nil {
		return nil, err
	}
	tr.running, tr.end = context.WithCancelCause(ctx)
	for _, name := range topics {
		tr.topics = append(tr.topics, &topic{name: name, deliveries: map[stamp]int{}})
	}
	if err := tr.onEach(tr.topics, func(t *topic) error { return t.open(tr.client) }); err != nil {
		tr.Close()
		return nil, err
	}
	for i, t := range tr.topics {
		// Topics take turns, as independent producers would.
		offset := SendInterval * time.Duration(i) / time.Duration(len(topics))
		tr.senders.Go(func() { t.sendSteadily(tr.running, tr.stopSending, offset) })
		go func() {
			if err := t.consume(tr.running); err != nil {
				tr.end(err)
			}
		}()
	}
	return tr, nil
}

func (tr *Traffic) connect(url, name string) (pulsar.Client, error) {
	return pulsar.NewClient(pulsar.ClientOptions{
		URL: url, Logger: pulsarlog.NewLoggerWithSlog(tr.logger.With("client", name)), MetricsRegisterer: prometheus.NewRegistry(),
	})
}

// onEach works on all topics at once. It gives up at the first error or when the traffic
// ends, without waiting for the rest: many of the client's calls cannot be cancelled.
func (tr *Traffic) onEach(topics []*topic, work func(*topic) error) error {
	outcomes := make(chan error, len(topics))
	for _, t := range topics {
		go func() {
			err := work(t)
			if err != nil {
				err = fmt.Errorf("%s: %w", t.name, err)
			}
			outcomes <- err
		}()
	}
	for range topics {
		select {
		case err := <-outcomes:
			if err != nil {
				return cmp.Or(context.Cause(tr.running), err)
			}
		case <-tr.running.Done():
			return context.Cause(tr.running)
		}
	}
	return nil
}

// AwaitProgress returns nil once each topic has confirmed and delivered a message sent after the call.
func (tr *Traffic) AwaitProgress() error {
	return tr.onEach(tr.topics, func(t *topic) error { return t.awaitProgress(tr.running) })
}

// Gaps has each topic's longest from one time to another, the worst first. Every topic
// must have had a receipt since.
func (tr *Traffic) Gaps(from, to time.Time) (gaps []Gap, err error) {
	for _, t := range tr.topics {
		t.mu.Lock()
		gap, ok := longestGap(t.receipts, from, to)
		t.mu.Unlock()
		if !ok {
			return nil, fmt.Errorf("%s lacks a receipt before or after the event", t.name)
		}
		gap.Topic = t.name
		gaps = append(gaps, gap)
	}
	return worstFirst(gaps), nil
}

func worstFirst(gaps []Gap) []Gap {
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(b.Length, a.Length) })
	return gaps
}

// Close abandons whatever is under way.
func (tr *Traffic) Close() {
	tr.end(nil)
	system.CloseSoon(tr.client)
}
