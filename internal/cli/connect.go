package cli

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
)

const dialTimeout = 5 * time.Second

func addURLFlag(command *cobra.Command, target *endpoint) {
	command.Flags().Var(urlValue(target, pulsarProtocol), "url", "the server's Pulsar address, as pulsar:// or pulsar+ssl://")
}

// connect returns a context that also ends if the server later refuses the client for good.
func (a *access) connect(ctx context.Context, server endpoint, adjustments ...func(*pulsar.ClientOptions)) (context.Context, pulsar.Client, error) {
	server = server.settled(a.wantsTLS())
	if err := a.probe(ctx, server); err != nil {
		return nil, nil, err
	}
	// The client allocates much and keeps little, so at the default it mostly collects.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(800)
	}
	ctx, logger := a.untilRefused(ctx, server)
	options := pulsar.ClientOptions{
		URL: server.String(), TLSConfig: a.tls, ConnectionTimeout: dialTimeout, Logger: logger, MetricsRegisterer: prometheus.NewRegistry(),
	}
	if a.hasToken() {
		options.Authentication = pulsar.NewAuthenticationTokenFromSupplier(a.token)
	}
	for _, adjust := range adjustments {
		adjust(&options)
	}
	client, err := pulsar.NewClient(options)
	return ctx, client, err
}

// closeSoon does not let a client that is reconnecting hold up the exit.
func closeSoon(closeClient func()) {
	closed := make(chan struct{})
	go func() {
		closeClient()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(dialTimeout):
	}
}
