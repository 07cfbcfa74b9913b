// Package janitor applies policies to the topics that are not loaded, by loading each for a
// moment when its record shows that something has fallen due. It also adds up tenants' storage.
package janitor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

const (
	parallelLoads = 8
	// attendFor keeps a topic that cannot load, or save, from holding up the sweep.
	attendFor = 30 * time.Second
	// Sweeps are further apart by Every for each topicsPerPause that there are, so that their cost stays level.
	topicsPerPause = 10_000
)

// Janitor is one broker's. Each reads every topic's record, and acts on those that it owns.
type Janitor struct {
	KV       metastore.KV
	Topics   *ownership.Table[*topic.Topic]
	Locator  ownership.Locator
	Policies *policy.Store
	// Namespaces is where it looks, and IsDue what for.
	Namespaces func() []policy.Target
	IsDue      func(*metapb.Topic, *policy.Resolved) bool
	// Patient has it wait for offloading. That can wait long for a store, and so needs a Janitor of its own.
	Patient bool
	// Rests is how many times as long as listing the topics took it rests for, however soon it is wanted again.
	Rests int
	Every time.Duration
	// Soon cuts the wait for the next sweep short.
	Soon   <-chan struct{}
	Logger *slog.Logger
}

// Run returns when ctx ends.
func (j Janitor) Run(ctx context.Context) {
	for topics := 0; j.Policies.Await(ctx) == nil && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
			return
		case <-j.Soon:
		case <-time.After(j.Every * time.Duration(1+topics/topicsPerPause)):
		}
		listing, listed, err := j.sweep(ctx)
		topics = listed
		if err != nil && ctx.Err() == nil && !errors.Is(err, metastore.ErrUnreachable) {
			j.Logger.Warn("cannot apply policies to every topic that is not loaded", "error", err)
		}
		metastore.Sleep(ctx, time.Duration(j.Rests)*listing)
	}
}

func (j Janitor) sweep(ctx context.Context) (listing time.Duration, topics int, err error) {
	var loads errgroup.Group
	loads.SetLimit(parallelLoads)
	for _, namespace := range j.Namespaces() {
		for _, volatile := range []bool{false, true} {
			started := time.Now()
			stored, listErr := metastore.List(ctx, j.KV, metastore.TopicsOf(namespace.String(), volatile))
			err, listing, topics = errors.Join(err, listErr), listing+time.Since(started), topics+len(stored.Records)
			for local, record := range stored.Records {
				name := names.Topic{Tenant: namespace.Tenant, Namespace: namespace.Namespace, Local: local, Volatile: volatile}
				if j.Topics.Has(name) {
					continue
				}
				if policies := j.Policies.Resolve(policy.Target(name)); j.IsDue(record.Record, &policies) {
					loads.Go(func() error { return j.attend(ctx, name) })
				}
			}
		}
	}
	return listing, topics, errors.Join(err, loads.Wait())
}

func (j Janitor) attend(ctx context.Context, name names.Topic) error {
	ctx, cancel := context.WithTimeout(ctx, attendFor)
	defer cancel()
	if owner, err := j.Locator.Owner(ctx, name); err != nil || !owner.Self || j.Topics.Has(name) {
		return nil // It is for another broker, or another sweep.
	}
	loaded, err := j.Topics.Get(ctx, name, j.Locator)
	if err == nil {
		loaded.Attend(ctx, j.Patient)
	}
	for _, passing := range []error{topic.ErrDeleted, metastore.ErrNotFound, metastore.ErrConflict, ownership.ErrNotOwner, ownership.ErrStopping} {
		if errors.Is(err, passing) {
			return nil
		}
	}
	return err
}
