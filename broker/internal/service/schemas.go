package service

import (
	"cmp"
	"context"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/registry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/metastore"
)

// The calls about schemas work on any broker, and take a partition for its topic.

// LatestSchema refuses a topic that has none as NotFound.
func (s *Service) LatestSchema(ctx context.Context, who Principal, name names.Topic) (schema.Version, error) {
	live, err := s.Schemas(ctx, who, name)
	if err != nil || len(live) == 0 {
		return schema.Version{}, cmp.Or(err, refusal.New(refusal.NotFound, "%v has no schema", name))
	}
	return live[len(live)-1], nil
}

// Schemas is a topic's versions since its schema was last deleted, oldest first.
func (s *Service) Schemas(ctx context.Context, who Principal, name names.Topic) (schema.Versions, error) {
	if err := s.allow(ctx, who, Look, policy.Target(name)); err != nil {
		return nil, err
	}
	h, err := s.config.Schemas.Serving(ctx, name, anyHistory)
	if err != nil {
		return nil, err
	}
	return h.Live(), nil
}

func anyHistory(*registry.History) bool { return true }

// SchemaAt gives the version that a message names. Pulsar's clients expect to find none once a topic's
// schema is deleted, so until it has another, that takes deletedToo.
func (s *Service) SchemaAt(ctx context.Context, who Principal, name names.Topic, version int64, deletedToo bool) (schema.Version, error) {
	if err := s.allow(ctx, who, Look, policy.Target(name)); err != nil {
		return schema.Version{}, err
	}
	h, err := s.config.Schemas.Having(ctx, name, version)
	if err != nil {
		return schema.Version{}, err
	}
	switch found := h.All.Numbered(version); {
	case found == nil:
		return schema.Version{}, refusal.New(refusal.NotFound, "the schema of %v has no version %d", name, version)
	case len(h.Live()) == 0 && !deletedToo:
		return schema.Version{}, refusal.New(refusal.NotFound, "the schema of %v has been deleted", name)
	default:
		return *found, nil
	}
}

// FindSchema gives the version that equals a schema, or schema.NoVersion.
func (s *Service) FindSchema(ctx context.Context, who Principal, name names.Topic, info schema.Info) (int64, error) {
	live, parsed, err := s.schemasAnd(ctx, who, name, info)
	if err != nil {
		return schema.NoVersion, err
	}
	if equal := live.Equal(parsed); equal != nil {
		return equal.Number, nil
	}
	return schema.NoVersion, nil
}

// CheckSchema refuses what UploadSchema would, stores nothing, and gives the strategy that it went by.
func (s *Service) CheckSchema(ctx context.Context, who Principal, name names.Topic, info schema.Info) (schema.Strategy, error) {
	live, parsed, err := s.schemasAnd(ctx, who, name, info)
	if err != nil {
		return "", err
	}
	strategy := s.currentSchemaRules(ctx, name).strategy
	if live.Equal(parsed) != nil {
		return strategy, nil
	}
	return strategy, s.compare(ctx, name, strategy, func() error { return strategy.Check(parsed, live) })
}

func (s *Service) schemasAnd(ctx context.Context, who Principal, name names.Topic, info schema.Info) (schema.Versions, *schema.Schema, error) {
	live, err := s.Schemas(ctx, who, name)
	if err != nil {
		return nil, nil, err
	}
	parsed, err := s.parseSchema(ctx, info)
	return live, parsed, err
}

// UploadSchema adds a version whatever schema-auto-update says, unless there is an equal one. The topic need not exist yet.
func (s *Service) UploadSchema(ctx context.Context, who Principal, name names.Topic, info schema.Info) (version int64, err error) {
	if err := s.allow(ctx, who, Administer, policy.Target(name)); err != nil {
		return schema.NoVersion, err
	}
	parsed, err := s.parseSchema(ctx, info)
	if err == nil {
		version, err = s.addSchema(ctx, name, parsed, func(schemaRules, schema.Versions) error { return nil })
	}
	return version, s.counted("admin", err)
}

// DeleteSchema leaves a topic with no schema, and gives the number that the deletion took. With force the
// definitions go too, and messages that name them cannot be decoded any more. It may be repeated.
func (s *Service) DeleteSchema(ctx context.Context, who Principal, name names.Topic, force bool) (int64, error) {
	if err := s.allow(ctx, who, Administer, policy.Target(name)); err != nil {
		return schema.NoVersion, err
	}
	version, err := s.config.Schemas.Delete(ctx, name, force, s.whileNamespaceLasts(ctx, name))
	if err == nil && force {
		if forgotten, err := s.config.Schemas.Forget(ctx, name); forgotten || err != nil {
			return schema.NoVersion, err
		}
	}
	return version, err
}

// addSchema gives the equal version, or adds one if admit allows.
func (s *Service) addSchema(ctx context.Context, name names.Topic, parsed *schema.Schema, admit func(schemaRules, schema.Versions) error) (int64, error) {
	return s.config.Schemas.Add(ctx, name, parsed, s.whileNamespaceLasts(ctx, name), func(live schema.Versions) error {
		// A version cannot be taken back, so it is never judged by a policy that another broker has changed.
		if err := s.config.Policies.CatchUp(ctx, policy.Target(name)); err != nil {
			return err
		}
		rules := s.schemaRulesOf(name)
		if err := admit(rules, live); err != nil {
			return err
		}
		return s.compare(ctx, name, rules.strategy, func() error { return rules.strategy.Check(parsed, live) })
	})
}

// whileNamespaceLasts keeps a schema from being left behind for a namespace's successor.
func (s *Service) whileNamespaceLasts(ctx context.Context, name names.Topic) registry.Guard {
	return func(again bool) ([]metastore.Condition, error) {
		if again {
			if err := s.config.Policies.CatchUp(ctx, policy.Target(name)); err != nil {
				return nil, err
			}
		}
		room, err := s.makeRoom(ctx, name, 0)
		return room.while, err
	}
}

// schemaRules is what a topic's policies say about schemas.
type schemaRules struct {
	strategy               schema.Strategy
	autoUpdate, validation bool
}

// schemaRulesOf goes by the policies as last heard of.
func (s *Service) schemaRulesOf(name names.Topic) schemaRules {
	target := policy.Target(name)
	own := s.config.Policies.Resolve(target).Schemas
	strategy := own.Strategy()
	// A topic that says UNDEFINED leaves it to its namespace.
	if !own.IsDefined() {
		strategy = s.config.Policies.Resolve(target.At(policy.Namespace)).Schemas.Strategy()
	}
	return schemaRules{schema.Strategy(strategy), own.AutoUpdate, own.Validation}
}

// currentSchemaRules has what was just set through another broker, unless etcd is away.
func (s *Service) currentSchemaRules(ctx context.Context, name names.Topic) schemaRules {
	_ = s.catchUpBriefly(ctx, policy.Target(name)) // What was last heard will do.
	return s.schemaRulesOf(name)
}

func (s *Service) counted(client string, err error) error {
	if kind := refusal.KindOf(err); kind == refusal.IncompatibleSchema || kind == refusal.InvalidSchema {
		s.config.Schemas.CountRefusal(client)
	}
	return err
}
