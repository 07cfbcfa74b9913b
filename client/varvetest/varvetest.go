// Package varvetest starts a real Varve inside a Go test: the same server as `varve standalone`, with its
// etcd and its fsyncs, on free ports of loopback and in a temporary directory.
//
//	server := varvetest.Start(t)
//	c := server.Client()
//
// Each server is separate, so tests may run in parallel. Pulsar's clients can use it too.
package varvetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/server"
)

const anyPort = "127.0.0.1:0"

// Server is a running server.
type Server struct {
	// Address is for [client.New] and other gRPC clients.
	Address string
	// PulsarURL is for Pulsar's clients, and HTTPURL for the admin API and metrics.
	PulsarURL, HTTPURL string

	role server.Standalone
	// stop is nil while it is not running.
	stop    func() error
	mu      sync.Mutex
	clients []*client.Client
}

// Option configures a Server.
type Option func(*config) error

type config struct{ role *server.Standalone }

// WithPolicy sets a policy for every topic, by the name and in the form that `varve policy set` takes. By default every message is retained.
func WithPolicy(name, value string) Option {
	return func(c *config) error {
		p, err := policy.Named(name)
		if err != nil {
			return err
		} else if !p.Has(policy.Broker) {
			return fmt.Errorf("%s cannot be set for a whole server; use the client's Admin", name)
		}
		c.role.Settings.Policies[p.Name], err = p.Check(value)
		return err
	}
}

// WithLogger takes the server's log. By default [Start] gives warnings to the test, and [New] drops everything.
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) error {
		c.role.Logger = logger
		return nil
	}
}

// Start returns once the server is ready, and closes it when the test ends.
func Start(t testing.TB, options ...Option) *Server {
	t.Helper()
	warnings := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	s, err := New(append([]Option{WithLogger(warnings)}, options...)...)
	if err != nil {
		t.Fatalf("cannot start Varve: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("cannot stop Varve: %v", err)
		}
	})
	return s
}

// New is [Start] for an example or a TestMain. The caller closes the server.
func New(options ...Option) (*Server, error) {
	s := &Server{role: server.Standalone{Cluster: "standalone", Settings: broker.DefaultSettings(), Process: server.Process{
		Addresses: server.Addresses{Pulsar: anyPort, HTTP: anyPort, GRPC: anyPort}, Version: "varvetest", Logger: slog.New(slog.DiscardHandler),
	}}}
	s.role.Settings.MemoryBytes = 64 << 20
	for _, option := range append([]Option{WithPolicy(policy.NameRetention, "forever")}, options...) {
		if err := option(&config{&s.role}); err != nil {
			return nil, err
		}
	}
	var err error
	if s.role.DataDir, err = os.MkdirTemp("", "varvetest"); err != nil {
		return nil, err
	} else if err := s.run(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.role.DataDir))
	}
	at := s.role.Addresses
	s.Address, s.PulsarURL, s.HTTPURL = at.GRPC, "pulsar://"+at.Pulsar, "http://"+at.HTTP
	return s, nil
}

func (s *Server) run() error {
	ctx, cancel := context.WithCancel(context.Background())
	role, ready, ended := s.role, make(chan server.Addresses, 1), make(chan error, 1)
	role.OnReady = func(at server.Addresses) { ready <- at }
	go func() { ended <- role.Run(ctx) }()
	select {
	case s.role.Addresses = <-ready:
		s.stop = func() error {
			cancel()
			return <-ended
		}
		return nil
	case err := <-ended:
		cancel()
		return err
	}
}

// Client returns a new client, which is closed with the server. It panics if an option is invalid.
func (s *Server) Client(options ...client.Option) *client.Client {
	c, err := client.New(s.Address, options...)
	if err != nil {
		panic("varvetest: " + err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, c)
	return c
}

// Restart stops the server and starts it again, with its data and its addresses.
func (s *Server) Restart() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop == nil {
		return errors.New("the server is closed")
	}
	err := s.stop()
	if s.stop = nil; err != nil {
		return err
	}
	return s.run()
}

// Close stops the server and its clients, and deletes its data. It may be called again.
func (s *Server) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		err = errors.Join(err, c.Close())
	}
	if s.stop != nil {
		err = errors.Join(err, s.stop())
	}
	s.clients, s.stop = nil, nil
	return errors.Join(err, os.RemoveAll(s.role.DataDir))
}
