package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/swarm"
	"github.com/varve-io/varve/internal/units"
)

const (
	manySubscriptions = 10
	// mostReads allows for the records' framing. mostAllocated is a tenth of what a copy would take.
	mostReads, mostAllocated = 1.1, 0.1

	coldCase, liveCase = "cold", "live"
	readsPerByte       = "reads"
	allocatedPerByte   = "allocated"
)

func fanOutFigure(which string, subscriptions int, figure string) string {
	return fmt.Sprint(which, " ", subscriptions, " ", figure)
}

// fanOut is one topic's subscriptions, each with a connection of its own.
type fanOut struct {
	*trial
	server  standalone
	client  *swarm.Client
	count   int
	figures figures
}

func runFanOut(ctx context.Context, t *trial) (report, error) {
	b, err := t.storeBacklog(ctx, largeBatches, 1, t.backlog/2)
	if err != nil {
		return report{}, err
	}
	f := figures{}
	for round := range t.rounds {
		for _, count := range []int{1, manySubscriptions} {
			err := t.withStopped(ctx, "data", func(ctx context.Context, s standalone) error {
				o := fanOut{t, s, swarm.New(ctx, swarm.Config{URL: s.PulsarURL, Connections: count}), count, f}
				defer o.client.Close()
				name := fmt.Sprintf("round-%d-of-%d", round, count)
				if err := o.drainCold(ctx, b, name); err != nil {
					return err
				}
				return o.followLive(ctx, name, b.messagesEach()/4)
			})
			if err != nil {
				return report{}, err
			}
		}
	}
	return report{[]markdown.Table{fanOutTable(b, f)}, judgeFanOut(t.sizes, f)}, nil
}

func (o fanOut) subscribe(topic, prefix string) (*swarm.Consumers, error) {
	var subscriptions []swarm.Subscription
	for _, name := range numbered(prefix, o.count) {
		subscriptions = append(subscriptions, swarm.Subscription{Topic: topic, Name: name})
	}
	return o.client.Subscribe(subscriptions, largeBatches)
}

func (o fanOut) drainCold(ctx context.Context, b backlog, name string) error {
	consumers, err := o.subscribe(b.topics[0], name)
	if err != nil {
		return err
	}
	if err := host.Evict(o.server.dir); err != nil {
		return err
	}
	return o.record(ctx, coldCase, consumers, func() error {
		consumers.Start()
		return consumers.Await(fromEach(b.messagesEach()))
	})
}

func (o fanOut) followLive(ctx context.Context, topic string, messages int64) error {
	consumers, err := o.subscribe(topic, subscriptionName)
	if err != nil {
		return err
	}
	producers, err := o.client.OpenProducers([]string{topic}, largeBatches, inFlight)
	if err != nil {
		return err
	}
	consumers.Start()
	return o.record(ctx, liveCase, consumers, func() error {
		if err := publishLive(producers, largeBatches, consumers, int64(o.count), func() bool { return producers.Sent() < messages }); err != nil {
			return err
		}
		return consumers.Await(fromEach(producers.Sent()))
	})
}

func (o fanOut) record(ctx context.Context, which string, consumers *swarm.Consumers, part func() error) error {
	counters := func() ([]float64, error) {
		return o.server.api.Metrics(ctx, "varve_bookie_read_bytes_total", "go_memstats_alloc_bytes_total")
	}
	before, err := counters()
	if err != nil {
		return err
	}
	c, err := o.timed(ctx, fmt.Sprint(which, " ", o.count), o.server.nodes(), part)
	if err != nil {
		return err
	}
	after, err := counters()
	if err != nil {
		return err
	}
	delivered := float64(consumers.Received() * largeBatches.MessageBytes)
	stored := delivered / float64(o.count)
	o.figures.add(fanOutFigure(which, o.count, readsPerByte), (after[0]-before[0])/stored)
	o.figures.add(fanOutFigure(which, o.count, allocatedPerByte), (after[1]-before[1])/stored)
	o.figures.add(fanOutFigure(which, o.count, megabytesPerSecond), delivered/c.seconds/1e6)
	o.figures.add(fanOutFigure(which, o.count, serverSecondsPerGigabyte), c.cpu[0]/(delivered/1e9))
	return nil
}

func fanOutTable(b backlog, f figures) markdown.Table {
	t := markdown.Table{
		Title:  "Subscriptions on one topic, " + describe(b.shape),
		Header: []string{"subscriptions", "bookie bytes read per byte", "bytes allocated per byte", "MB/s delivered", "server CPU s per GB delivered"},
		Note:   fmt.Sprintf("The cold backlog is %v, and the live topic gets a quarter of that. A byte is one of payload, counted once.", units.Size(b.bytesEach())),
	}
	for _, which := range []string{coldCase, liveCase} {
		for _, count := range []int{1, manySubscriptions} {
			of := func(figure string) string { return fanOutFigure(which, count, figure) }
			t.Add(f.row(fmt.Sprintf("%d %s", count, which), of(readsPerByte), of(allocatedPerByte), of(megabytesPerSecond), of(serverSecondsPerGigabyte))...)
		}
	}
	return t
}

func judgeFanOut(s sizes, f figures) (verdicts []verdict) {
	isFullSize := s.backlog >= full.backlog
	for _, which := range []string{coldCase, liveCase} {
		reads := stats.Median(f[fanOutFigure(which, manySubscriptions, readsPerByte)])
		added := slices.Clone(f[fanOutFigure(which, manySubscriptions, allocatedPerByte)])
		for round, alone := range f[fanOutFigure(which, 1, allocatedPerByte)] {
			added[round] = (added[round] - alone) / (manySubscriptions - 1)
		}
		allocated, subject := stats.Median(added), fmt.Sprintf("%d %s subscriptions: ", manySubscriptions, which)
		verdicts = append(verdicts,
			verdict{subject + "storage reads of each byte", fmt.Sprint("at most ", mostReads), reads, "", reads <= mostReads, isFullSize},
			verdict{subject + "bytes allocated per byte for each further one", fmt.Sprint("under ", mostAllocated), allocated, "", allocated < mostAllocated, isFullSize})
	}
	return verdicts
}
