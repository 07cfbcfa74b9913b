package server

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/policy"
)

// endpoints are a process's HTTP server, and its gRPC server if it has one. They are up
// while the role is still waiting for etcd, and say that it is not ready.
type endpoints struct {
	http    *http.Server
	grpc    *broker.GRPC
	role    atomic.Pointer[role]
	serving sync.WaitGroup
}

// role is what a running role adds to its endpoints.
type role struct {
	routes http.Handler
	ready  func() bool
	// topicMetrics is nil for a bookie.
	topicMetrics prometheus.Gatherer
}

func (r *running) serveEndpoints(t traits) *endpoints {
	e, on, logger := &endpoints{}, r.listeners, r.Logger
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if full := excessOf(r); full != nil {
			w.Header().Set("Connection", "close")
			refuse(w, http.StatusTooManyRequests, full.Error())
		} else if running := e.role.Load(); running != nil {
			running.routes.ServeHTTP(w, r)
		} else {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	})
	metrics := r.metricsHandler(e)
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /metrics/{$}", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if running := e.role.Load(); running == nil || !running.ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	r.addDebugRoutes(mux)
	e.http = &http.Server{
		Handler:           refuseWebPages(mux, !beyondLoopback(r.Addresses.HTTP), r.knownHosts(t)),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}

	limit := func() int64 { return policy.Defaults().MaxConnections }
	if on.grpc != nil {
		e.grpc = broker.ServeGRPC(on.grpc, logger, r.registry)
		limit = e.grpc.MaxConnections
	}
	limitConnections(e.http, limit, r.access.IsMember)
	e.serving.Go(func() {
		if err := e.http.Serve(on.http); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP server has stopped", "error", err)
		}
	})

	return e
}

func (e *endpoints) markRunning(running role) { e.role.Store(&running) }

func (e *endpoints) markStopping() {
	stopping := *e.role.Load()
	stopping.ready = func() bool { return false }
	e.role.Store(&stopping)
	e.grpc.MarkStopping()
}

func (e *endpoints) close() error {
	if e.grpc != nil {
		e.grpc.Close()
	}
	err := e.http.Close()
	e.serving.Wait()
	return err
}
