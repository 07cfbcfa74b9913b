package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/traffic"
)

const failoverTopics = 100

func failoverTopicNames() (names []string) {
	for i := range failoverTopics {
		names = append(names, fmt.Sprintf("topic-%03d", i))
	}
	return names
}

// scene is a cluster under steady traffic, for an event to happen to.
type scene struct {
	cluster *cluster.Cluster
	traffic *traffic.Traffic
	// unlisted is the broker that the client's URL leaves out, if any.
	unlisted *cluster.Broker
	// watch is how long receipts are watched after the event's last step.
	watch    time.Duration
	timeline *slog.Logger
}

func (m measurement) measureFailover(ctx context.Context, into sample) (err error) {
	logs := &logFiles{dir: m.logDir}
	defer func() { err = errors.Join(err, logs.close()) }()
	e := eventOf(m.workload)
	c, err := cluster.Start(ctx, cluster.Config{Layout: e.layout, Binary: m.varve, Dir: m.dataDir, LogOf: logs.create})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer c.Kill()
	whileAlive, cancel := c.WhileAlive(ctx)
	defer cancel()

	s := &scene{cluster: c, watch: m.watch}
	if err := s.play(whileAlive, e, logs, into); err != nil {
		// A signal or a dead server explains more than what the client made of it.
		return cmp.Or(context.Cause(whileAlive), err)
	}
	return nil
}

func (s *scene) play(ctx context.Context, e event, logs *logFiles, into sample) (err error) {
	if s.timeline, err = logs.logger("timeline"); err != nil {
		return err
	}
	clientLog, err := logs.logger("clients")
	if err != nil {
		return err
	}
	url := s.cluster.URL()
	if e.oneAddress {
		if s.unlisted, _, err = s.busiestBroker(ctx); err != nil {
			return err
		}
		url = s.cluster.PeerOf(s.unlisted).URL()
	}
	if s.traffic, err = traffic.Start(ctx, url, failoverTopicNames(), clientLog); err != nil {
		return err
	}
	defer s.traffic.Close()
	if err := s.warmUp(ctx); err != nil {
		return err
	}

	gaps, err := e.happen(s, ctx)
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		s.timeline.Info("longest gap", "topic", gap.Topic, "from", gap.Start, "length", gap.Length)
	}
	if err := s.traffic.AwaitProgress(); err != nil {
		return err
	}
	s.mark("reading back")
	tally, err := s.traffic.Finish(s.cluster.URL())
	if err != nil {
		return err
	}
	into[gapSeconds], into[failedSends] = gaps[0].Length.Seconds(), float64(tally.FailedSends)
	into[storedAgain], into[deliveredAgain] = float64(tally.StoredAgain), float64(tally.DeliveredAgain)
	return nil
}

// warmUp lasts until acknowledgements have been saved, so that each topic has a state
// ledger to recover as well as its data.
func (s *scene) warmUp(ctx context.Context) error {
	if err := s.traffic.AwaitProgress(); err != nil {
		return err
	}
	return harness.Sleep(ctx, max(time.Second, s.watch/4))
}

// mark notes a step that is about to be taken, and returns the time.
func (s *scene) mark(step string) time.Time {
	s.timeline.Info(step)
	return time.Now()
}

func (s *scene) busiestBroker(ctx context.Context) (*cluster.Broker, []string, error) {
	owner, owned, err := s.cluster.Busiest(ctx, failoverTopicNames())
	if err == nil {
		s.timeline.Info("found the busiest broker", "broker", owner.Name, "topics", len(owned))
	}
	return owner, owned, err
}

// gapsSince watches for a while longer, and then until every gap has ended.
func (s *scene) gapsSince(ctx context.Context, start time.Time, watch time.Duration) ([]traffic.Gap, error) {
	if err := harness.Sleep(ctx, watch); err != nil {
		return nil, err
	}
	// A stall that outlasts the watch may be followed by another while the backlog clears.
	if err := s.traffic.AwaitProgress(); err != nil {
		return nil, err
	}
	end := s.mark("every topic has caught up")
	if err := s.traffic.AwaitProgress(); err != nil {
		return nil, err
	}
	return s.traffic.Gaps(start, end)
}
