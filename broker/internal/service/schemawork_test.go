package service

import (
	"context"
	"errors"
	"testing"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/internal/testkit"
)

func TestAWaitToWorkOnASchemaEndsWithItsCall(t *testing.T) {
	s, info := New(Config{}), schema.Info{Type: schema.String}
	for range maxSchemaWork {
		s.schemaWork <- struct{}{}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.parseSchema(ctx, info)
	for _, err := range []error{err, s.CheckMessage(ctx, info, schema.Message{}), s.compare(ctx, names.Topic{}, schema.Full, nil)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnlyTheSameSchemaIsNotParsedAgain(t *testing.T) {
	var last lastSchema
	parse := func(definition string) *schema.Schema {
		parsed, err := last.parse(schema.Info{Type: schema.Avro, Definition: []byte(definition)})
		testkit.Must(t, err)
		return parsed
	}
	if first, again, other := parse(`"int"`), parse(`"int"`), parse(`"long"`); first != again || first == other {
		t.Fatalf("got %p, %p and %p", first, again, other)
	}
}
