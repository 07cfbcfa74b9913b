package topic

import (
	"log/slog"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// Config is what all of a broker's topics share.
type Config struct {
	// Restore is the cluster's last, or nil.
	Restore *metapb.Restore
	// KeptBelow is the first ledger that policies may delete.
	KeptBelow func() entry.LedgerID
	// Cluster is this one's name.
	Cluster      string
	Remotes      Remotes
	Coordinators Coordinators
	Carrier      Carrier
	Compactor    *Compactor
	// Guest gives nil for an ordinary topic.
	Guest    func(names.Topic) Guest
	KV       metastore.KV
	Log      log.Config
	State    state.Config
	Memory   *budget.Budget
	Policies func(policy.Target) policy.Resolved
	Allows   func(role string, request access.Request) bool
	Tenants  *rate.Tenants
	// TenantIsFull reports whether a tenant was last found to be over its storage quota.
	TenantIsFull func(tenant string) bool
	// IdleAfter is how long a topic goes without writes or acks before it closes its
	// ledgers and, if it has no clients, unloads.
	IdleAfter time.Duration
	// Rests has room for RestsAtOnce.
	Rests *budget.Pool
	// LedgerMaxAge closes a ledger that fills slowly, so that retention can take it.
	LedgerMaxAge time.Duration
	// ReaderGrace is how long trimming waits for the readers of the last load to come back.
	ReaderGrace time.Duration
	// InDoubt reports whether another broker may have been given this one's topics.
	InDoubt func() bool
	// Stirred, if set, is called at a topic's first traffic since its TakeWork.
	Stirred func()
	Random  func() uint64
	Logger  *slog.Logger
	Metrics *Metrics
}
