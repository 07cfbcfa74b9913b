package broker

import (
	"log/slog"
	"net"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker/internal/repair"
	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

// Settings are what an operator may tune. Start from DefaultSettings.
type Settings struct {
	// MemoryBytes is the budget for messages: being written, cached and being delivered.
	MemoryBytes int64
	// A ledger is closed as soon as it has either this many bytes or this many entries.
	LedgerMaxBytes, LedgerMaxEntries int64
	// LedgerMaxAge also closes one, within a minute.
	LedgerMaxAge time.Duration
	// MaxMessageBytes is announced to clients, which chunk or refuse what is larger.
	MaxMessageBytes int64
	// Policies are checked values, by name, for topics that have no other.
	Policies map[string]string
	// SweepEvery is how often policies are applied to the topics that are not loaded.
	SweepEvery time.Duration
	// KeepAlive is the silence after which a client is pinged.
	KeepAlive time.Duration
	// TopicIdleAfter is how long a topic goes unused before it closes its ledgers.
	TopicIdleAfter time.Duration
	// Offload, if it has a destination, takes a quarter of the memory.
	Offload offload.Settings
	Repair  repair.Settings
	// Backups go to Offload's destination.
	Backups backup.Schedule
	// MetricsSeries bounds the series that name a topic.
	MetricsSeries int64
}

// MaxMessageBytes is the most that Settings may allow.
const MaxMessageBytes = pulsarwire.MaxMessageBytes

// DefaultSettings suit a small machine.
func DefaultSettings() Settings {
	return Settings{
		MemoryBytes: 256 << 20, LedgerMaxBytes: 1 << 30, LedgerMaxEntries: 1_000_000,
		LedgerMaxAge: 4 * time.Hour, MaxMessageBytes: MaxMessageBytes, Policies: map[string]string{}, SweepEvery: 30 * time.Second,
		KeepAlive: 30 * time.Second, TopicIdleAfter: 5 * time.Minute, Offload: offload.Settings{Rate: int64(runtime.GOMAXPROCS(0)) * 32 << 20},
		Repair:  repair.Settings{After: 5 * time.Minute, Rate: 32 << 20},
		Backups: backup.Schedule{Keep: 24}, MetricsSeries: 50_000,
	}
}

// Config describes a broker.
type Config struct {
	Settings
	Security           Security
	Cluster, ClusterID string
	KV                 metastore.KV
	Bookies            ledger.Cluster
	Quorum             ledger.Quorum
	// Pulsar is the listener for the binary protocol, and gives a *tls.Conn, its handshake done, for a client that uses TLS.
	// The broker closes it.
	Pulsar net.Listener
	// Etcd is what KV is kept in. Without it there are no backups, and no word of its health.
	Etcd *metastore.Etcd
	// CutLog puts a standalone server's messages in its backups.
	CutLog backup.Cut
	// Restore is the last that etcd has had, or nil.
	Restore *metapb.Restore
	// Guard is nil unless one was needed before the broker. They share an audit log.
	Guard *Guard
	// GRPC may be nil. The broker gives it its calls, and closes it.
	GRPC *GRPC
	// Membership is nil for a broker that has its etcd to itself.
	Membership *Membership
	Version    string
	Logger     *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Membership is how a broker takes part in a cluster.
type Membership struct {
	// These are the addresses that clients and other brokers are given.
	Pulsar, HTTP, GRPC string
	// LeaseTTL is how long a silent broker keeps its topics.
	LeaseTTL time.Duration
	// BalanceEvery is the time over which load is measured.
	BalanceEvery time.Duration
	// Relay has clients reach every broker through the address that they dialled.
	Relay bool
}
