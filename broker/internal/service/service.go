// Package service is what every protocol front calls. It checks names, permissions and caps,
// creates topics on first use, and attaches clients to them.
package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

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
	"github.com/varve-io/varve/internal/schema"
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

	maxKeyRanges = 1 << 16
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
	scans    chan struct{}
	catalog  costly[Catalogued]
	backlogs costly[Backlogged]
}

// New returns a service.
func New(config Config) *Service {
	return &Service{config: config, scans: make(chan struct{}, maxScans)}
}

// ParseTopic checks a topic's name as a client wrote it.
func ParseTopic(text string) (names.Topic, error) {
	name, err := names.ParseTopic(text)
	if err != nil {
		return name, refusal.New(refusal.InvalidName, "%v", err)
	}
	return name, nil
}

// OpenProducer is OpenProducerWith for one that has no schema.
func (s *Service) OpenProducer(ctx context.Context, who Principal, name names.Topic, firstSubscription string, request OpenProducer) (*Producer, error) {
	p, _, err := s.OpenProducerWith(ctx, who, name, firstSubscription, nil, request)
	return p, err
}

// OpenProducerWith attaches a producer, creating the topic if need be. A name is generated if the request
// has none. firstSubscription, if not empty, exists by the time that the producer does. It gives the version
// of its schema, for its messages to name, or schema.NoVersion if info is nil.
func (s *Service) OpenProducerWith(
	ctx context.Context, who Principal, name names.Topic, firstSubscription string, info *schema.Info, request OpenProducer,
) (p *Producer, version int64, err error) {
	s.config.Topics.NoteClient()
	if version = schema.NoVersion; request.Name == "" {
		request.Name = fmt.Sprintf("%s-%d", s.config.NamePrefix, s.lastNamed.Add(1))
	}
	if err := cmp.Or(checkName("producer", request.Name), CheckProperties(request.About.Metadata)); err != nil {
		return nil, version, err
	}
	if firstSubscription != "" {
		err = CheckSubscription(firstSubscription)
		if err := cmp.Or(err, s.Authorize(ctx, who, Request{Action: Consume, Target: policy.Target(name), Subscription: firstSubscription})); err != nil {
			return nil, version, err
		}
	}
	request.About.Principal = who
	// Pulsar's link may come before its topic is made here, and a partition on its own is hidden from that topic's consumers.
	_, _, likeAPartition := name.Partition()
	create := request.From == "" || !likeAPartition
	err = s.WithTopic(ctx, who, Request{Action: request.Needs(), Target: policy.Target(name)}, create, func(t *Topic) (err error) {
		// A link's messages have schemas of their own, and were validated where they were published.
		if request.From == "" || info != nil {
			version, err = s.versionFor(ctx, name, info)
		}
		if err == nil && firstSubscription != "" {
			err = t.EnsureSubscription(firstSubscription)
		}
		if err == nil {
			p, err = t.AttachProducer(request)
		}
		return err
	})
	return p, version, s.counted("producer", err)
}

// Subscribe is SubscribeWith for a consumer that takes messages of any schema.
func (s *Service) Subscribe(ctx context.Context, who Principal, name names.Topic, create bool, request Subscribe) (*Consumer, error) {
	return s.SubscribeWith(ctx, who, name, create, nil, request)
}

// SubscribeWith attaches a consumer, whose schema may be nil. With create, a missing topic is created.
func (s *Service) SubscribeWith(ctx context.Context, who Principal, name names.Topic, create bool, info *schema.Info, request Subscribe) (c *Consumer, err error) {
	s.config.Topics.NoteClient()
	if err := cmp.Or(CheckSubscription(request.Subscription), CheckProperties(request.Properties), CheckProperties(request.About.Metadata)); err != nil {
		return nil, err
	}
	if len(request.Name) > names.MaxBytes || len(request.Keys.Ranges) > maxKeyRanges {
		return nil, refusal.New(refusal.Invalid, "a consumer has a name of at most %d bytes, and at most %d ranges of keys", names.MaxBytes, maxKeyRanges)
	}
	if err := s.CheckSettings(ctx, who, request.Properties); err != nil {
		return nil, s.counted("consumer", err)
	}
	request.About.Principal = who
	err = s.WithTopic(ctx, who, Request{Action: Consume, Target: policy.Target(name), Subscription: request.Subscription}, create, func(t *Topic) (err error) {
		if err = s.admitConsumer(ctx, t, name, info); err == nil {
			c, err = t.Subscribe(request)
		}
		return err
	})
	return c, s.counted("consumer", err)
}

// CheckSubscription accepts the name of one.
func CheckSubscription(name string) error {
	// Clients' HTTP libraries would drop it from an admin path.
	if name == "." || name == ".." {
		return refusal.New(refusal.Invalid, "subscription name %q cannot be a part of a path", name)
	}
	return checkName("subscription", name)
}

// CheckProperties bounds what a client may have kept about a subscription or itself.
func CheckProperties(properties map[string]string) error {
	bytes := 0
	for key, value := range properties {
		if bytes += len(key) + len(value) + 8; !utf8.ValidString(key) || !utf8.ValidString(value) {
			return refusal.New(refusal.Invalid, "property %s is not UTF-8", names.Quote(key))
		}
	}
	if bytes > topic.MaxPropertyBytes {
		return refusal.New(refusal.Invalid, "the properties have %d bytes; the limit is %d", bytes, topic.MaxPropertyBytes)
	}
	return nil
}

func checkName(what, name string) error {
	if err := names.CheckText(what, name); err != nil {
		return refusal.New(refusal.Invalid, "%v", err)
	}
	return nil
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
