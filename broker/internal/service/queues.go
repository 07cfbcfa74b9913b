package service

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/queuerule"
	"github.com/varve-io/varve/internal/schema"
)

// CheckSettings refuses a subscription's properties if they have bad settings, or name a topic that the caller could not publish to.
func (s *Service) CheckSettings(ctx context.Context, who Principal, properties map[string]string) error {
	settings, err := queue.Parse(properties)
	if err != nil {
		return refusal.New(refusal.Invalid, "%v", err)
	} else if settings == nil {
		return nil
	}
	for _, text := range queuerule.Targets(settings) {
		target, _ := names.ParseTopic(text) // It has been checked.
		if err := s.checkDestination(ctx, who, target); refusal.KindOf(err) == refusal.Forbidden || refusal.KindOf(err) == refusal.Unavailable && err != nil {
			return fmt.Errorf("the subscription would move messages to another topic: %w", err)
		} else if err != nil {
			// To say "not found" would be to speak of the subscription's own topic.
			return refusal.New(refusal.Invalid, "the subscription cannot move messages to %v: %v", target, err)
		}
	}
	return nil
}

func (s *Service) checkDestination(ctx context.Context, who Principal, target names.Topic) error {
	if txn.IsReserved(target) {
		return errReserved(target)
	} else if err := s.allow(ctx, who, Produce, policy.Target(target)); err != nil {
		return err
	} else if _, byUse := s.byUse(target); byUse {
		return nil
	}
	shape, err := s.Describe(ctx, who, target)
	if err == nil {
		_, err = s.CheckUse(target, shape)
	}
	return err
}

// CopySchema gives a topic one version of another's schema, as a producer would, and returns its number there.
// For a version that is lost, that is schema.NoVersion.
func (s *Service) CopySchema(ctx context.Context, who Principal, from names.Topic, version int64, to names.Topic) (int64, error) {
	if version == schema.NoVersion {
		if !s.schemaRulesOf(to).validation {
			return version, nil
		}
		// Go's client names no version in a message that it does not batch.
		history, err := s.config.Schemas.Serving(ctx, from, anyHistory)
		if err != nil || len(history.Live()) > 0 {
			return version, err
		}
		return s.versionFor(ctx, to, nil)
	}
	history, err := s.config.Schemas.Having(ctx, from, version)
	if err != nil {
		return schema.NoVersion, err
	}
	found := history.All.Numbered(version)
	if found == nil || found.Type == schema.None {
		return schema.NoVersion, nil
	} else if err := s.allow(ctx, who, Produce, policy.Target(to)); err != nil {
		return schema.NoVersion, err
	}
	return s.versionFor(ctx, to, &found.Info)
}
