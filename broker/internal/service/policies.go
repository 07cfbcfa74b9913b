package service

import (
	"context"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// Policies is what applies to a namespace or a topic, which must exist.
func (s *Service) Policies(ctx context.Context, _ Principal, target policy.Target) (policy.Resolved, error) {
	if err := s.checkTarget(ctx, target); err != nil {
		return policy.Resolved{}, err
	}
	return s.config.Policies.Resolve(target), nil
}

// SetPolicy stores a checked value, or with an empty one removes it. Any broker can do that.
func (s *Service) SetPolicy(ctx context.Context, who Principal, target policy.Target, p *policy.Policy, value string) error {
	if err := s.checkTarget(ctx, target); err != nil {
		return err
	}
	err := s.config.Policies.Set(ctx, target, p, value)
	if err == nil {
		s.config.Logger.Info("a policy has changed", "of", target.String(), "policy", p.Name, "value", value, "client", who.Address)
	}
	return err
}

func (s *Service) checkTarget(ctx context.Context, target policy.Target) error {
	if err := s.config.Policies.Await(ctx); err != nil {
		return err
	}
	name := names.Topic(target)
	if target.Level() == policy.Namespace {
		return s.checkNamespace(ctx, name.NamespacePath())
	}
	shape, _, err := s.describe(ctx, name)
	if err == nil && !shape.Exists {
		err = refusal.New(refusal.NotFound, "%v does not exist", name)
	}
	return err
}
