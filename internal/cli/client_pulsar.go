package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
)

const (
	dialTimeout = 5 * time.Second
	// lingerFor is how long after Ctrl-C a command may take to leave things tidy.
	lingerFor = 2 * time.Second
)

// pulsarFlags are those of a command that is a Pulsar client.
type pulsarFlags struct {
	url            endpoint
	access         *access
	connectTimeout time.Duration
}

func addPulsarFlags(command *cobra.Command) *pulsarFlags {
	f := &pulsarFlags{connectTimeout: 10 * time.Second}
	command.Flags().Var(urlValue(&f.url, pulsarProtocol), urlFlag, "the server's Pulsar address, as pulsar:// or pulsar+ssl://; or several, with commas")
	command.Flags().Var(flagvalue.Duration(&f.connectTimeout, time.Millisecond), "connect-timeout", "give up on a server that has not answered after this long")
	mark(command, connectionMark, urlFlag, "connect-timeout")
	f.access = addAccessFlags(command)
	return f
}

// connection is a client whose server has answered.
type connection struct {
	client pulsar.Client
	access *access
	// server has those of the addresses that answered.
	server endpoint
	// ctx also ends if the server later refuses the client for good. lingering ends a little after it.
	ctx, lingering context.Context
}

// connect asks something small about a topic, since the client would wait 30 s on a server that hangs. doing is for its errors.
func (f *pulsarFlags) connect(ctx context.Context, doing, topic string, adjustments ...func(*pulsar.ClientOptions)) (*connection, error) {
	c := &connection{access: f.access, server: f.url.settled(f.access.wantsTLS())}
	deadline := time.Now().Add(f.connectTimeout)
	tooSlow := fmt.Errorf("%w; `varve ready` shows whether it is up, and --connect-timeout gives it longer", silence(c.server, f.connectTimeout))
	probing, cancel := context.WithDeadlineCause(ctx, deadline, tooSlow)
	defer cancel()
	var err error
	if c.server, err = f.access.probe(probing, c.server); err != nil {
		return nil, err
	}
	// The client allocates much and keeps little, so at the default it mostly collects.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(800)
	}
	options := pulsar.ClientOptions{URL: c.server.String(), TLSConfig: f.access.tls, ConnectionTimeout: dialTimeout, MetricsRegisterer: prometheus.NewRegistry()}
	c.ctx, options.Logger = f.access.untilRefused(ctx, c.server)
	c.lingering = outlasting(c.ctx, lingerFor)
	if f.access.hasToken() {
		options.Authentication = pulsar.NewAuthenticationTokenFromSupplier(f.access.token)
	}
	for _, adjust := range adjustments {
		adjust(&options)
	}
	if c.client, err = pulsar.NewClient(options); err != nil {
		return nil, err
	}
	asking, cancel := context.WithDeadlineCause(c.ctx, deadline, tooSlow)
	defer cancel()
	if _, err := untilEnd(asking, func() ([]string, error) { return c.client.TopicPartitions(topic) }); err != nil {
		return nil, c.cannot(doing, err)
	}
	return c, nil
}

func outlasting(ctx context.Context, by time.Duration) context.Context {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		time.AfterFunc(by, func() { cancel(errors.New("the server did not answer in time")) })
	})
	return later
}

// untilEnd leaves a call of the client's, which takes no context, behind when ctx ends.
func untilEnd[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// cannot explains a failure to attach.
func (c *connection) cannot(doing string, err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "ConsumerBusy"):
		err = coded(exitConflict, fmt.Errorf("%w; stop its other consumers, give their --type, or leave out -s", err))
	case strings.Contains(text, "timed out"), strings.Contains(text, "connection error"):
		err = coded(exitUnreachable, fmt.Errorf("%w; check that %v is ready (`varve ready`), and that the addresses which its brokers advertise can be reached from here", err, c.server))
	}
	return fmt.Errorf("cannot %s: %w", doing, explain(err))
}

// close does not let a client that is reconnecting hold up the exit.
func (c *connection) close() {
	ctx, cancel := context.WithTimeout(c.lingering, dialTimeout)
	defer cancel()
	_, _ = untilEnd(ctx, func() (any, error) {
		c.client.Close()
		return nil, nil
	})
}
