package service

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"weak"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/schema"
)

// maxSchemaWork bounds how many schemas are parsed, compared or decoded with at once. Each may take a hundred times its size.
const maxSchemaWork = 2

// inSchemaTurn is for work that waits for nothing.
func (s *Service) inSchemaTurn(ctx context.Context, work func() error) error {
	select {
	case s.schemaWork <- struct{}{}:
		defer func() { <-s.schemaWork }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// CheckMessage refuses as InvalidSchema a message that could not be decoded with a schema.
func (s *Service) CheckMessage(ctx context.Context, info schema.Info, m schema.Message) error {
	return s.inSchemaTurn(ctx, func() error {
		parsed, err := s.lastChecked.parse(info)
		if err == nil {
			_, err = parsed.AppendJSON(nil, m)
		}
		return invalidSchema(err)
	})
}

// lastSchema saves parsing one schema for message after message. It keeps no memory from the collector.
type lastSchema struct {
	mu     sync.Mutex
	parsed weak.Pointer[schema.Schema]
}

func (l *lastSchema) parse(info schema.Info) (*schema.Schema, error) {
	l.mu.Lock()
	last := l.parsed.Value()
	l.mu.Unlock()
	if last != nil && last.Type == info.Type && bytes.Equal(last.Definition, info.Definition) && maps.Equal(last.Properties, info.Properties) {
		return last, nil
	}
	parsed, err := schema.Parse(info)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parsed = weak.Make(parsed)
	return parsed, nil
}

// compare refuses a schema that fails a check, in the name of the topic's strategy.
func (s *Service) compare(ctx context.Context, name names.Topic, strategy schema.Strategy, check func() error) error {
	return s.inSchemaTurn(ctx, func() error {
		if cause := check(); cause != nil {
			return refusal.New(refusal.IncompatibleSchema, "%v, whose schema-compatibility is %s, refuses the schema: %v", name, strategy, cause)
		}
		return nil
	})
}

func (s *Service) parseSchema(ctx context.Context, info schema.Info) (parsed *schema.Schema, err error) {
	err = s.inSchemaTurn(ctx, func() (err error) {
		parsed, err = schema.Parse(info)
		return invalidSchema(err)
	})
	return parsed, err
}

func invalidSchema(cause error) error {
	if cause == nil {
		return nil
	}
	return refusal.New(refusal.InvalidSchema, "%v", cause)
}
