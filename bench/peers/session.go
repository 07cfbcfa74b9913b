package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/bench/internal/system"
)

// session is one running server.
type session struct {
	*comparison
	peer   peer.Peer
	server *system.Server
	// readySeconds is from its launch until a first message was confirmed.
	readySeconds float64
	// abort kills it, which frees even a client that heeds no context.
	abort context.CancelCauseFunc
	// topics counts those made so far.
	topics int
	// spent are those that wait to be deleted, and spentBytes their payloads.
	spent      []peer.Topic
	spentBytes int64
	// onTimedPart, if set, is called as a part that counts begins.
	onTimedPart func(ctx context.Context, name string) (awaitEnd func() error)
}

func (c *comparison) withServer(ctx context.Context, p peer.Peer, dir string, use func(context.Context, *session) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	launched := time.Now()
	server, err := p.Start(ctx, dir)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer server.Kill()

	whileAlive, cancel := server.WhileAlive(ctx)
	defer cancel()
	s := &session{comparison: c, peer: p, server: server, abort: abort}
	if err = s.publishFirst(whileAlive, launched); err == nil {
		err = use(whileAlive, s)
	}
	if err != nil {
		// A signal or a dead server explains more than what the client made of it.
		return cmp.Or(context.Cause(ctx), context.Cause(whileAlive), err)
	}
	if p.Name == peer.Varve {
		return server.Stop() // Only Varve is started again in the same directory.
	}
	return nil
}

// watch aborts the session unless it is called off in time. Only a hang comes near that.
func (s *session) watch() (callOff func() bool) {
	lifetime := time.Minute + 30*s.duration
	return time.AfterFunc(lifetime, func() { s.abort(fmt.Errorf("a measurement was not finished after %v", lifetime)) }).Stop
}

func (s *session) publishFirst(ctx context.Context, launched time.Time) error {
	defer s.watch()()
	client := s.peer.Clients[0]
	topic, err := client.Open(ctx, s.server, "first")
	if err != nil {
		return err
	}
	f, err := flow.Open(ctx, topic, startup.PayloadBytes, client.Unbatched[0], nil)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.SendFlatOut(ctx, 0, 1)
	s.readySeconds = time.Since(launched).Seconds()
	return err
}

// trial is a workload on a new topic.
type trial struct {
	client   peer.Client
	workload flow.Workload
	mode     system.Mode
	// onArrival may be nil.
	onArrival func(sequence int64)
	// drained, unless it is nil, takes the figures of reading the topic back.
	drained figures
}

// run has drive publish. It then fails unless every message has arrived once and in order, at the live consumer or else
// by reading the topic back, and discards the topic.
func (s *session) run(ctx context.Context, t trial, drive func(*flow.Flow) error) error {
	if err := s.checkDisk(s.bytesForOne()); err != nil {
		return err
	}
	harness.Settle()
	defer s.watch()()
	s.topics++
	topic, err := t.client.Open(ctx, s.server, fmt.Sprintf("bench-%d", s.topics))
	if err != nil {
		return err
	}
	arrivals, readsBack := message.NewArrivals(t.workload.PayloadBytes, t.onArrival), !t.workload.Live && s.peer.Stores
	if readsBack && t.client.NeedsSubscription {
		stop, err := topic.Subscribe(ctx, arrivals)
		if err != nil {
			return err
		}
		stop()
	}
	var live *message.Arrivals
	if t.workload.Live {
		live = arrivals
	}
	f, err := flow.Open(ctx, topic, t.workload.PayloadBytes, t.mode, live)
	if err != nil {
		return err
	}
	if err = drive(f); err == nil {
		err = f.Finish(ctx)
	}
	if f.Close(); err == nil && readsBack {
		err = s.readBack(ctx, t, topic, arrivals, f.Sent)
	}
	if err == nil && (readsBack || t.workload.Live) {
		// A repeat may have come after the last message.
		err = arrivals.Wait(ctx, f.Sent)
	}
	if err != nil {
		return err
	}
	return s.discard(ctx, topic, f.Sent*int64(t.workload.PayloadBytes))
}

// readBack times subscribing too, because a client starts to fetch at once.
func (s *session) readBack(ctx context.Context, t trial, topic peer.Topic, arrivals *message.Arrivals, sent int64) error {
	stopConsumer := func() {}
	defer func() { stopConsumer() }()
	read := func() (int64, error) {
		stop, err := topic.Subscribe(ctx, arrivals)
		if err != nil {
			return 0, err
		}
		stopConsumer = stop
		return sent, arrivals.Wait(ctx, sent)
	}
	if t.drained == nil {
		_, err := read()
		return err
	}
	t.drained[backlogMiB] = float64(sent) * float64(t.workload.PayloadBytes) / (1 << 20)
	return s.timed(ctx, t.client, flow.Drain, t.drained, read)
}

// timed runs the part that counts, which returns how many messages it moved.
func (s *session) timed(ctx context.Context, client peer.Client, w flow.Workload, into figures, part func() (int64, error)) (err error) {
	if s.onTimedPart != nil {
		awaitEnd := s.onTimedPart(ctx, w.Name+"-"+client.Name)
		defer func() { err = errors.Join(err, awaitEnd()) }()
	}
	cpuBefore, start := s.server.Total(host.CPUSeconds), time.Now()
	messages, err := part()
	if err != nil {
		return err
	}
	into[messagesPerSecond] = float64(messages) / time.Since(start).Seconds()
	into[cpuPerMillion] = (s.server.Total(host.CPUSeconds) - cpuBefore) / float64(messages) * 1e6
	into[cpuPerGB] = into[cpuPerMillion] * 1e3 / float64(w.PayloadBytes)
	return nil
}

func (s *session) cell(w flow.Workload, client peer.Client) cell {
	return cellOf(w, contender{s.peer.Name, client.Name})
}

// recordOwn is for figures of the server, whatever its client.
func (s *session) recordOwn(w flow.Workload, measured figures) {
	s.record(sample{cell: cellOf(w, contender{Peer: s.peer.Name}), Figures: measured})
}

// maxMessages is what -max-bytes allows.
func (s *session) maxMessages(w flow.Workload) int64 { return s.maxBytes / int64(w.PayloadBytes) }
