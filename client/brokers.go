package client

import (
	"context"
	"encoding/base64"
	"errors"
	"math"
	"net"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/loop"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// answerWithin bounds a lookup and the opening of a stream. It outlasts a takeover.
	answerWithin = 12 * time.Second
	// An owner that cannot be reached within directWithin is not tried again for shunFor.
	directWithin = time.Second
	shunFor      = 10 * time.Second
)

// brokers is the addresses that the client was given, which it asks in turn, and the owners that those have named.
type brokers struct {
	config *clientConfig
	seeds  []grpc.ClientConnInterface
	turn   atomic.Uint64

	mu     sync.Mutex
	dialed map[string]*grpc.ClientConn // Nil once closed.
	// shunned is until when each is not tried.
	shunned map[string]time.Time
}

func newBrokers(config *clientConfig, addresses string) (*brokers, error) {
	b := &brokers{config: config, dialed: map[string]*grpc.ClientConn{}, shunned: map[string]time.Time{}}
	if config.conn != nil {
		if b.seeds = append(b.seeds, config.conn); addresses != "" {
			return nil, invalid("a client has either addresses or a connection of the caller's")
		}
		return b, nil
	}
	for address := range strings.SplitSeq(addresses, ",") {
		conn, err := b.dial(strings.TrimSpace(address))
		if err != nil {
			return nil, errors.Join(err, b.close())
		}
		b.seeds = append(b.seeds, conn)
	}
	return b, nil
}

func (b *brokers) dial(address string) (*grpc.ClientConn, error) {
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.Contains(address, "/") {
		return nil, invalid("%q is not an address of the form host:port, such as localhost:6660", address)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dialed == nil {
		return nil, ErrClosed
	} else if conn := b.dialed[address]; conn != nil {
		return conn, nil
	}
	transport := insecure.NewCredentials()
	if b.config.tls != nil {
		transport = credentials.NewTLS(b.config.tls)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport), grpc.WithIdleTimeout(time.Minute), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(grpcwire.WindowBytes), grpc.WithStaticConnWindowSize(4 * grpcwire.WindowBytes),
		grpc.WithReadBufferSize(grpcwire.BufferBytes), grpc.WithWriteBufferSize(grpcwire.BufferBytes), experimental.WithBufferPool(grpcwire.Buffers),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second,
		}),
	}
	if b.config.credentials != nil {
		options = append(options, grpc.WithPerRPCCredentials(authorization(b.config.credentials)))
	}
	conn, err := grpc.NewClient("passthrough:///"+address, options...)
	if err != nil {
		return nil, invalid("cannot use the address %q: %v", address, err)
	}
	b.dialed[address] = conn
	return conn, nil
}

func (b *brokers) close() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, conn := range b.dialed {
		err = errors.Join(err, conn.Close())
	}
	b.dialed = nil
	return err
}

func withCodec(options ...grpc.CallOption) []grpc.CallOption {
	return append(slices.Clip(options), grpc.ForceCodecV2(grpcwire.Codec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32))
}

// Invoke implements grpc.ClientConnInterface. The call after one that found no broker goes to the next address.
func (b *brokers) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	turn := b.turn.Load()
	err := errorOf(b.seeds[turn%uint64(len(b.seeds))].Invoke(ctx, method, request, response, withCodec(options...)...))
	if errors.Is(err, ErrUnavailable) && !errors.Is(ctx.Err(), context.Canceled) {
		b.turn.CompareAndSwap(turn, turn+1)
	}
	if err != nil && ctx.Err() != nil {
		return gaveUp(ctx, err)
	}
	return err
}

// NewStream implements grpc.ClientConnInterface.
func (b *brokers) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return b.seeds[b.turn.Load()%uint64(len(b.seeds))].NewStream(ctx, desc, method, options...)
}

func (b *brokers) lookup(ctx context.Context, topic string, owner bool) (*varvev1.LookupResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return varvev1.NewPartitionServiceClient(b).Lookup(ctx, &varvev1.LookupRequest{Topic: topic, Owner: owner})
}

// way leads to a partition's owner.
type way struct {
	varvev1.PartitionServiceClient
	// address is empty for the way through a broker that the client was given.
	address  string
	attach   *varvev1.Attach
	maxBytes int64
}

func (b *brokers) wayTo(ctx context.Context, topic, instance string, attempt uint64) (way, error) {
	found, err := b.lookup(ctx, topic, !b.config.indirect)
	if err != nil {
		return way{}, err
	}
	w := way{varvev1.NewPartitionServiceClient(b), "", &varvev1.Attach{Topic: topic, Instance: instance, Attempt: attempt, Client: version()}, found.GetMaxMessageBytes()}
	if conn := b.reach(ctx, found.GetOwner()); conn != nil {
		w.PartitionServiceClient, w.address, w.attach.ClusterTag = varvev1.NewPartitionServiceClient(conn), found.GetOwner(), found.GetClusterTag()
	}
	return w, nil
}

// reach is nil unless the address answers.
func (b *brokers) reach(ctx context.Context, address string) *grpc.ClientConn {
	b.mu.Lock()
	until := b.shunned[address]
	b.mu.Unlock()
	if address == "" || time.Now().Before(until) {
		return nil
	}
	conn, err := b.dial(address)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, directWithin)
	defer cancel()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		if state == connectivity.TransientFailure {
			return nil
		} else if !conn.WaitForStateChange(ctx, state) {
			b.shun(address)
			return nil
		}
	}
	return conn
}

func (b *brokers) shun(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shunned[address] = time.Now().Add(shunFor)
}

// opening bounds the opening of a stream, and explains its failure. What answers at an owner's address may be no broker of this cluster.
func (b *brokers) opening(w way, cancel context.CancelCauseFunc, open func() error) error {
	timer := time.AfterFunc(answerWithin, func() { cancel(newError(grpcwire.Unavailable, "no broker has answered in %v", answerWithin)) })
	defer timer.Stop()
	err := errorOf(open())
	if failed, ok := errors.AsType[*Error](err); ok && w.address != "" {
		for _, stranger := range []grpcwire.Cause{grpcwire.WrongCluster, grpcwire.Unsupported, grpcwire.Unauthenticated} {
			if failed.Reason == stranger.Reason {
				b.shun(w.address)
				failed.Retryable = true
			}
		}
	}
	return err
}

// authorization gives that header.
type authorization func(context.Context) (string, error)

func (a authorization) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	value, err := a(ctx)
	if err != nil {
		return nil, grpcwire.Unavailable.Error("cannot get a token: " + err.Error())
	}
	return map[string]string{"authorization": value}, nil
}

// RequireTransportSecurity leaves that to the server, which takes credentials in the clear only on loopback or when told to.
func (authorization) RequireTransportSecurity() bool { return false }

func basicCredentials(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

var version = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "github.com/varve-io/varve" {
				return "Varve-Go " + module.Version
			}
		}
	}
	return "Varve-Go"
})

func sleep(ctx context.Context, d time.Duration) (whole bool) {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func pause(ctx context.Context, retry int) { sleep(ctx, loop.Backoff(retry)) }

// signal never blocks on a channel with room for one.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
