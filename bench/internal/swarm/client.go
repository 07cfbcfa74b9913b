// Package swarm is a lean Pulsar client for very many producers and consumers on few
// connections. It numbers each topic's messages, and checks every receipt and delivery.
package swarm

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Window is how many lookups and other requests are under way at once, as in the stock clients.
	Window = 5000
	// parallelDials stays within a listener's queue, whose overflow would cost a second.
	parallelDials = 128
	// defaultPatience outlasts the 25 s for which a broker may hold a request.
	defaultPatience = 40 * time.Second
)

var errClosed = errors.New("the client is closed")

// Config describes a client.
type Config struct {
	// URL is the broker that lookups go to.
	URL string
	// Connections is how many it has to each broker. Producers and consumers take them in turn.
	Connections int
	// Reattaches makes it outlast a broker, and so accept repeats. Otherwise losing one is a failure.
	Reattaches bool
	// Patience is how long a wait may see no progress. Zero is for the default.
	Patience time.Duration
}

// Client fails as a whole: after the first error, every call returns it.
type Client struct {
	config  Config
	ctx     context.Context
	fail    context.CancelCauseFunc
	window  chan struct{}
	workers sync.WaitGroup

	lastID                 atomic.Uint64
	retries, reattachments atomic.Int64

	mu      sync.Mutex
	service string
	dials   map[place]*dial
}

// place is one of the connections to a broker.
type place struct {
	address string
	slot    int
}

// dial is shared by all who want its place.
type dial struct {
	result func() (*conn, error)
}

// New connects when it first needs to. The client ends with ctx.
func New(ctx context.Context, config Config) *Client {
	config.Connections, config.Patience = max(config.Connections, 1), cmp.Or(config.Patience, defaultPatience)
	c := &Client{config: config, window: make(chan struct{}, Window), service: addressOf(config.URL), dials: map[place]*dial{}}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	return c
}

func addressOf(url string) string { return strings.TrimPrefix(url, "pulsar://") }

// Close drops the connections, with no goodbye.
func (c *Client) Close() {
	c.fail(errClosed)
	c.workers.Wait()
}

// Err is nil until the client fails or is closed.
func (c *Client) Err() error { return context.Cause(c.ctx) }

// Retries counts the attempts to attach that had to be made again.
func (c *Client) Retries() int64 { return c.retries.Load() }

// Reattachments counts the times that a producer or a consumer has lost its broker.
func (c *Client) Reattachments() int64 { return c.reattachments.Load() }

// LookUpAt sends further lookups to another broker, as a load balancer would.
func (c *Client) LookUpAt(url string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.service = addressOf(url)
}

func (c *Client) serviceAddress() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.service
}

// Connect returns once all the connections to the URL have had their handshake.
func (c *Client) Connect() error {
	return c.each(c.config.Connections, parallelDials, func(slot int) error {
		_, err := c.connAt(place{c.serviceAddress(), slot})
		return err
	})
}

func (c *Client) connAt(at place) (*conn, error) {
	c.mu.Lock()
	d := c.dials[at]
	if d == nil {
		d = &dial{}
		forget := func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.dials[at] == d {
				delete(c.dials, at)
			}
		}
		d.result = sync.OnceValues(func() (*conn, error) { return c.dial(at.address, forget) })
		c.dials[at] = d
	}
	c.mu.Unlock()
	return d.result()
}

func (c *Client) each(count, parallel int, do func(index int) error) error {
	if err := Each(c.ctx, count, parallel, do); err != nil {
		c.fail(err)
	}
	return c.Err()
}

// Each calls do for every index below count, so many at a time, and stops at the first error.
func Each(ctx context.Context, count, parallel int, do func(index int) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		taken   atomic.Int64
		workers sync.WaitGroup
	)
	for range min(count, parallel) {
		workers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < count && ctx.Err() == nil; i = int(taken.Add(1)) - 1 {
				if err := do(i); err != nil {
					cancel(err)
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}
