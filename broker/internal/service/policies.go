package service

import (
	"cmp"
	"context"
	"errors"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// Scope is what is set on one target. Callers only read it.
type Scope = metapb.Scope

// Policies is what applies to a target, which must exist.
func (s *Service) Policies(ctx context.Context, who Principal, target policy.Target) (policy.Resolved, error) {
	_, err := s.scope(ctx, who, Look, target)
	return s.config.Policies.Resolve(target), err
}

// Inherited is what a target would have of a policy if it did not set that, if it does. It is for a caller that Policies has answered.
func (s *Service) Inherited(target policy.Target, p *policy.Policy) (wider policy.Setting, setsOwn bool) {
	if s.config.Policies.Scope(target).Record.GetPolicies()[p.Name] == "" {
		return wider, false
	}
	return s.config.Policies.ResolveIf(target, target, p.Name, "").Settings[p.Name], true
}

// Scope may be nil for a topic or the cluster.
func (s *Service) Scope(ctx context.Context, who Principal, target policy.Target) (*Scope, error) {
	return s.scope(ctx, who, Administer, target)
}

// scope sees what was written through any broker, unless etcd is away.
func (s *Service) scope(ctx context.Context, who Principal, action Action, target policy.Target) (*Scope, error) {
	if _, err := s.checkTarget(ctx, who, action, target); err != nil {
		return nil, err
	}
	if !s.config.Locator.InDoubt() {
		if err := s.config.Policies.CatchUp(ctx, target); err != nil {
			return nil, err
		}
	}
	return s.config.Policies.Scope(target).Record, s.judge(who, Request{Action: action, Target: target})
}

func (s *Service) checkTarget(ctx context.Context, who Principal, action Action, target policy.Target) (Shape, error) {
	if err := s.allow(ctx, who, action, target); err != nil || target.Level() != policy.Topic {
		return Shape{}, err
	}
	shape, _, err := s.describe(ctx, names.Topic(target))
	if err == nil && !shape.Exists {
		err = refusal.New(refusal.NotFound, "%v does not exist", target)
	}
	return shape, err
}

func (s *Service) editScope(ctx context.Context, who Principal, action Action, target policy.Target, edit func(*Scope) error) error {
	shape, err := s.checkTarget(ctx, who, action, target)
	if err != nil {
		return err
	}
	err = s.config.Policies.Edit(ctx, target, func(scope *Scope) error {
		scope.Partitioned = shape.Partitions > 0
		return edit(scope)
	})
	switch {
	case errors.Is(err, policy.ErrTooLarge):
		return refusal.New(refusal.BadValue, "%v cannot take this: %v", target, err)
	case errors.Is(err, metastore.ErrNotFound) && target.Level() == policy.Tenant:
		return errNoTenant(target)
	case errors.Is(err, metastore.ErrNotFound):
		return errNoNamespace(target)
	default:
		return err
	}
}

// ToSet is who may set a policy at a level. What bounds a whole tenant is not for its own admins.
func ToSet(p *policy.Policy, level policy.Level) Action {
	if p.Reserved || level < policy.Namespace {
		return Operate
	}
	return Administer
}

// SetPolicy stores a checked value, or with an empty one removes it. Any broker can do that.
// asWritten is from the policy's AsWritten, or empty.
func (s *Service) SetPolicy(ctx context.Context, who Principal, target policy.Target, p *policy.Policy, value, asWritten string) error {
	return s.editScope(ctx, who, ToSet(p, target.Level()), target, func(scope *Scope) error {
		if target.Level() == policy.Cluster {
			delete(scope.Properties, p.Pulsar.Setting)
		}
		policy.Put(&scope.Policies, p.Name, value)
		policy.Put(&scope.AsWritten, p.Name, asWritten)
		return s.checkValue(ctx, target, p, value)
	})
}

// Configure is SetPolicy for the cluster, and also keeps the value as it was written under Pulsar's name for it.
func (s *Service) Configure(ctx context.Context, who Principal, p *policy.Policy, value, written string) error {
	return s.editScope(ctx, who, Operate, policy.Target{}, func(scope *Scope) error {
		policy.Put(&scope.Policies, p.Name, value)
		policy.Put(&scope.Properties, p.Pulsar.Setting, written)
		return nil
	})
}

// checkValue refuses what this cluster could not honour.
func (s *Service) checkValue(ctx context.Context, target policy.Target, p *policy.Policy, value string) error {
	if !p.Has(target.Level()) {
		return refusal.New(refusal.BadValue, "%s cannot be set on a %v; its levels are %v", p.Name, target.Level(), p.Levels)
	}
	switch e := p.Alone(value); {
	case value == "":
	case e.Quorum.Copies != policy.Copies{}:
		quorum := ledger.Quorum(e.Quorum.Copies)
		if err := quorum.Check(); err != nil {
			return refusal.New(refusal.BadValue, "%v", err)
		}
		if bookies := len(s.config.Bookies.Members()); quorum.Ensemble > bookies {
			return refusal.New(refusal.BadValue, "quorum: bookkeeperEnsemble is %d, and the cluster's bookies number %d", quorum.Ensemble, bookies)
		}
	case e.OwnOffload.To != "" || e.PulsarOffload != policy.PulsarOffload{} && s.config.Tier.IsSetUp():
		if _, err := s.config.Tier.Choose(cmp.Or(e.OwnOffload.To, e.PulsarOffload.To), e.PulsarOffload.Endpoint); err != nil {
			return refusal.New(refusal.BadValue, "%s: %v", p.Name, err)
		}
	case e.AutoTopics.Partitions > MaxPartitions:
		return refusal.New(refusal.BadValue, "%s: a topic has at most %d partitions", p.Name, MaxPartitions)
	case len(e.OtherClusters(s.config.Cluster)) > 0:
		return s.checkReplication(ctx, target, e.OtherClusters(s.config.Cluster))
	}
	return nil
}
