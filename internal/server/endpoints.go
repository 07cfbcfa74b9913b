package server

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

type listeners struct {
	pulsar, http, grpc net.Listener
}

func listenAll(addresses Addresses, started *cleanups) (all listeners, err error) {
	for _, wanted := range []struct {
		flag, address string
		listener      *net.Listener
	}{{"--pulsar-addr", addresses.Pulsar, &all.pulsar}, {"--http-addr", addresses.HTTP, &all.http}, {"--grpc-addr", addresses.GRPC, &all.grpc}} {
		if *wanted.listener, err = listen(wanted.flag, wanted.address); err != nil {
			return listeners{}, err
		}
		started.add((*wanted.listener).Close)
	}
	return all, nil
}

func listen(flag, address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%s %q is not an address; write it as host:port", flag, address)
	}
	listener, err := net.Listen("tcp", address)
	if err == nil {
		return listener, nil
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the address is already in use; stop what has it, or choose another with %s", address, flag)
	}
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err
	}
	return nil, fmt.Errorf("cannot listen on %s (%s): %w", address, flag, err)
}

// endpoints are the HTTP and gRPC servers.
type endpoints struct {
	http     *http.Server
	grpc     *grpc.Server
	health   *health.Server
	stopping atomic.Bool
	serving  sync.WaitGroup
}

func serveEndpoints(on listeners, registry *prometheus.Registry, admin http.Handler, profiling bool, logger *slog.Logger) *endpoints {
	e := &endpoints{grpc: grpc.NewServer(), health: health.NewServer()}
	grpc_health_v1.RegisterHealthServer(e.grpc, e.health)

	mux := http.NewServeMux()
	mux.Handle("/", admin)
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /metrics/{$}", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if e.stopping.Load() {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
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
		Handler: mux, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}

	e.serving.Go(func() {
		if err := e.http.Serve(on.http); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP server has stopped", "error", err)
		}
	})
	e.serving.Go(func() {
		if err := e.grpc.Serve(on.grpc); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			logger.Error("the gRPC server has stopped", "error", err)
		}
	})
	return e
}

func (e *endpoints) markStopping() {
	e.stopping.Store(true)
	e.health.Shutdown()
}

func (e *endpoints) close() error {
	e.grpc.Stop()
	err := e.http.Close()
	e.serving.Wait()
	return err
}
