package service

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/registry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/schema"
)

// RegisterSchema gives a producer, or another cluster's link, the version to put in messages that have a
// schema other than the one it attached with. For nil that is schema.NoVersion, if the topic takes such messages.
func (s *Service) RegisterSchema(ctx context.Context, who Principal, name names.Topic, info *schema.Info) (int64, error) {
	request := Request{Action: access.Replicate, Target: policy.Target(name)}
	if !s.config.Rules.Allows(who.Role, request) {
		request.Action = Produce
	}
	if err := s.Authorize(ctx, who, request); err != nil {
		return schema.NoVersion, err
	}
	if shape, err := s.Describe(ctx, who, name); err != nil || !shape.Exists {
		return schema.NoVersion, cmp.Or(err, refusal.New(refusal.NotFound, "%v does not exist", name))
	}
	version, err := s.versionFor(ctx, name, info)
	return version, s.counted("producer", err)
}

// versionFor asks etcd nothing about a producer with no schema, unless schema-validation is on.
func (s *Service) versionFor(ctx context.Context, name names.Topic, info *schema.Info) (int64, error) {
	if info == nil && !s.schemaRulesOf(name).validation {
		return schema.NoVersion, nil
	} else if info == nil {
		h, err := s.config.Schemas.Serving(ctx, name, anyHistory)
		if err == nil && len(h.Live()) > 0 && s.currentSchemaRules(ctx, name).validation {
			err = refusal.New(refusal.IncompatibleSchema, "%v has a schema and schema-validation is on, so a producer must have a schema too", name)
		}
		return schema.NoVersion, err
	}
	parse := sync.OnceValues(func() (*schema.Schema, error) { return s.parseSchema(ctx, *info) })
	find := func(h *registry.History) *schema.Version {
		if same := h.Live().Verbatim(*info); same != nil {
			return same
		} else if parsed, err := parse(); err == nil {
			return h.Live().Equal(parsed)
		}
		return nil
	}
	h, err := s.config.Schemas.Serving(ctx, name, func(h *registry.History) bool { return find(h) != nil })
	if err != nil {
		return schema.NoVersion, err
	} else if found := find(h); found != nil {
		return found.Number, nil
	}
	parsed, err := parse()
	if err != nil {
		return schema.NoVersion, err
	}
	return s.addSchema(ctx, name, parsed, func(rules schemaRules, _ schema.Versions) error { return rules.checkAutoUpdate(name) })
}

func (r schemaRules) checkAutoUpdate(name names.Topic) error {
	if r.autoUpdate {
		return nil
	}
	return refusal.New(refusal.IncompatibleSchema, "%v does not have this schema, and schema-auto-update is off; an admin can add it with `varve schema upload`", name)
}

var errHasSchema = errors.New("the topic has been given a schema meanwhile")

// admitConsumer checks that a consumer can read what the topic has, or gives its schema to a topic that is unused.
func (s *Service) admitConsumer(ctx context.Context, t *Topic, name names.Topic, info *schema.Info) error {
	if info == nil {
		return nil
	}
	parsed, err := s.parseSchema(ctx, *info)
	if err != nil {
		return err
	}
	// This comes first, since a producer stores its schema before it attaches.
	unused, err := t.IsUnused()
	if err != nil {
		return err
	}
	h, err := s.config.Schemas.Serving(ctx, name, anyHistory)
	if err == nil && unused && len(h.Live()) == 0 {
		_, err = s.addSchema(ctx, name, parsed, func(rules schemaRules, live schema.Versions) error {
			if len(live) > 0 {
				return errHasSchema
			}
			return rules.checkAutoUpdate(name)
		})
		if !errors.Is(err, errHasSchema) {
			return err
		}
		h, err = s.config.Schemas.Current(ctx, name)
	}
	if err != nil {
		return err
	}
	strategy := s.schemaRulesOf(name).strategy
	if err = s.checkConsumer(ctx, name, strategy, parsed, h); err != nil {
		// Clients take this refusal as final.
		if current := s.currentSchemaRules(ctx, name).strategy; current != strategy {
			return s.checkConsumer(ctx, name, current, parsed, h)
		}
	}
	return err
}

func (s *Service) checkConsumer(ctx context.Context, name names.Topic, strategy schema.Strategy, parsed *schema.Schema, h *registry.History) error {
	switch {
	case len(h.Live()) > 0:
		return s.compare(ctx, name, strategy, func() error { return strategy.ForConsumers().Check(parsed, h.Live()) })
	// Any bytes will do for a string. And a consumer from before the schema was deleted must be able to reconnect.
	case strategy == schema.AlwaysCompatible || parsed.Type == schema.String || h.All.Equal(parsed) != nil:
		return nil
	}
	return refusal.New(refusal.IncompatibleSchema, "%v is in use without a schema, so a consumer cannot have one of type %v; `varve schema upload` gives it one", name, parsed.Type)
}
