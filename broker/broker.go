// Package broker assembles one broker. It exports only what wiring needs, and is not
// a public API.
package broker

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker/internal/export"
	"github.com/varve-io/varve/broker/internal/front/pulsar"
	"github.com/varve-io/varve/broker/internal/front/rpc"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/metastore"
)

// lookupGrace lets clients that were just evicted finish any lookup that they sent here.
const lookupGrace = 200 * time.Millisecond

// GRPC is the server of the gRPC API. It starts before its broker, to answer health checks meanwhile.
type GRPC = rpc.Server

// ServeGRPC takes a listener like Config's.
func ServeGRPC(listener net.Listener, logger *slog.Logger, metrics prometheus.Registerer) *GRPC {
	return rpc.Serve(listener, logger, metrics)
}

// Broker is a running broker.
type Broker struct {
	topics   *ownership.Table[*topic.Topic]
	cluster  *ownership.Clustered // Nil without a Membership.
	pulsar   *pulsar.Server
	grpc     *GRPC
	admin    http.Handler
	exporter *export.Exporter
	stopWork context.CancelFunc
}

// Ready reports whether the broker can be given topics.
func (b *Broker) Ready() bool { return b.cluster == nil || b.cluster.Member.Ready() }

// Admin serves the admin routes, and other brokers' heartbeats.
func (b *Broker) Admin() http.Handler { return b.admin }

// Close confirms what is pending, saves every subscription, frees its bundles and hangs
// up. What is not done when ctx ends is left to recovery, and reported.
func (b *Broker) Close(ctx context.Context) error {
	// Clients may still be on their way here, by lookups that were answered a moment ago.
	if b.cluster != nil {
		b.cluster.Drain(ctx)
		metastore.Sleep(ctx, lookupGrace)
	}
	b.pulsar.StopAccepting()
	err := b.topics.Shut(ctx)
	if b.cluster != nil {
		b.cluster.Leave()
	}
	if b.grpc != nil {
		b.grpc.Close()
	}
	b.stopWork()
	b.pulsar.Close()
	return err
}
