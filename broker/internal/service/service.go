// Package service is what every protocol front calls. It checks names, permissions and caps,
// creates topics on first use, and attaches clients to them.
package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/geo"
	"github.com/varve-io/varve/broker/internal/history"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/registry"
	"github.com/varve-io/varve/broker/internal/repair"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

const (
	// maxAttempts bounds how often one request goes round because a topic was unloading
	// or a dead client was in the way.
	maxAttempts = 100
	// reloadFor is how long a request waits for a load that fails for a passing reason. It
	// outlasts a silent bookie's timeout.
	reloadFor = 8 * time.Second
)

// Config is what a Service works with.
type Config struct {
	KV           metastore.KV
	Topics       *ownership.Table[*topic.Topic]
	Locator      ownership.Locator
	Policies     *policy.Store
	Bookies      ledger.Cluster
	Quorum       ledger.Quorum
	Tier         *offload.Tier
	Remotes      *geo.Remotes
	Repair       *repair.Repair
	Transactions *txn.Router
	Schemas      *registry.Registry
	History      *history.History
	Cluster      string
	Rules        access.Rules
	Audit        *access.Audit
	// Authenticator is nil if Rules are open, and IsMember without TLS between members.
	Authenticator auth.Authenticator
	IsMember      func(*tls.ConnectionState) bool
	// Etcd and Backups may be nil.
	Etcd             *metastore.Etcd
	Backups          *backup.Taker
	BackupsScheduled bool
	// NamePrefix starts generated producer names. It differs for each start of each broker.
	NamePrefix string
	Logger     *slog.Logger
}

// Service is safe for concurrent use. Its calls block.
type Service struct {
	config    Config
	lastNamed atomic.Uint64
	// growing has a *sync.Mutex for each tenant that has had a topic created under a cap.
	growing      sync.Map
	watches      watchHub
	shapes       shapeCache
	hosts, roles census
	// scans has room for maxScans.
	scans chan struct{}
	// schemaWork has room for maxSchemaWork.
	schemaWork  chan struct{}
	lastChecked lastSchema
	catalog     costly[Catalogued]
	backlogs    costly[Backlogged]
}

// New returns a service.
func New(config Config) *Service {
	return &Service{config: config, scans: make(chan struct{}, maxScans), schemaWork: make(chan struct{}, maxSchemaWork)}
}

// WithTopic calls use with a topic that this broker owns, and again if the topic is unloaded under it.
// request says what use will do. With create, a missing topic is created if its policies allow.
func (s *Service) WithTopic(ctx context.Context, who Principal, request Request, create bool, use func(*Topic) error) error {
	if err := s.Authorize(ctx, who, request); err != nil {
		return err
	}
	name := names.Topic(request.Target)
	if txn.IsReserved(name) {
		return errReserved(name)
	}
	defer s.config.Topics.Arrive(name)()
	for range maxAttempts {
		loaded, err := s.load(ctx, who, name, create)
		if errors.Is(err, topic.ErrDeleted) {
			continue
		} else if err != nil {
			return err
		}
		if err = use(loaded); err != nil && refusal.KindOf(err) == refusal.Unavailable && loaded.IsEnding() {
			select {
			case <-loaded.Done():
				continue
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		// The holder is often this very client, on a connection that it has given up.
		// Clients take "busy" as final, so it is said only of a holder that answers.
		if busy, ok := errors.AsType[*topic.BusyError](err); ok {
			if gone, probeErr := busy.Holder.Gone(ctx); probeErr != nil {
				return probeErr
			} else if gone {
				continue
			}
		}
		return err
	}
	return fmt.Errorf("%v keeps changing hands", name)
}

func (s *Service) load(ctx context.Context, who Principal, name names.Topic, create bool) (*topic.Topic, error) {
	for retry, started := 0, time.Now(); ; retry++ {
		if !s.config.Topics.Has(name) {
			if err := s.ensureTopic(ctx, who, name, create); err != nil {
				return nil, err
			}
		}
		loaded, err := s.config.Topics.Get(ctx, name, s.config.Locator)
		passing := errors.Is(err, metastore.ErrConflict) || errors.Is(err, metastore.ErrNotFound) || errors.Is(err, ledger.ErrTooFewBookies)
		if !passing || time.Since(started) > reloadFor {
			return loaded, err
		}
		if metastore.Sleep(ctx, loop.Backoff(retry)); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// IsPassing reports whether an error comes only of a topic moving or the broker shutting down.
func IsPassing(err error) bool {
	return errors.Is(err, ownership.ErrStopping) || errors.Is(err, ownership.ErrNotOwner) || errors.Is(err, topic.ErrClosed)
}
