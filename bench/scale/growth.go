package main

import (
	"context"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/swarm"
)

// entriesPerLedger is forced on the server where ledgers are what grows.
const entriesPerLedger = 10

// dimension is one thing that grows, while the rest stays.
type dimension struct {
	title, unit string
	usual       int
	layout      func(size int) layout
}

type layout struct {
	topics, subscriptionsEach int
	// entriesEach is even.
	entriesEach int64
	// ledgersEach is zero where they have their default size.
	ledgersEach int
}

var (
	growingTopics = dimension{"topics", "topic", 500, func(size int) layout {
		return layout{topics: size, subscriptionsEach: 1, entriesEach: 10}
	}}
	growingSubscriptions = dimension{"subscriptions on one topic", "subscription", 500, func(size int) layout {
		return layout{topics: 1, subscriptionsEach: size, entriesEach: 100}
	}}
	growingBacklog = dimension{"entries of backlog", "entry", 200_000, func(size int) layout {
		return layout{topics: 1, subscriptionsEach: 1, entriesEach: int64(size + size%2)}
	}}
	growingLedgers = dimension{"ledgers of one topic", "ledger", 200, func(size int) layout {
		return layout{topics: 1, subscriptionsEach: 1, entriesEach: int64(size) * entriesPerLedger, ledgersEach: size}
	}}
)

func (d dimension) run(ctx context.Context, t *trial) (report, error) {
	usual := max(d.usual*t.growthPct/100, 1)
	atUsual, atTenfold := figures{}, figures{}
	for round := range t.rounds {
		if err := newLife(t, d, usual, atUsual).live(ctx, round); err != nil {
			return report{}, err
		}
		if err := newLife(t, d, growthFactor*usual, atTenfold).live(ctx, round); err != nil {
			return report{}, err
		}
	}
	return d.report(usual, atUsual, atTenfold), nil
}

// life takes one layout from its creation to its deletion.
type life struct {
	*trial
	layout
	size          int
	topicNames    []string
	subscriptions []swarm.Subscription
	figures       figures

	// halfway is after the first half of each topic's entries, and no later than the rest.
	halfway time.Time
	// emptyLive is the live memory of the server before it had anything.
	emptyLive float64
}

func newLife(t *trial, d dimension, size int, into figures) *life {
	l := &life{trial: t, layout: d.layout(size), size: size, figures: into}
	l.topicNames = numbered("growing", l.topics)
	for _, name := range numbered(subscriptionName, l.subscriptionsEach) {
		l.subscriptions = append(l.subscriptions, swarm.OnEach(l.topicNames, name)...)
	}
	return l
}

func (l *life) live(ctx context.Context, round int) error {
	data, flags := fmt.Sprintf("data-%d-%d", l.size, round), []string(nil)
	if l.ledgersEach > 0 {
		flags = append(flags, fmt.Sprint("--ledger-max-entries=", entriesPerLedger))
	}
	var restarted time.Time
	err := l.withStandalone(ctx, data, flags, func(ctx context.Context, s standalone) error {
		if err := l.beforeRestart(ctx, s); err != nil {
			return err
		}
		c, err := measure(nil, s.Stop)
		l.figures.add(stopping, c.seconds)
		restarted = time.Now()
		return err
	})
	if err != nil {
		return err
	}
	return l.withStandalone(ctx, data, flags, func(ctx context.Context, s standalone) error {
		l.figures.add(starting, time.Since(restarted).Seconds())
		return l.afterRestart(ctx, s)
	})
}

// operation gives a part that records its own time.
func (l *life) operation(ctx context.Context, s standalone, name string, do func() error) func() error {
	return func() error {
		c, err := l.timed(ctx, fmt.Sprint(name, " ", l.size), s.nodes(), do)
		l.figures.add(name, c.seconds)
		return err
	}
}

// liveMemory gives a part that records what is live beyond an empty server's.
func (l *life) liveMemory(ctx context.Context, s standalone, name string) func() error {
	return func() error {
		live, err := s.api.LiveBytes(ctx)
		l.figures.add(name, live-l.emptyLive)
		return err
	}
}

func (l *life) beforeRestart(ctx context.Context, s standalone) error {
	empty, err := footprintOf(ctx, s.node)
	if err != nil {
		return err
	}
	l.emptyLive = empty.live
	client := newClient(ctx, s.PulsarURL)
	defer client.Close()
	err = inTurn(
		l.operation(ctx, s, creating, func() error {
			_, err := client.Subscribe(l.subscriptions, small)
			return err
		}),
		l.operation(ctx, s, publishing, func() error { return l.publish(client) }),
		l.liveMemory(ctx, s, liveWhenFilled),
	)
	l.figures.add(peakWhenFilled, host.PeakResidentBytes(s.pid)-empty.resident)
	return err
}

func (l *life) publish(client *swarm.Client) error {
	producers, err := client.OpenProducers(l.topicNames, small, inFlight)
	if err != nil {
		return err
	}
	half := int64(l.topics) * l.entriesEach / 2
	if err := producers.Publish(half); err != nil {
		return err
	}
	// The broker's time is in milliseconds.
	l.halfway = time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	host.SleepUntil(l.halfway)
	return producers.Publish(half)
}

func (l *life) afterRestart(ctx context.Context, s standalone) error {
	client := newClient(ctx, s.PulsarURL)
	defer client.Close()
	var consumers *swarm.Consumers
	eachTopic := func(do func(admin.Topic) error) func() error {
		return func() error {
			return swarm.Each(ctx, l.topics, parallelAdminCalls, func(i int) error { return do(admin.Topic{Broker: s.api, Name: l.topicNames[i]}) })
		}
	}
	return inTurn(
		l.operation(ctx, s, loading, func() (err error) {
			consumers, err = client.Subscribe(l.subscriptions, small)
			return err
		}),
		l.liveMemory(ctx, s, liveWhenLoaded),
		l.operation(ctx, s, readingStats, eachTopic(func(topic admin.Topic) error {
			return inTurn(func() error { return l.checkBacklogs(ctx, topic, l.entriesEach) }, func() error { return l.checkLedgers(ctx, topic) })
		})),
		l.operation(ctx, s, draining, func() error {
			consumers.Start()
			return inTurn(func() error { return consumers.Await(fromEach(l.entriesEach)) }, consumers.SaveAcks)
		}),
		l.operation(ctx, s, leaving, func() error { return consumers.Close() }),
		l.operation(ctx, s, seeking, func() error {
			return swarm.Each(ctx, len(l.subscriptions), parallelAdminCalls, func(i int) error {
				return admin.Topic{Broker: s.api, Name: l.subscriptions[i].Topic}.Seek(ctx, l.subscriptions[i].Name, l.halfway)
			})
		}),
		eachTopic(func(topic admin.Topic) error { return l.checkBacklogs(ctx, topic, l.entriesEach/2) }),
		l.operation(ctx, s, deleting, eachTopic(func(topic admin.Topic) error { return topic.Delete(ctx) })),
	)
}

func (l *life) checkBacklogs(ctx context.Context, topic admin.Topic, wanted int64) error {
	backlogs, err := topic.Backlogs(ctx)
	if err != nil {
		return err
	}
	if len(backlogs) != l.subscriptionsEach {
		return fmt.Errorf("%s has %d subscriptions instead of %d", topic.Name, len(backlogs), l.subscriptionsEach)
	}
	for name, entries := range backlogs {
		if entries != wanted {
			return fmt.Errorf("subscription %s of %s has a backlog of %d instead of %d", name, topic.Name, entries, wanted)
		}
	}
	return nil
}

// checkLedgers allows for a few that took more entries while etcd was slow.
func (l *life) checkLedgers(ctx context.Context, topic admin.Topic) error {
	ledgers, err := topic.Ledgers(ctx)
	if err == nil && len(ledgers) < l.ledgersEach*9/10 {
		err = fmt.Errorf("%s has %d ledgers instead of %d", topic.Name, len(ledgers), l.ledgersEach)
	}
	return err
}
