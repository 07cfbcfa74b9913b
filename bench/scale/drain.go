package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/swarm"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/internal/units"
)

const (
	// drainedPerRound of the interleaved topics are drained one after another, since one is soon over.
	drainedPerRound = 8
	// A drain counts as cold if the server took this much of it from the disk while the clock ran.
	coldShare = 0.9

	leanConsumer, stockConsumer = "lean", "stock"
)

// The ends of figures' names.
const (
	megabytesPerSecond       = " MB/s"
	percentOfDisk            = " % of disk"
	diskPerByte              = " disk bytes"
	serverSecondsPerGigabyte = " server CPU"
	clientSecondsPerGigabyte = " client CPU"
)

// drain reads a backlog from a restarted server and a cold page cache.
type drain struct {
	shape         swarm.Shape
	isInterleaved bool
}

// backlog is topics that were filled together.
type backlog struct {
	shape       swarm.Shape
	topics      []string
	entriesEach int64
}

func (b backlog) bytesEach() int64    { return b.entriesEach * b.shape.Bytes() }
func (b backlog) messagesEach() int64 { return b.entriesEach * b.shape.Messages }

func (t *trial) storeBacklog(ctx context.Context, shape swarm.Shape, topics int, bytes int64) (backlog, error) {
	b := backlog{shape, numbered("backlog", topics), bytes / int64(topics) / shape.Bytes()}
	defer host.SettleDisk() // Dirty pages cannot be evicted.
	return b, t.withStopped(ctx, "data", func(ctx context.Context, s standalone) error {
		_, err := t.timed(ctx, "fill", s.nodes(), func() error { return fill(ctx, s.PulsarURL, b.topics, shape, b.entriesEach) })
		return err
	})
}

func (d drain) run(ctx context.Context, t *trial) (report, error) {
	topics, bytes := 1, t.backlog
	if d.isInterleaved {
		topics, bytes = t.interleavedTopics, t.interleaved
	}
	b, err := t.storeBacklog(ctx, d.shape, topics, bytes)
	if err != nil {
		return report{}, err
	}
	probe, f := diskProbe(filepath.Join(t.scratch, "probe")), figures{}
	if err := probe.write(bytes); err != nil {
		return report{}, err
	}
	for round := range t.rounds {
		limits, err := probe.bestRead()
		if err != nil {
			return report{}, err
		}
		for mode, rate := range limits {
			f.add(mode, rate/1e6)
		}
		consumers := []string{leanConsumer}
		if round == 0 {
			consumers = append(consumers, stockConsumer) // It is slow, and is not judged.
		}
		for i, consumer := range consumers {
			err := t.withStopped(ctx, "data", func(ctx context.Context, s standalone) error {
				return t.profiled(ctx, consumer, s.nodes(), func() error {
					return b.drainSome(ctx, s, consumer, spreadOver(b.topics, drainedPerRound, 2*round+i), bestOf(limits), f)
				})
			})
			if err != nil {
				return report{}, fmt.Errorf("the %s consumer: %w", consumer, err)
			}
		}
	}
	return report{[]markdown.Table{b.table(f)}, []verdict{d.judge(t.sizes, f)}}, nil
}

// spreadOver picks topics that lie far apart, and others for each turn.
func spreadOver(topics []string, count, turn int) (picked []string) {
	count = min(count, len(topics))
	for i := range count {
		picked = append(picked, topics[(i*len(topics)/count+turn)%len(topics)])
	}
	return picked
}

func (b backlog) drainSome(ctx context.Context, s standalone, consumer string, topics []string, diskLimit float64, f figures) error {
	var seconds, serverCPU, clientCPU, fromDisk float64
	clocked := func(part func() error) error {
		if err := host.Evict(s.dir); err != nil {
			return err
		}
		before := host.ReadBytes(s.pid)
		c, err := measure(s.nodes(), part)
		seconds, serverCPU, clientCPU, fromDisk = seconds+c.seconds, serverCPU+c.cpu[0], clientCPU+c.clientCPU, fromDisk+host.ReadBytes(s.pid)-before
		return err
	}
	drainOne := b.drainLean
	if consumer == stockConsumer {
		drainOne = b.drainStock
	}
	for _, topic := range topics {
		if err := drainOne(ctx, s, admin.Topic{Broker: s.api, Name: topic}, clocked); err != nil {
			return err
		}
	}
	bytes := float64(b.bytesEach()) * float64(len(topics))
	f.add(consumer+megabytesPerSecond, bytes/seconds/1e6)
	f.add(consumer+percentOfDisk, 100*bytes/seconds/diskLimit)
	f.add(consumer+diskPerByte, fromDisk/bytes)
	// CPU is counted in ticks of 10 ms, which is longer than one of many topics takes.
	if len(b.topics) == 1 {
		f.add(consumer+serverSecondsPerGigabyte, serverCPU/(bytes/1e9))
		f.add(consumer+clientSecondsPerGigabyte, clientCPU/(bytes/1e9))
	}
	harness.Progress("  %s: %s MB/s, and the disk %s", consumer, markdown.Number(bytes/seconds/1e6), markdown.Number(diskLimit/1e6))
	return nil
}

func (b backlog) drainLean(ctx context.Context, s standalone, topic admin.Topic, clocked func(func() error) error) error {
	client := newClient(ctx, s.PulsarURL)
	defer client.Close()
	consumers, err := client.Subscribe([]swarm.Subscription{{Topic: topic.Name, Name: subscriptionName}}, b.shape)
	if err != nil {
		return err
	}
	err = clocked(func() error {
		consumers.Start()
		return consumers.Await(fromEach(b.messagesEach()))
	})
	if err != nil {
		return err
	}
	client.Close()
	return topic.Unsubscribe(ctx, subscriptionName)
}

// drainStock has subscribing on the clock, because that client starts to fetch at once. Loading the topic is not.
func (b backlog) drainStock(ctx context.Context, s standalone, topic admin.Topic, clocked func(func() error) error) error {
	if _, err := topic.Backlogs(ctx); err != nil {
		return err
	}
	arrivals, stop := message.NewArrivals(int(b.shape.MessageBytes), nil), func() {}
	err := clocked(func() error {
		stopConsumer, err := s.OnTopic(topic.Name, system.PulsarSettings{}).Subscribe(ctx, arrivals)
		if err != nil {
			return err
		}
		stop = stopConsumer
		return arrivals.Wait(ctx, b.messagesEach())
	})
	if stop(); err != nil {
		return err
	}
	return topic.Unsubscribe(ctx, "bench")
}

func (b backlog) table(f figures) markdown.Table {
	t := markdown.Table{
		Title:  fmt.Sprintf("Draining one cold topic of %v, %s", units.Size(b.bytesEach()), describe(b.shape)),
		Header: []string{"reader", "MB/s", "% of the disk's best", "disk bytes per byte", "server CPU s per GB", "client CPU s per GB"},
	}
	if len(b.topics) > 1 {
		t.Title = fmt.Sprintf("Draining one of %d cold, interleaved topics of %s MiB, %s", len(b.topics), markdown.Number(float64(b.bytesEach())/mebibyte), describe(b.shape))
		t.Note = fmt.Sprintf("A round drains %d of them one after another, with the page cache emptied between.", min(drainedPerRound, len(b.topics)))
	}
	for _, c := range []string{leanConsumer, stockConsumer} {
		t.Add(f.row("the "+c+" consumer", c+megabytesPerSecond, c+percentOfDisk, c+diskPerByte, c+serverSecondsPerGigabyte, c+clientSecondsPerGigabyte)...)
	}
	for _, mode := range slices.Sorted(maps.Keys(readModes)) {
		t.Add("one file, "+mode, f.summary(mode), "", "", "", "")
	}
	return t
}

func (d drain) judge(s sizes, f figures) verdict {
	what, least, isFullSize := "1 topic", 70.0, s.backlog >= full.backlog
	if d.isInterleaved {
		what, least = fmt.Sprintf("1 of %d interleaved", s.interleavedTopics), 30
		isFullSize = s.interleaved >= full.interleaved && s.interleavedTopics >= full.interleavedTopics
	}
	share := stats.Median(f[leanConsumer+percentOfDisk])
	if !(slices.Min(f[leanConsumer+diskPerByte]) >= coldShare) {
		share = math.NaN()
	}
	return verdict{fmt.Sprintf("cold drain of %s, %s", what, describe(d.shape)), fmt.Sprintf("at least %.0f%% of the disk", least), share, "%", share >= least, isFullSize}
}
