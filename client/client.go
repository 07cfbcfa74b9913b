// Package client is the Go SDK for Varve.
//
//	c, err := client.New("localhost:6660")
//	defer c.Close()
//
//	orders, err := c.Producer(ctx, "orders")
//	id, err := orders.Publish(ctx, client.Message{Key: "ada", Payload: []byte("hello")})
//
//	billing, err := c.Subscribe(ctx, "orders", "billing")
//	err = billing.Handle(ctx, 8, func(ctx context.Context, d *client.Delivery) error { ... })
//
// Producers and consumers find each partition's owner, and find it again when it moves. A message
// that is sent again is stored once. A consumer gets each message at least once. Everything is safe
// for concurrent use. A context bounds the call that it is given to, and not what that call returns.
//
// A later release keeps all that is exported here, and may add to it. So name the fields in a struct's literal, and
// embed a generated interface in a type that is to implement it.
//
// Package [github.com/varve-io/varve/client/queue] has the settings of queues, and package
// [github.com/varve-io/varve/client/varvetest] starts a real server inside a test.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/internal/budget"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Client is the connections to one cluster. A program needs only one.
type Client struct {
	config  clientConfig
	brokers *brokers
	// memory is for what producers have yet to have confirmed.
	memory *budget.Pool

	life context.Context
	end  context.CancelCauseFunc
	// starting orders the start of a goroutine against Close.
	starting sync.Mutex
	running  sync.WaitGroup
}

type clientConfig struct {
	tls         *tls.Config
	credentials func(context.Context) (string, error)
	logger      *slog.Logger
	memoryBytes int64
	patience    time.Duration
	indirect    bool
	conn        grpc.ClientConnInterface
}

// Option configures a Client.
type Option func(*clientConfig)

// WithTLS encrypts every connection. An empty configuration trusts the system's authorities, and a certificate in it authenticates.
func WithTLS(config *tls.Config) Option { return func(c *clientConfig) { c.tls = config } }

// WithToken authenticates with a token that does not change.
func WithToken(token string) Option {
	return WithTokenSource(func(context.Context) (string, error) { return token, nil })
}

// WithTokenSource asks for a token at each call, and so again when one has expired.
func WithTokenSource(token func(context.Context) (string, error)) Option {
	return func(c *clientConfig) {
		c.credentials = func(ctx context.Context) (string, error) {
			text, err := token(ctx)
			return "Bearer " + strings.TrimSpace(text), err
		}
	}
}

// WithPassword authenticates a user.
func WithPassword(user, password string) Option {
	return func(c *clientConfig) {
		c.credentials = func(context.Context) (string, error) { return basicCredentials(user, password), nil }
	}
}

// WithLogger hears of reconnections and failing handlers. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option { return func(c *clientConfig) { c.logger = logger } }

// WithMemoryLimit bounds what all producers together have unconfirmed; by default 64 MiB. At the limit, publishing waits.
func WithMemoryLimit(bytes int64) Option { return func(c *clientConfig) { c.memoryBytes = bytes } }

// WithPatience is how long opening or closing a producer, a consumer or a transaction keeps trying; by default 30 s.
func WithPatience(d time.Duration) Option { return func(c *clientConfig) { c.patience = d } }

// WithoutDirectConnections uses only the addresses that New was given. Those brokers pass each call on.
func WithoutDirectConnections() Option { return func(c *clientConfig) { c.indirect = true } }

// WithConn uses only a connection of the caller's, which has its own credentials and is not closed. It takes no address.
func WithConn(conn grpc.ClientConnInterface) Option {
	return func(c *clientConfig) { c.conn, c.indirect = conn, true }
}

// New takes the gRPC address of a broker or a load balancer as host:port, or several with commas between. It connects when it first needs to.
func New(addresses string, options ...Option) (*Client, error) {
	c := &Client{config: clientConfig{logger: slog.New(slog.DiscardHandler), memoryBytes: 64 << 20, patience: 30 * time.Second}}
	for _, option := range options {
		option(&c.config)
	}
	if c.config.memoryBytes <= 0 || c.config.patience <= 0 || c.config.logger == nil {
		return nil, invalid("the memory limit and the patience must be above zero, and the logger not nil")
	}
	var err error
	if c.brokers, err = newBrokers(&c.config, addresses); err != nil {
		return nil, err
	}
	c.memory = budget.NewPool(c.config.memoryBytes)
	c.life, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

// Close ends every producer and consumer at once, and waits for their goroutines. Close
// those first, or what they have yet to send fails with [ErrClosed].
func (c *Client) Close() error {
	c.starting.Lock()
	c.end(ErrClosed)
	c.starting.Unlock()
	c.running.Wait()
	return c.brokers.close()
}

// start runs work even once the client is closed, since it is what fails that which waits for it.
func (c *Client) start(work func()) {
	c.starting.Lock()
	defer c.starting.Unlock()
	if c.life.Err() != nil {
		go work()
	} else {
		c.running.Go(work)
	}
}

// patiently bounds a call by the client's patience and its life.
func (c *Client) patiently(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	ctx, cancelTimer := context.WithTimeout(ctx, c.config.patience)
	return ctx, func() { stop(); cancelTimer(); cancel(nil) }
}

func (c *Client) describe(ctx context.Context, topic string) (*varvev1.LookupResponse, error) {
	return persist(ctx, func(ctx context.Context) (*varvev1.LookupResponse, error) { return c.brokers.lookup(ctx, topic, false) })
}

// persist repeats a call while that may help, and leaves a broker that is slow to answer it.
func persist[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	var last error
	for retry := 0; ; retry++ {
		attempt, cancel := context.WithTimeout(ctx, answerWithin)
		answer, err := call(attempt)
		if cancel(); err != nil && ctx.Err() != nil {
			return answer, gaveUp(ctx, last)
		} else if last = err; !isRetryable(err) {
			return answer, err
		}
		pause(ctx, retry)
	}
}

// refreshEvery is how soon a topic's new partitions are noticed.
const refreshEvery = 5 * time.Second

// follow describes a topic now and then, until ctx ends. It asks only while ask says so, since asking creates a missing topic.
func (c *Client) follow(ctx context.Context, topic string, ask func() bool, found func(*varvev1.LookupResponse)) {
	c.start(func() {
		for sleep(ctx, refreshEvery) {
			if !ask() {
				continue
			}
			if shape, err := c.brokers.lookup(ctx, topic, false); err == nil {
				found(shape)
			}
		}
	})
}

func isRetryable(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && failed.Retryable
}
