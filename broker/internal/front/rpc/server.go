// Package rpc serves the gRPC API. PartitionService is the front itself: it translates streams into calls on
// the service, or passes them on to the owner. MessagingService is a client of that, on the caller's
// behalf, and AdminService of the admin routes.
package rpc

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// maxStreams bounds those of one connection. A producer or a consumer takes one for each partition.
	maxStreams = 100_000
	// A connection that is silent for pingAfter is pinged, and dropped if that has no answer in as long again.
	pingAfter = 10 * time.Second
	// lastWordsFor lets the streams that a shutdown has ended send their last receipts.
	lastWordsFor = time.Second
)

// Config is what the calls work with.
type Config struct {
	Service *service.Service
	Memory  *budget.Budget
	// Admin is the admin routes.
	Admin           http.Handler
	MaxMessageBytes int64
	// ClusterTag is this cluster's alone, and may be shown.
	ClusterTag string
	// Relay keeps owners' addresses from clients.
	Relay bool
	// Dial reaches another broker. MembersTLS says that it does so with a member's certificate.
	Dial       func(ctx context.Context, network, address string) (net.Conn, error)
	MembersTLS bool
}

// Server answers health checks and reflection at once, and the rest once it has a broker.
type Server struct {
	grpc    *grpc.Server
	health  *health.Server
	serving sync.WaitGroup
	logger  *slog.Logger
	metrics metrics

	// Config is set before bound is.
	Config
	bound     atomic.Bool
	life      context.Context
	end       context.CancelFunc
	peers     peers
	instances instances
	pools     pools
}

type metrics struct {
	calls                *prometheus.CounterVec
	streams, connections prometheus.Gauge
	forwarded            prometheus.Counter
}

// Serve takes a listener that gives a *tls.Conn, its handshake done, for a client that uses TLS. The registry may be nil.
func Serve(listener net.Listener, logger *slog.Logger, registry prometheus.Registerer) *Server {
	with := promauto.With(registry)
	s := &Server{health: health.NewServer(), logger: logger, metrics: metrics{
		calls:       with.NewCounterVec(prometheus.CounterOpts{Name: "varve_grpc_calls_total", Help: "gRPC calls that have ended."}, []string{"method", "code"}),
		streams:     with.NewGauge(prometheus.GaugeOpts{Name: "varve_grpc_streams", Help: "gRPC streams that are open."}),
		connections: with.NewGauge(prometheus.GaugeOpts{Name: "varve_grpc_connections", Help: "gRPC connections that are open."}),
		forwarded:   with.NewCounter(prometheus.CounterOpts{Name: "varve_grpc_forwarded_total", Help: "gRPC calls and streams passed on to another broker."}),
	}}
	s.life, s.end = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(
		grpc.Creds(transport{open: s.metrics.connections}), grpc.ForceServerCodecV2(grpcwire.Codec{Wary: true}),
		grpc.UnaryInterceptor(s.interceptCall), grpc.StreamInterceptor(s.interceptStream),
		grpc.MaxRecvMsgSize(grpcwire.MaxFrameBytes), grpc.MaxHeaderListSize(64<<10), grpc.MaxConcurrentStreams(maxStreams), grpc.ConnectionTimeout(10*time.Second),
		grpc.StaticStreamWindowSize(grpcwire.WindowBytes), grpc.StaticConnWindowSize(4*grpcwire.WindowBytes),
		grpc.ReadBufferSize(grpcwire.BufferBytes), grpc.WriteBufferSize(grpcwire.BufferBytes), experimental.BufferPool(grpcwire.Buffers),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	s.health.SetServingStatus("", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	varvev1.RegisterPartitionServiceServer(s.grpc, partitionService{Server: s})
	varvev1.RegisterMessagingServiceServer(s.grpc, messagingService{Server: s})
	varvev1.RegisterAdminServiceServer(s.grpc, adminService{Server: s})
	reflection.Register(s.grpc)
	s.serving.Go(func() {
		if err := s.grpc.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			logger.Error("the gRPC server has stopped", "error", err)
		}
	})
	return s
}

// Bind is called once.
func (s *Server) Bind(config Config) {
	s.Config = config
	s.bound.Store(true)
}

// MarkReady passes health checks.
func (s *Server) MarkReady() { s.health.Resume() }

// MarkStopping fails health checks, so that a load balancer sends no more.
func (s *Server) MarkStopping() { s.health.Shutdown() }

// Close ends every call. It may be called again.
func (s *Server) Close() {
	s.end()
	force := time.AfterFunc(lastWordsFor, s.grpc.Stop)
	s.grpc.GracefulStop()
	force.Stop()
	s.serving.Wait()
	s.pools.close()
	s.peers.close()
}

func isOurs(method string) bool { return strings.HasPrefix(method, "/varve.") }

// enter gives the context of a call, which has its caller and ends with that one's credentials or the server.
func (s *Server) enter(ctx context.Context) (context.Context, func(), error) {
	if !s.bound.Load() {
		return nil, nil, errors.New("the broker is starting")
	}
	c, err := s.identify(ctx)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(c.in(ctx))
	stops := []func() bool{context.AfterFunc(s.life, func() { cancel(errStopping) })}
	if !c.expires.IsZero() {
		stops = append(stops, time.AfterFunc(time.Until(c.expires), func() { cancel(errExpired) }).Stop)
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel(nil)
	}, nil
}

func (s *Server) serve(ctx context.Context, method string, answer func(context.Context) error) error {
	entered, leave, err := s.enter(ctx)
	if err == nil {
		err = explained(entered, answer(entered))
		leave()
	}
	err = statusOf(err)
	s.metrics.calls.WithLabelValues(path.Base(method), status.Code(err).String()).Inc()
	return err
}

func (s *Server) interceptCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	if !isOurs(info.FullMethod) {
		return handler(ctx, request)
	}
	err = s.serve(ctx, info.FullMethod, func(ctx context.Context) (err error) {
		response, err = handler(ctx, request)
		return err
	})
	return response, err
}

func (s *Server) interceptStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if !isOurs(info.FullMethod) {
		return handler(server, stream)
	}
	s.metrics.streams.Inc()
	defer s.metrics.streams.Dec()
	return s.serve(stream.Context(), info.FullMethod, func(ctx context.Context) error { return handler(server, streamIn{stream, ctx}) })
}

type streamIn struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamIn) Context() context.Context { return s.ctx }

// signal never blocks on a channel with room for one.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
