package service

import (
	"context"
	"errors"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// Properties is a namespace's or a topic's. The caller only reads them.
func (s *Service) Properties(ctx context.Context, who Principal, target policy.Target) (map[string]string, error) {
	scope, err := s.scope(ctx, who, Look, target)
	if err != nil || target.Level() != policy.Topic {
		return scope.GetProperties(), err
	}
	stored, err := metastore.Get(ctx, s.config.KV, metastore.PropertiesKey(names.Topic(target)))
	if errors.Is(err, metastore.ErrNotFound) {
		err = nil
	}
	return stored.Record.GetValues(), err
}

// EditProperties may call edit more than once.
func (s *Service) EditProperties(ctx context.Context, who Principal, target policy.Target, edit func(map[string]string)) error {
	apply := func(properties *map[string]string) error {
		if *properties == nil {
			*properties = map[string]string{}
		}
		edit(*properties)
		return CheckProperties(*properties)
	}
	if target.Level() != policy.Topic {
		return s.editScope(ctx, who, Administer, target, func(scope *Scope) error { return apply(&scope.Properties) })
	}
	if _, err := s.checkTarget(ctx, who, Administer, target); err != nil {
		return err
	}
	// A topic's are apart from its scope, which every broker holds in memory.
	_, err := metastore.Edit(ctx, s.config.KV, metastore.PropertiesKey(names.Topic(target)), func(record *metapb.Properties, _ bool) ([]metastore.Condition, error) {
		return nil, apply(&record.Values)
	})
	return err
}
