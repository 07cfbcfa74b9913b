package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/swarm"
	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/units"
)

const bySearch, byDrain = "a search", "the lean consumer"

// runSearch reads the same cold backlog by turns with a search that finds nothing, and with a consumer.
func runSearch(ctx context.Context, t *trial) (r report, _ error) {
	table := markdown.Table{
		Title:  fmt.Sprintf("Searching a cold topic of %v by key, and draining it", units.Size(t.backlog/2)),
		Header: []string{"entries", "search, MB/s", "drain, MB/s", "search: server CPU s per GB", "drain: server CPU s per GB"},
	}
	for _, shape := range []swarm.Shape{largeBatches, unbatched} {
		b, err := t.storeBacklog(ctx, shape, 1, t.backlog/2)
		f := figures{}
		for round := 0; round < t.rounds && err == nil; round++ {
			err = t.withStopped(ctx, "data", func(ctx context.Context, s standalone) error { return b.searchAndDrain(ctx, s, round, f) })
		}
		if err := errors.Join(err, t.discard("data")); err != nil {
			return r, err
		}
		table.Add(f.row(describe(shape), bySearch+megabytesPerSecond, byDrain+megabytesPerSecond, bySearch+serverSecondsPerGigabyte, byDrain+serverSecondsPerGigabyte)...)
		times := stats.Median(f[bySearch+megabytesPerSecond]) / stats.Median(f[byDrain+megabytesPerSecond])
		r.verdicts = append(r.verdicts, verdict{"a search to a drain, " + describe(shape), "at least 1x", times, "x", times >= 1, t.backlog >= full.backlog})
	}
	r.tables = []markdown.Table{table}
	return r, nil
}

func (b backlog) searchAndDrain(ctx context.Context, s standalone, round int, f figures) error {
	topic := admin.Topic{Broker: s.api, Name: b.topics[0]}
	if _, err := topic.Backlogs(ctx); err != nil { // It loads the topic.
		return err
	}
	for _, reader := range harness.Rotated([]string{bySearch, byDrain}, round) {
		clocked := func(part func() error) error {
			if err := host.Evict(s.dir); err != nil {
				return err
			}
			c, err := measure(s.nodes(), part)
			f.add(reader+megabytesPerSecond, float64(b.bytesEach())/c.seconds/1e6)
			f.add(reader+serverSecondsPerGigabyte, c.cpu[0]/(float64(b.bytesEach())/1e9))
			return err
		}
		var err error
		if reader == bySearch {
			err = clocked(func() error { return b.search(ctx, s) })
		} else {
			err = b.drainLean(ctx, s, topic, clocked)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b backlog) search(ctx context.Context, s standalone) error {
	const read = "varve_bookie_read_bytes_total"
	before, err := s.api.Metric(ctx, read)
	if err != nil {
		return err
	}
	err = queuewire.Follow(queuewire.Search{Key: new("absent")}.Query(), 0, func(query url.Values) (page queuewire.Page, err error) {
		return page, s.api.Get(ctx, "/admin/v2/persistent/public/default/"+b.topics[0]+"/find?"+query.Encode(), &page)
	}, func(queuewire.Page) error { return nil })
	after, metricErr := s.api.Metric(ctx, read)
	if err == nil && metricErr == nil && after-before < float64(b.bytesEach()) {
		err = fmt.Errorf("the search read only %.0f of %d bytes from the bookie", after-before, b.bytesEach())
	}
	return errors.Join(err, metricErr)
}
