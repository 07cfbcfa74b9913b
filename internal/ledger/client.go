package ledger

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/metastore"
)

// Config is the world as a Client sees it.
type Config struct {
	KV      metastore.KV
	Cluster Cluster
	// Lag is charged for confirmed entries that a bookie has yet to answer for.
	Lag *budget.Pool
	// Random must be safe for concurrent use.
	Random func() uint64
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Client is shared by all of a broker's topics. Methods that take a loop must be
// called on it, and call back on it.
type Client struct {
	config                                    Config
	health                                    *health
	recoveries, ensembleChanges, missedCopies prometheus.Counter

	// idTurn is held across the visit to etcd, so that one reservation serves all who wait.
	idTurn         chan struct{}
	nextID, endIDs entry.LedgerID
	// idsInLimbo means that a bookie has refused a ledger for its low id, and so would the rest of the block.
	idsInLimbo atomic.Bool
}

// NewClient returns a client.
func NewClient(config Config) *Client {
	metrics := promauto.With(config.Metrics)
	return &Client{
		config: config, idTurn: make(chan struct{}, 1), health: newHealth(config.Cluster, config.Lag),
		recoveries: metrics.NewCounter(prometheus.CounterOpts{
			Name: "varve_ledger_recoveries_total", Help: "Ledgers that were left open and had to be fenced and closed.",
		}),
		ensembleChanges: metrics.NewCounter(prometheus.CounterOpts{
			Name: "varve_ledger_ensemble_changes_total", Help: "Times that a writer replaced bookies.",
		}),
		missedCopies: metrics.NewCounter(prometheus.CounterOpts{
			Name: "varve_ledger_missed_copies_total", Help: "Copies of confirmed entries that a bookie was too slow for, or down for.",
		}),
	}
}

func (c *Client) placement(layout Layout, purpose Purpose) placement {
	p := layout.placeAmong(c.config.Cluster.Members(), purpose)
	p.random = c.config.Random
	return p
}

// CheckRoom fails with ErrFull if full disks keep a new ledger of messages from being placed.
func (c *Client) CheckRoom(layout func() Layout) error {
	if members := c.config.Cluster.Members(); slices.ContainsFunc(members, func(m Member) bool { return m.ReadOnly }) {
		if err := layout().CheckAmong(members); errors.Is(err, ErrFull) {
			return err
		}
	}
	return nil
}

// Lookup reads a ledger's metadata.
func (c *Client) Lookup(l loop.Loop, id entry.LedgerID, done func(Ledger, error)) {
	loop.Call(l, func(ctx context.Context) (Ledger, error) {
		stored, err := metastore.Get(ctx, c.config.KV, metastore.LedgerKey(id))
		if err != nil {
			return Ledger{}, err
		}
		return Of(id, stored)
	}, done)
}

// store writes changed metadata by compare-and-swap.
func (c *Client) store(l loop.Loop, changed Ledger, done func(Ledger, error)) {
	changed.swap().Settle(l, c.config.KV, c.config.Logger, func(revision int64, err error) {
		done(changed.at(revision), err)
	})
}
