// Package pulsar speaks Apache Pulsar's binary protocol. It translates commands into
// calls on the service, and decides nothing about topics.
package pulsar

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pulsarwire"
)

var errShuttingDown = errors.New("the server is shutting down")

// Config is what a Server works with.
type Config struct {
	Service *service.Service
	Memory  *budget.Budget
	// MaxMessageBytes is at most pulsarwire.MaxMessageBytes.
	MaxMessageBytes int
	// KeepAlive is the silence after which a client is pinged. After twice that it is dropped.
	KeepAlive time.Duration
	// Relay has clients reach every broker through the address that they dialled.
	Relay bool
	// Dial reaches another broker.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Version is announced to clients.
	Version string
	Logger  *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Server serves one listener.
type Server struct {
	config   Config
	listener net.Listener
	stop     context.CancelCauseFunc
	stopping atomic.Bool
	workers  sync.WaitGroup
	// unpacking has a place for each batch that is being decompressed, which takes memory outside the budget.
	unpacking chan struct{}

	connections, relays        prometheus.Gauge
	dropped, pauses, overflows prometheus.Counter

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// Serve starts accepting connections.
func Serve(listener net.Listener, config Config) *Server {
	ctx, stop := context.WithCancelCause(context.Background())
	with := promauto.With(config.Metrics)
	s := &Server{
		config: config, listener: listener, stop: stop, conns: map[*conn]struct{}{}, unpacking: make(chan struct{}, runtime.GOMAXPROCS(0)),
		connections: with.NewGauge(prometheus.GaugeOpts{Name: "varve_pulsar_connections", Help: "Open client connections."}),
		relays:      with.NewGauge(prometheus.GaugeOpts{Name: "varve_pulsar_relays", Help: "Connections being passed on to another broker."}),
		dropped: with.NewCounter(prometheus.CounterOpts{
			Name: "varve_pulsar_dropped_connections_total", Help: "Connections closed for bad input, silence or stalling.",
		}),
		overflows: with.NewCounter(prometheus.CounterOpts{
			Name: "varve_pulsar_held_overflows_total", Help: "Times that a producer which a quota holds sent more than could be kept, and had to send it again.",
		}),
		pauses: with.NewCounter(prometheus.CounterOpts{
			Name: "varve_pulsar_read_pauses_total", Help: "Times that a connection was not read until memory came free.",
		}),
	}
	s.workers.Go(func() { s.accept(ctx) })
	s.workers.Go(func() { s.watch(ctx) })
	return s
}

func (s *Server) accept(ctx context.Context) {
	for failures := 0; ; {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Most often the process is out of file descriptors, which passes.
			if failures == 0 {
				s.config.Logger.Warn("cannot accept a connection", "error", err)
			}
			time.Sleep(loop.Backoff(failures))
			failures++
			continue
		}
		failures = 0
		c := newConn(ctx, s, socket)
		if count, limit := s.track(c), s.config.Service.Limits().MaxConnections; limit > 0 && int64(count) > limit {
			full := service.ErrTooManyConnections("Pulsar", limit)
			c.answer(noRequest, full)
			c.cancel(misconduct{full})
		}
		s.workers.Go(func() {
			c.serve()
			s.untrack(c)
		})
	}
}

func (s *Server) track(c *conn) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
	s.connections.Inc()
	return len(s.conns)
}

func (s *Server) untrack(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.connections.Dec()
}

// watch is the one timer for all connections.
func (s *Server) watch(ctx context.Context) {
	ticker := time.NewTicker(s.tick())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		conns := slices.Collect(maps.Keys(s.conns))
		s.mu.Unlock()
		for _, c := range conns {
			c.onTick()
		}
	}
}

// maxFrameBytes is what clients allow, having been told MaxMessageBytes. They hang up on a larger frame.
func (s *Server) maxFrameBytes() int {
	return s.config.MaxMessageBytes + pulsarwire.MaxFrameBytes - pulsarwire.MaxMessageBytes
}

func (s *Server) tick() time.Duration { return s.config.KeepAlive / keepAliveTicks }

// StopAccepting closes the listener, and leaves open connections alone.
func (s *Server) StopAccepting() {
	s.stopping.Store(true)
	_ = s.listener.Close()
}

// Close sends what is queued for each client, and hangs up. The topics must have ended.
func (s *Server) Close() {
	s.StopAccepting()
	s.stop(errShuttingDown)
	s.workers.Wait()
}
