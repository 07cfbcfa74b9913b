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

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/policy"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// maxStreams bounds those of one connection. A producer or a consumer takes one for each partition.
	maxStreams = 100_000
	// handshakeWithin is how long a client has to begin HTTP/2.
	handshakeWithin = 10 * time.Second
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
	intake  *intake
	// connections and calls count those that are open.
	connections, calls atomic.Int64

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
	calls     *prometheus.CounterVec
	streams   prometheus.Gauge
	forwarded prometheus.Counter
}

// Serve takes a listener that gives a *tls.Conn, its handshake done, for a client that uses TLS. The registry may be nil.
func Serve(listener net.Listener, logger *slog.Logger, registry prometheus.Registerer) *Server {
	with := promauto.With(registry)
	s := &Server{health: health.NewServer(), logger: logger, intake: newIntake(logger), metrics: metrics{
		calls:     with.NewCounterVec(prometheus.CounterOpts{Name: "varve_grpc_calls_total", Help: "gRPC calls that have ended."}, []string{"method", "code"}),
		streams:   with.NewGauge(prometheus.GaugeOpts{Name: "varve_grpc_streams", Help: "gRPC streams that are open."}),
		forwarded: with.NewCounter(prometheus.CounterOpts{Name: "varve_grpc_forwarded_total", Help: "gRPC calls and streams passed on to another broker."}),
	}}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "varve_grpc_connections", Help: "gRPC connections that are open."}, func() float64 { return float64(s.connections.Load()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "varve_grpc_request_bytes", Help: "gRPC requests that have come, wholly or in part, and are not finished with.",
	}, func() float64 { return float64(s.intake.held.Load()) })
	s.life, s.end = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(
		grpc.Creds(transport{s}), grpc.InTapHandle(tagCall), grpc.ForceServerCodecV2(grpcwire.Codec{}),
		grpc.MaxRecvMsgSize(grpcwire.MaxFrameBytes), grpc.MaxHeaderListSize(64<<10), grpc.MaxConcurrentStreams(maxStreams), grpc.ConnectionTimeout(handshakeWithin),
		grpc.StaticStreamWindowSize(grpcwire.WindowBytes), grpc.StaticConnWindowSize(4*grpcwire.WindowBytes),
		grpc.ReadBufferSize(grpcwire.BufferBytes), grpc.WriteBufferSize(grpcwire.BufferBytes), experimental.BufferPool(grpcwire.Buffers),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	s.health.SetServingStatus("", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	ours, public := door{s.grpc, s, false}, door{s.grpc, s, true}
	grpc_health_v1.RegisterHealthServer(public, s.health)
	varvev1.RegisterPartitionServiceServer(ours, partitionService{Server: s})
	varvev1.RegisterMessagingServiceServer(ours, messagingService{Server: s})
	varvev1.RegisterAdminServiceServer(ours, adminService{Server: s})
	reflection.Register(public)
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
	s.intake.limit.Store(max(config.Memory.Limit(), leastIntakeBytes))
	s.bound.Store(true)
}

// MaxConnections is the policy that is in force, or its default until there is a broker. Zero is no limit.
func (s *Server) MaxConnections() int64 {
	if !s.bound.Load() {
		return policy.Defaults().MaxConnections
	}
	return s.Service.Limits().MaxConnections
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

// signal never blocks on a channel with room for one.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
