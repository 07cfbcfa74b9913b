// Package offload keeps closed ledgers as objects in a bucket or a directory: their format, uploads, cached
// reads and deletion. It exports only what the broker and the command line need, and is not a public API.
package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/clash"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// ErrNotSetUp means that the broker was given no destination.
var ErrNotSetUp = errors.New("this broker has no --offload-url")

// Settings are the operator's.
type Settings struct {
	// Default is zero where nothing is to be offloaded.
	Default Destination
	// Allowed are the places, besides the Default, at or below which a policy may choose.
	Allowed []Destination
	S3      S3
	// Rate is the bytes a second that uploads and their checks may move while anything is published, and likewise reads. Zero is no limit.
	Rate int64
}

// Config is what a Tier works with.
type Config struct {
	Settings
	Cluster, ClusterID string
	// MemoryBytes is for blocks that are cached or being fetched, and for uploads.
	MemoryBytes int64
	// Published counts the bytes that the broker has confirmed. It is needed with a Rate.
	Published func() int64
	// Store, if set, stands in for every destination.
	Store  Store
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Tier is one broker's way to all destinations. It is safe for concurrent use.
type Tier struct {
	config Config
	// work ends the fetches, which outlive whoever began them.
	work    context.Context
	s3      *minio.Core // Nil unless a destination is a bucket.
	parts   *partBuffers
	cache   *cache
	health  health
	metrics *metrics
	turns   turns
	// Readers do not wait behind the background. A part is paced as it fills, and again as it is sent.
	background, sending, reading pacer
}

// Open contacts nothing.
func Open(work context.Context, config Config) (t *Tier, err error) {
	forUploads := config.MemoryBytes / 4
	t = &Tier{
		config: config, work: work, parts: &partBuffers{memory: budget.NewPool(max(forUploads, 1))},
		cache: newCache(config.MemoryBytes - forUploads), turns: turns{all: make(chan struct{}, parallelUploads), queues: map[Destination]*queue{}},
		health: health{failing: map[string]*failure{}, slow: map[string]time.Time{}},
	}
	for _, p := range []*pacer{&t.background, &t.sending, &t.reading} {
		p.rate, p.published = config.Rate, config.Published
	}
	t.metrics = newMetrics(config.Metrics, t)
	if !t.IsSetUp() && len(config.Allowed) > 0 {
		return nil, clash.Errorf("--offload-allow needs --offload-url")
	}
	if slices.ContainsFunc(t.allowed(), func(d Destination) bool { return d.Bucket != "" }) {
		t.s3, err = config.S3.connect()
	}
	return t, err
}

// IsSetUp reports whether there is anywhere to offload to. The Tier may be nil.
func (t *Tier) IsSetUp() bool { return t != nil && t.config.Default != Destination{} }

// MemoryUsed is the part of its memory that is in use.
func (t *Tier) MemoryUsed() int64 { return t.cache.bytes() + t.parts.memory.Used() }

func (t *Tier) allowed() []Destination {
	return append([]Destination{t.config.Default}, t.config.Allowed...)
}

// rootOf is the narrowest allowed destination that has another within it, or else its whole bucket. What may hang is bounded
// by these, since tenants can make any number of places below them.
func (t *Tier) rootOf(destination string) (root Destination) {
	at, _ := ParseDestination(destination) // One that cannot be parsed fails elsewhere.
	for _, allowed := range t.allowed() {
		if allowed.contains(at) && len(allowed.Path) > len(root.Path) {
			root = allowed
		}
	}
	return cmp.Or(root, Destination{at.Bucket, "/"})
}

// Choose checks a policy's destination and endpoint, either of which may be empty. A policy
// never has the broker contact an endpoint that the operator did not give.
func (t *Tier) Choose(destination, endpoint string) (Destination, error) {
	if !t.IsSetUp() {
		return Destination{}, ErrNotSetUp
	}
	if endpoint != "" {
		if parsed, err := ParseEndpoint(endpoint); err != nil || t.s3 == nil || parsed.String() != t.s3.EndpointURL().String() {
			return Destination{}, errors.New("a policy cannot choose another endpoint than the broker's --offload-endpoint")
		}
	}
	if destination == "" {
		return t.config.Default, nil
	}
	chosen, err := ParseDestination(destination)
	if err == nil && !slices.ContainsFunc(t.allowed(), func(d Destination) bool { return d.contains(chosen) }) {
		err = fmt.Errorf("%v is not within the broker's --offload-url or --offload-allow", chosen)
	}
	return chosen, err
}

// StoreAt opens any destination: one that is no longer allowed still has its objects.
func (t *Tier) StoreAt(at Destination) (Store, error) {
	switch {
	case !t.IsSetUp():
		return nil, ErrNotSetUp
	case t.config.Store != nil:
		return watched{t.config.Store, t, at.String()}, nil
	case at.Bucket == "":
		return watched{directory{at.Path, t.rootOf(at.String()).Path}, t, at.String()}, nil
	case t.s3 == nil:
		return nil, errors.New("this broker has no bucket in --offload-url or --offload-allow, and so no access to S3")
	}
	return watched{newBucket(t.s3, at, t.parts, &t.sending), t, at.String()}, nil
}

func (t *Tier) storeOf(object *metapb.Object) (Store, error) {
	at, err := ParseDestination(object.GetDestination())
	store, openErr := t.StoreAt(at)
	return store, cmp.Or(err, openErr)
}

// with has every error name the ledger and its object.
func (t *Tier) with(object *metapb.Object, verb string, use func(Store) error) error {
	store, err := t.storeOf(object)
	if err == nil {
		err = use(store)
	}
	if err != nil {
		return fmt.Errorf("cannot %s ledger %d at %s/%s: %w", verb, object.GetLedger(), object.GetDestination(), object.GetKey(), err)
	}
	return nil
}

// inTurn is with, for work that can wait.
func (t *Tier) inTurn(ctx context.Context, object *metapb.Object, verb string, use func(Store) error) error {
	destination := object.GetDestination()
	return t.with(object, verb, func(store Store) error {
		return t.turns.take(ctx, t.rootOf(destination), func() error {
			return t.health.attempt(destination, func() error { return use(paced{store, &t.background}) })
		})
	})
}
