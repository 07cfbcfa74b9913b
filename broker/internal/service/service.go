// Package service is what every protocol front calls. It checks names, creates topics
// on first use, and attaches clients to them.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// What fronts see of the layers below.
type (
	// Producer publishes to a topic.
	Producer = topic.Producer
	// Consumer reads from a subscription.
	Consumer = topic.Consumer
	// Client is the far end of either.
	Client = topic.Client
	// Subscribe asks for a Consumer.
	Subscribe = topic.Subscribe
	// Start is a place to read from.
	Start = topic.Start
	// Ack names an entry, or part of a batch.
	Ack = topic.Ack
	// Acks is one acknowledgement.
	Acks = topic.Acks
	// Position is how far a topic and a subscription have got.
	Position = topic.Position
	// Owner is where a topic is served.
	Owner = ownership.Owner
	// Delivery is an entry on its way to a consumer.
	Delivery = dispatch.Delivery
)

// The subscription types.
const (
	Exclusive = dispatch.Exclusive
	Shared    = dispatch.Shared
)

const (
	// maxAttempts bounds how often one request goes round because a topic was unloading
	// or a dead client was in the way.
	maxAttempts = 100
	// reloadFor is how long a request waits for a load that fails for a passing reason. It
	// outlasts a silent bookie's timeout.
	reloadFor = 8 * time.Second
)

// Principal is who makes a call.
type Principal struct {
	Address string
}

// Config is what a Service works with.
type Config struct {
	KV      metastore.KV
	Topics  *ownership.Table[*topic.Topic]
	Locator ownership.Locator
	Bookies ledger.Cluster
	Quorum  ledger.Quorum
	// NamePrefix starts generated producer names. It differs for each start of each broker.
	NamePrefix string
	Logger     *slog.Logger
}

// Service is safe for concurrent use. Its calls block.
type Service struct {
	config    Config
	lastNamed atomic.Uint64
	// namespaces holds those seen to exist, so that lookups go on without etcd. None is ever deleted.
	namespaces sync.Map
	shapes     shapeCache
}

// New returns a service.
func New(config Config) *Service { return &Service{config: config} }

// ParseTopic checks a topic's name as a client wrote it.
func ParseTopic(text string) (names.Topic, error) {
	name, err := names.ParseTopic(text)
	if err != nil {
		return name, refusal.New(refusal.InvalidName, "%v", err)
	}
	return name, nil
}

// OpenProducer asks for a Producer.
type OpenProducer struct {
	// Name is generated if it is empty.
	Name string
	// InitialSubscription, if not empty, exists by the time that the producer does.
	InitialSubscription string
	Client              Client
}

// OpenProducer attaches a producer, creating the topic if need be.
func (s *Service) OpenProducer(ctx context.Context, who Principal, name names.Topic, request OpenProducer) (*Producer, error) {
	if request.Name == "" {
		request.Name = fmt.Sprintf("%s-%d", s.config.NamePrefix, s.lastNamed.Add(1))
	}
	if err := checkName("producer", request.Name); err != nil {
		return nil, err
	}
	if request.InitialSubscription != "" {
		if err := checkName("subscription", request.InitialSubscription); err != nil {
			return nil, err
		}
	}
	return attach(ctx, s, who, name, true, func(t *topic.Topic) (*Producer, error) {
		if request.InitialSubscription != "" {
			if err := t.EnsureSubscription(request.InitialSubscription); err != nil {
				return nil, err
			}
		}
		return t.AttachProducer(request.Name, request.Client)
	})
}

// Subscribe attaches a consumer. With create, a missing topic is created.
func (s *Service) Subscribe(ctx context.Context, who Principal, name names.Topic, create bool, request Subscribe) (*Consumer, error) {
	if err := checkName("subscription", request.Subscription); err != nil {
		return nil, err
	}
	return attach(ctx, s, who, name, create, func(t *topic.Topic) (*Consumer, error) { return t.Subscribe(request) })
}

func checkName(what, name string) error {
	if err := names.CheckText(what, name); err != nil {
		return refusal.New(refusal.Invalid, "%v", err)
	}
	return nil
}

func attach[T any](ctx context.Context, s *Service, who Principal, name names.Topic, create bool, to func(*topic.Topic) (*T, error)) (*T, error) {
	defer s.config.Topics.Arrive(name)()
	for range maxAttempts {
		loaded, err := s.load(ctx, who, name, create)
		if err != nil {
			return nil, err
		}
		attached, err := to(loaded)
		if err != nil && loaded.IsEnding() {
			select {
			case <-loaded.Done():
				continue
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		// The holder is often this very client, on a connection that it has given up.
		// Clients take "busy" as final, so it is said only of a holder that answers.
		if busy, ok := errors.AsType[*topic.BusyError](err); ok {
			if gone, probeErr := busy.Holder.Gone(ctx); probeErr != nil {
				return nil, probeErr
			} else if gone {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		return attached, nil
	}
	return nil, fmt.Errorf("%v keeps changing hands", name)
}

func (s *Service) load(ctx context.Context, who Principal, name names.Topic, create bool) (*topic.Topic, error) {
	if !s.config.Topics.Has(name) {
		if err := s.ensureTopic(ctx, who, name, create); err != nil {
			return nil, err
		}
	}
	for retry, started := 0, time.Now(); ; retry++ {
		loaded, err := s.config.Topics.Get(ctx, name, s.config.Locator)
		passing := errors.Is(err, metastore.ErrConflict) || errors.Is(err, ledger.ErrTooFewBookies)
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
