package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	livePerSecond = 1000
	// fullLiveSamples is the fewest that are judged. A p99 then rests on 40.
	fullLiveSamples = 4000
)

func (o options) liveSamples() int { return max(1, int(o.duration.Seconds()*livePerSecond*8/5)) }

// liveTopic is steady traffic beside a history.
type liveTopic struct {
	flow *flow.Flow
	mu   sync.Mutex
	// arrived is by the messages' numbers.
	arrived []time.Time
}

// measureLive takes as many turns as give enough samples, because one offload is over too soon.
func (m measurement) measureLive(ctx context.Context, into sample) error {
	millis := map[metric][]float64{}
	for turn := m.round; len(millis[liveOffloadMillis]) < m.liveSamples(); turn++ {
		err := m.withHistory(ctx, m.backlogBytes(), 1, func(ctx context.Context, h history) error {
			return h.onLoaded(ctx, h.minio, func(ctx context.Context, server *system.Server) error {
				return h.takeLiveTurn(ctx, server, turn, millis)
			})
		})
		if err != nil {
			return err
		}
	}
	for phase, latencies := range millis {
		into[phase] = stats.Percentile(latencies, 99)
	}
	return nil
}

func (h history) takeLiveTurn(ctx context.Context, server *system.Server, turn int, millis map[metric][]float64) error {
	live, err := h.openLiveTopic(ctx, server)
	if err != nil {
		return err
	}
	defer live.flow.Close()
	if _, err := live.during(ctx, func() error { return harness.Sleep(ctx, h.warmUp()) }); err != nil {
		return err
	}
	latencies, err := live.during(ctx, func() error { return historyOn(server).Offload(ctx) })
	if err != nil {
		return err
	}
	millis[liveOffloadMillis] = append(millis[liveOffloadMillis], latencies...)

	object := h.plain("plain")
	if err := errors.Join(h.releaseAndCollect(ctx, server), object.WriteFile()); err != nil {
		return err
	}
	span := time.Duration(len(latencies)) * time.Second / livePerSecond
	work := map[metric]func() error{
		liveAloneMillis:  func() error { return harness.Sleep(ctx, span) },
		liveReplayMillis: repeatedFor(span, func() error { return h.replay(ctx, server) }),
		livePutMillis:    func() error { return object.Put(ctx, h.minio) },
		liveGetMillis:    repeatedFor(span, func() error { return object.Get(ctx, h.minio) }),
	}
	for _, phase := range append(harness.Rotated([]metric{liveAloneMillis, liveReplayMillis}, turn), livePutMillis, liveGetMillis) {
		measure := func() error {
			harness.Settle()
			latencies, err := live.during(ctx, work[phase])
			millis[phase] = append(millis[phase], latencies...)
			return err
		}
		if phase == liveReplayMillis {
			err = h.fromStore(ctx, server, measure)
		} else {
			err = measure()
		}
		if err != nil {
			return fmt.Errorf("measuring %s: %w", phase, err)
		}
	}
	return nil
}

// repeatedFor lets the last pass finish, so that all of it is checked.
func repeatedFor(span time.Duration, pass func() error) func() error {
	return func() (err error) {
		for start := time.Now(); err == nil && time.Since(start) < span; {
			err = pass()
		}
		return err
	}
}

func (m measurement) openLiveTopic(ctx context.Context, server *system.Server) (live *liveTopic, err error) {
	live, m.mode = &liveTopic{}, m.system.Unbatched
	live.flow, err = m.openFlow(ctx, server, message.NewArrivals(m.workload.payloadBytes, func(int64) {
		live.mu.Lock()
		defer live.mu.Unlock()
		live.arrived = append(live.arrived, time.Now())
	}))
	return live, err
}

// during gives the latency of every message that was due while work ran, and of no other.
func (l *liveTopic) during(ctx context.Context, work func() error) (millis []float64, err error) {
	var (
		workErr error
		endedAt time.Time
	)
	first, plan, ended := l.flow.Sent, flow.Schedule{Start: time.Now(), PerSecond: livePerSecond}, make(chan struct{})
	go func() {
		defer close(ended)
		workErr = work()
		endedAt = time.Now()
	}()
	isAfterWork := func(due time.Time) bool {
		select {
		case <-ended:
			return due.After(endedAt)
		default:
			return false
		}
	}
	for i := 0; err == nil; i++ {
		if host.SleepUntil(plan.Due(i)); isAfterWork(plan.Due(i)) {
			break
		}
		err = l.flow.Send(ctx)
	}
	<-ended
	if err := errors.Join(err, workErr, l.flow.Finish(ctx)); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return plan.LatencyMillis(l.arrived[first:]), nil
}
