// Package carry takes what a topic's outbox owes to the brokers that own its targets: dead letters, and messages that are forwarded or redriven.
package carry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/policy"
)

// Path is where brokers bring each other parcels. It is only for members.
const Path = "/varve/parcels"

const (
	// attemptWithin is how long a target that is silent, or held to a rate, is waited for before its lane tries again.
	attemptWithin   = 10 * time.Second
	parallelParcels = 16
	// maxParcelBytes has room for a round, and for a batch of the most members with a dead letter's properties on each.
	maxParcelBytes = 1 << 30
)

// Config is what a Carrier works with.
type Config struct {
	Service         *service.Service
	Locator         ownership.Locator
	Memory          *budget.Budget
	MaxMessageBytes int64
	// Dial reaches another broker, and Key goes in ownership.KeyHeader.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	Key  string
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Carrier implements topic.Carrier.
type Carrier struct {
	config Config
	peers  *http.Transport
	loops  prometheus.Counter
	// writing has an underWay for each parcel that holds memory, so that a topic which stalls gathers no repeats.
	writing sync.Map
}

type underWay struct {
	target   names.Topic
	producer uint64
}

// New starts nothing.
func New(config Config) *Carrier {
	return &Carrier{
		config: config, peers: &http.Transport{DialContext: config.Dial, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: parallelParcels},
		loops: promauto.With(config.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "varve_looped_messages_total", Help: "Messages that were not forwarded to a topic, since they had been through it.",
		}),
	}
}

func producing(target names.Topic) service.Request {
	return service.Request{Action: service.Produce, Target: policy.Target(target)}
}

// Partitions implements topic.Carrier.
func (c *Carrier) Partitions(ctx context.Context, role string, target names.Topic, create bool) (uint32, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptWithin)
	defer cancel()
	who := service.Principal{Role: role}
	if err := c.config.Service.Authorize(ctx, who, producing(target)); err != nil {
		return 0, err
	} else if create {
		shape, err := c.config.Service.Use(ctx, who, target)
		return shape.Partitions, err
	}
	shape, err := c.config.Service.Describe(ctx, who, target)
	if err == nil && !shape.Exists {
		err = refusal.New(refusal.NotFound, "%v does not exist", target)
	}
	return shape.Partitions, err
}

// Carry implements topic.Carrier.
func (c *Carrier) Carry(ctx context.Context, s topic.Shipment) (circling bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptWithin)
	defer cancel()
	p := c.newPacker(ctx, s)
	for _, letter := range s.Letters {
		if err := p.add(letter); err != nil || p.tooLarge != nil {
			return false, cmp.Or(err, p.tooLarge)
		}
	}
	var sends errgroup.Group
	sends.SetLimit(parallelParcels)
	for target, parcel := range p.parcels {
		sends.Go(func() error { return c.send(ctx, target, parcel) })
	}
	err = sends.Wait()
	if kind := refusal.KindOf(err); kind == refusal.NotFound || kind == refusal.Invalid {
		shape, unsure := c.config.Service.Describe(ctx, service.Principal{Role: s.Role}, s.Target)
		if unsure == nil && (!shape.Exists || shape.Partitions < s.Partitions || s.Partitions == 0 && shape.Partitions > 0) {
			err = topic.ErrReshaped
		}
	}
	if err == nil {
		c.loops.Add(float64(p.looped))
	}
	return p.circling, err
}

func (c *Carrier) send(ctx context.Context, target names.Topic, parcel *statepb.Parcel) error {
	owner, err := c.config.Locator.Owner(ctx, target)
	if err != nil {
		return err
	} else if owner.Self {
		return c.takeIn(ctx, target, parcel)
	}
	body, _ := parcel.MarshalVT() // It cannot fail.
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+owner.HTTP+Path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	call.Header.Set(ownership.KeyHeader, c.config.Key)
	reply, err := c.peers.RoundTrip(call)
	if err != nil {
		return fmt.Errorf("cannot reach %s, which has %v: %w", owner.HTTP, target, err)
	}
	defer func() { _ = reply.Body.Close() }()
	var refused refusal.Error
	if reply.StatusCode == http.StatusNoContent {
		return nil
	} else if json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&refused) != nil || refused.Reason == "" {
		return fmt.Errorf("%s answered %s", owner.HTTP, reply.Status)
	}
	return &refused
}
