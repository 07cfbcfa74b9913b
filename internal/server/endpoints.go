package server

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// endpoints are a process's HTTP server, and its gRPC server if it has one. They are up
// while the role is still waiting for etcd, and say that it is not ready.
type endpoints struct {
	http    *http.Server
	grpc    *grpc.Server
	health  *health.Server
	role    atomic.Pointer[role]
	serving sync.WaitGroup
}

// role is what a running role adds to its endpoints.
type role struct {
	routes http.Handler
	ready  func() bool
}

func serveEndpoints(on listeners, guard func(http.Handler) http.Handler, registry *prometheus.Registry, profiling bool, logger *slog.Logger) *endpoints {
	e := &endpoints{grpc: grpc.NewServer(), health: health.NewServer()}
	grpc_health_v1.RegisterHealthServer(e.grpc, e.health)
	e.health.SetServingStatus("", grpc_health_v1.HealthCheckResponse_NOT_SERVING)

	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if running := e.role.Load(); running != nil {
			running.routes.ServeHTTP(w, r)
		} else {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	})
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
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
	if profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	e.http = &http.Server{
		Handler: guard(mux), ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}

	e.serving.Go(func() {
		if err := e.http.Serve(on.http); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP server has stopped", "error", err)
		}
	})
	if on.grpc == nil {
		return e
	}
	e.serving.Go(func() {
		if err := e.grpc.Serve(on.grpc); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			logger.Error("the gRPC server has stopped", "error", err)
		}
	})
	return e
}

func (e *endpoints) markRunning(routes http.Handler, ready func() bool) {
	e.role.Store(&role{routes, ready})
	e.health.Resume()
}

func (e *endpoints) markStopping() {
	e.role.Store(&role{e.role.Load().routes, func() bool { return false }})
	e.health.Shutdown()
}

func (e *endpoints) close() error {
	e.grpc.Stop()
	err := e.http.Close()
	e.serving.Wait()
	return err
}
