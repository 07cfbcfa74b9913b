package service

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/metastore"
)

// maxPreviewed bounds the topics that one preview loads. It takes those in use, and then the largest.
const maxPreviewed = 2000

// PlanPreview gives the topics and partitions that a change to a target may affect, each for its owner to look
// into, and what is known without that. It leaves the change's Value in its checked form.
func (s *Service) PlanPreview(ctx context.Context, who Principal, target policy.Target, change *preview.Change) (topics []names.Topic, known preview.Effect, err error) {
	shape, err := s.checkTarget(ctx, who, Look, target)
	switch level := target.Level(); {
	case err != nil:
	case change.Kind == preview.Policy:
		err = s.checkPreviewedPolicy(ctx, target, change)
	case level == policy.Cluster || level != policy.Topic && (change.Kind != preview.Delete || change.Subscription != ""):
		err = refusal.New(refusal.Invalid, "this change cannot be made to %v", target)
	case change.ID != nil && shape.Partitions > 0:
		err = refusal.New(refusal.Invalid, "%v has %d partitions, and an id is of only one; name that one", target, shape.Partitions)
	case level == policy.Tenant:
		_, namespaces, _ := s.readTenant(ctx, target) // Reading its topics fails too.
		known.DeletedNamespaces = int64(len(namespaces))
	case level == policy.Namespace:
		known.DeletedNamespaces = 1
	}
	if err != nil {
		return nil, known, err
	} else if target.Level() == policy.Topic {
		topics, err = withPartitions([]Listed{{names.Topic(target), shape.Partitions}})
		return topics, known, err
	}
	records, err := s.recordsIn(ctx, target)
	maps.DeleteFunc(records, func(name names.Topic, record *metapb.Topic) bool {
		if change.Kind == preview.Delete {
			known.CountDeleted(name.String(), "")
		}
		return record.GetPartitions() > 0 || change.Kind == preview.Policy && !s.mayLose(name, record, target, *change)
	})
	weight := func(name names.Topic) int64 {
		if record := records[name]; record.GetRest() == nil && record.GetWrites() > 0 {
			return math.MaxInt64 // It is in use, and its record is out of date.
		}
		return records[name].GetStoredBytes()
	}
	topics = slices.SortedFunc(maps.Keys(records), func(a, b names.Topic) int { return cmp.Compare(weight(b), weight(a)) })
	for _, name := range topics[min(len(topics), maxPreviewed):] {
		if known.Unexamined++; change.Kind == preview.Delete {
			known.DeletedBytes += records[name].GetStoredBytes()
		}
	}
	return topics[:min(len(topics), maxPreviewed)], known, err
}

func (s *Service) checkPreviewedPolicy(ctx context.Context, target policy.Target, change *preview.Change) error {
	p, err := policy.Named(change.Policy)
	if err == nil && change.Value != "" {
		change.Value, err = p.Check(change.Value)
	}
	if err != nil {
		return refusal.New(refusal.BadValue, "%v", err)
	} else if !p.Has(target.Level()) {
		return s.checkValue(ctx, target, p, "")
	}
	return s.config.Policies.CatchUp(ctx, target)
}

// mayLose needs no load.
func (s *Service) mayLose(name names.Topic, record *metapb.Topic, at policy.Target, change preview.Change) bool {
	before, after := s.config.Policies.Resolve(policy.Target(name)), s.config.Policies.ResolveIf(policy.Target(name), at, change.Policy, change.Value)
	return after.DestroysOtherwiseThan(before) && topic.NeedsAttention(record, &after, time.Now().Add(time.Minute))
}

// recordsIn reads the topics of a namespace, a tenant or the cluster, less those that are being deleted.
func (s *Service) recordsIn(ctx context.Context, in policy.Target) (map[names.Topic]*metapb.Topic, error) {
	records := map[names.Topic]*metapb.Topic{}
	for _, volatile := range []bool{false, true} {
		if err := metastore.EachTopic(ctx, s.config.KV, names.Topic{Tenant: in.Tenant, Namespace: in.Namespace, Volatile: volatile}, func(name names.Topic, record *metapb.Topic) {
			if !record.GetDeleting() && !txn.IsReserved(name) {
				records[name] = record
			}
		}); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Preview looks into one topic of this broker's, for a change that is made to it or to something that it is in.
func (s *Service) Preview(ctx context.Context, t *Topic, at policy.Target, change preview.Change) (preview.Topic, error) {
	if change.Kind != preview.Policy {
		return t.Preview(change, nil)
	}
	name := policy.Target(t.Name())
	if err := s.config.Policies.CatchUp(ctx, name); err != nil {
		return preview.Topic{}, err
	}
	return t.Preview(change, new(s.config.Policies.ResolveIf(name, at, change.Policy, change.Value)))
}
