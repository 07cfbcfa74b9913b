// Package peer installs, starts and drives the servers that are compared: Varve, the null broker, and other brokers.
// Each listens on loopback, keeps one copy, and gives every measurement a topic of its own.
package peer

import (
	"context"

	"github.com/varve-io/varve/bench/internal/system"
)

// Peer is a server in one configuration.
type Peer struct {
	Description
	Clients []Client
	// Unsynced, if set, has topics without fsync, for warming up a server whose syncs let too few requests through for that.
	Unsynced *Client
	// Install gets what is missing. An error means that the peer cannot be had here.
	Install func(ctx context.Context) (version string, err error)
	// Prepare does what an operator does once for an empty directory. It is nil if that is nothing.
	Prepare func(ctx context.Context, dir string) error
	// Start returns once the server takes clients. It is killed when ctx ends.
	Start func(ctx context.Context, dir string) (*system.Server, error)
}

// Description is what a report says of a peer, and what a run must know of it.
type Description struct {
	// Name is for the command line, and Title for tables.
	Name, Title string
	// Settings names those that matter, in a sentence or two.
	Settings string
	// Stores is false for a server that has no backlog to deliver.
	Stores bool
	// Compiles is for a server that is slow until it has run for a while.
	Compiles bool
	// DefersWrites is for a server that writes a second copy at a time of its own choosing.
	DefersWrites bool
	// ReclaimsSoon is for a server that frees a deleted topic's space within seconds, which is during the next measurement.
	ReclaimsSoon bool
}

// Client is one that can drive a peer.
type Client struct {
	// Name is for the command line and for tables.
	Name string
	// Settings starts with the library and its version.
	Settings string
	// Batched and Unbatched have the modes to choose from when publishing flat out. An unbatched message is confirmed by itself.
	Batched, Unbatched []system.Mode
	// PromptBatched and PromptUnbatched are the modes for latency. They are empty for a client that only sends flat out.
	PromptBatched, PromptUnbatched system.Mode
	// NeedsSubscription is for a server that may drop messages which no subscription waits for.
	NeedsSubscription bool
	// Open creates a topic, unless its first use will.
	Open func(ctx context.Context, server *system.Server, topic string) (Topic, error)
}

// Topic is a client for one topic, stream or queue.
type Topic struct {
	system.Client
	Delete func(context.Context) error
}

// Options are what the peers take from the command line.
type Options struct {
	// Varve and Java are programs, and Cache is the directory that peers are installed in.
	Varve, Java, Cache string
	Pulsar             system.PulsarSettings
}

// The peers' names.
const (
	Null           = "null"
	Varve          = "varve"
	PulsarFsync    = "pulsar-fsync"
	Pulsar         = "pulsar"
	KafkaFsync     = "kafka-fsync"
	Kafka          = "kafka"
	JetStreamFsync = "jetstream-fsync"
	JetStream      = "jetstream"
	JetStreamAsync = "jetstream-async"
	RabbitMQ       = "rabbitmq"
)

// The clients' names.
const (
	Stock = "stock"
	SDK   = "SDK"
	Lean  = "lean"
	Franz = "franz-go"
	NATS  = "nats.go"
	AMQP  = "amqp091-go"
)

// All is in the order of the report.
func All(o Options) []Peer {
	return []Peer{
		nullBroker(o), VarveServer(o, false),
		apachePulsar(o, true), apachePulsar(o, false),
		kafka(o, true), kafka(o, false),
		jetStream(system.JetStreamFsync(), "`sync_interval: always`"),
		jetStream(system.JetStream(), "its default of a sync every two minutes"),
		jetStream(system.JetStreamAsync(), "`persist_mode: async`, which confirms before it writes"),
		rabbitMQ(o),
	}
}
