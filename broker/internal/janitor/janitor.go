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
	"github.com/varve-io/varve/offload"
)

const (
	parallelLoads = 8
	// attendFor keeps a topic that cannot load, or save, from holding up the sweep.
	attendFor = 30 * time.Second
)

// Janitor is one broker's. Each reads every topic's record, and acts on those that it owns.
type Janitor struct {
	KV       metastore.KV
	Topics   *ownership.Table[*topic.Topic]
	Locator  ownership.Locator
	Policies *policy.Store
	// Tier, if set, has it see only to offloading. That can wait long for a store, and so needs a Janitor of its own.
	Tier  *offload.Tier
	Every time.Duration
	// Soon cuts the wait for the next sweep short.
	Soon   <-chan struct{}
	Logger *slog.Logger
}

// Run returns when ctx ends.
func (j Janitor) Run(ctx context.Context) {
	for j.Policies.Await(ctx) == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-j.Soon:
		case <-time.After(j.Every):
		}
		started := time.Now()
		if err := j.sweep(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, metastore.ErrUnreachable) {
			j.Logger.Warn("cannot apply policies to every topic that is not loaded", "error", err)
		}
		// However many topics there are, and however often policies change, it rests for as long as it works.
		metastore.Sleep(ctx, time.Since(started))
	}
}

func (j Janitor) sweep(ctx context.Context) error {
	var err error
	var loads errgroup.Group
	loads.SetLimit(parallelLoads)
	for _, namespace := range j.Policies.Each(policy.Namespace) {
		for _, volatile := range []bool{false, true} {
			stored, listErr := metastore.List(ctx, j.KV, metastore.TopicsOf(namespace.String(), volatile))
			err = errors.Join(err, listErr)
			for local, record := range stored.Records {
				name := names.Topic{Tenant: namespace.Tenant, Namespace: namespace.Namespace, Local: local, Volatile: volatile}
				if j.Topics.Has(name) {
					continue
				}
				if j.isDue(name, record.Record) {
					loads.Go(func() error { return j.attend(ctx, name) })
				}
			}
		}
	}
	return errors.Join(err, loads.Wait())
}

func (j Janitor) isDue(name names.Topic, record *metapb.Topic) bool {
	policies := j.Policies.Resolve(policy.Target(name))
	if j.Tier != nil {
		return topic.WantsOffload(record, &policies, j.Tier, time.Now())
	}
	return topic.NeedsAttention(record, &policies, time.Now())
}

func (j Janitor) attend(ctx context.Context, name names.Topic) error {
	ctx, cancel := context.WithTimeout(ctx, attendFor)
	defer cancel()
	if owner, err := j.Locator.Owner(ctx, name); err != nil || !owner.Self || j.Topics.Has(name) {
		return nil // It is for another broker, or another sweep.
	}
	loaded, err := j.Topics.Get(ctx, name, j.Locator)
	if err == nil {
		loaded.Attend(ctx, j.Tier != nil)
	}
	for _, passing := range []error{topic.ErrDeleted, metastore.ErrNotFound, metastore.ErrConflict, ownership.ErrNotOwner, ownership.ErrStopping} {
		if errors.Is(err, passing) {
			return nil
		}
	}
	return err
}
