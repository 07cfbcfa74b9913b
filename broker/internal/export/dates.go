package export

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
)

// parallelDates bounds the reads that scrapes have under way, those that earlier ones gave up waiting for included.
const parallelDates = 16

// dates remembers when the first entry of each named backlog fell due, so that one which stands still is read once.
type dates struct {
	known map[subject]*date
	turns chan struct{}
}

type date struct {
	loaded time.Time
	first  entry.Number
	// millis is zero until it is known. failed means that it may be asked for again.
	millis atomic.Int64
	failed atomic.Bool
}

func newDates() *dates { return &dates{turns: make(chan struct{}, parallelDates)} }

// settle makes the lags of what is named exact. One that it cannot date before ctx ends keeps the least age that it can have.
func (ds *dates) settle(ctx context.Context, answers []answer, isNamed func(subject) bool) {
	before, lags := ds.known, map[*topic.Lag]*date{}
	ds.known = make(map[subject]*date, len(before))
	var asked []chan struct{}
	settle := func(a *answer, it subject, lag *topic.Lag) {
		if lag.Millis == 0 || !isNamed(it) {
			return
		}
		d := before[it]
		if d == nil || d.first != lag.First || !d.loaded.Equal(a.view.In.Since) || d.failed.Load() {
			d = &date{loaded: a.view.In.Since, first: lag.First}
			over := ds.ask(ctx, a, d)
			if over == nil {
				return
			}
			asked = append(asked, over)
		}
		ds.known[it], lags[lag] = d, d
	}
	for i := range answers {
		a := &answers[i]
		for _, s := range a.view.subscriptions {
			settle(a, a.view.part(ofSubscription, s.Name), &s.Lag)
		}
		for _, l := range a.view.links {
			settle(a, a.view.part(ofLink, l.Cluster), &l.Lag)
		}
	}
	for _, over := range asked {
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
	for lag, d := range lags {
		if millis := d.millis.Load(); millis != 0 {
			lag.Millis = millis
		}
	}
}

// ask returns nil if ctx ends before its turn.
func (ds *dates) ask(ctx context.Context, t Topic, d *date) (over chan struct{}) {
	if ctx.Err() != nil {
		return nil
	}
	select {
	case ds.turns <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	over = make(chan struct{})
	t.Date(d.first, func(millis int64) {
		d.millis.Store(millis)
		d.failed.Store(millis == 0)
		<-ds.turns
		close(over)
	})
	return over
}
