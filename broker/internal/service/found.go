package service

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/schema"
)

// finds are messages for a reply, and where each is.
type finds struct {
	found  []queuewire.Found
	places []topic.Place
}

func (f *finds) addStandings(t *Topic) error {
	states, err := t.StatesOf(f.places)
	for i, each := range states {
		for _, state := range each {
			f.found[i].Standings = append(f.found[i].Standings, queuewire.Standing{
				Subscription: state.Subscription, State: state.State, Consumer: state.Consumer, UntilMillis: max(state.Until.UnixMilli(), 0), Failures: state.Failures,
			})
		}
	}
	return err
}

// finder describes the messages of one request.
type finder struct {
	*Service
	ctx   context.Context
	topic *Topic
	// schemas is nil unless they are to be decoded. It has nil for a version that says nothing, and the latest under NoVersion.
	schemas map[int64]*schema.Schema
}

func (s *Service) newFinder(ctx context.Context, t *Topic, decode bool) *finder {
	f := &finder{Service: s, ctx: ctx, topic: t}
	if decode {
		f.schemas = map[int64]*schema.Schema{}
	}
	return f
}

func (f *finder) describe(e *entry.Entry, opened *batch.Opened, member int) (queuewire.Found, topic.Place) {
	_, partition, _ := f.topic.Name().Partition()
	found := queuewire.Found{
		Ledger: int64(e.ID.Ledger), Entry: e.ID.Entry, Partition: partition, Index: int32(member), BatchSize: int32(e.Messages), StoredMillis: e.UnixMillis,
		PayloadBytes: int64(len(opened.Payload(member))), Opaque: true, Standings: []queuewire.Standing{},
	}
	place := topic.Place{Number: e.Number, Member: member, DueMillis: e.DueMillis, For: e.For}
	if opened.Sealed {
		place.Member = entry.Whole
		return found, place
	}
	head := opened.Head(member)
	room := math.MaxInt
	if f.schemas != nil {
		room = queuewire.DecodedShown
	}
	cut := func(text []byte) string {
		if room -= len(text) + 4; room < 0 {
			return string(text[:max(len(text)+room, 0)]) + "…"
		}
		return string(text)
	}
	found.Key = cut(head.Key())
	for name, value := range head.Properties() {
		if found.Properties == nil {
			found.Properties = map[string]string{}
		}
		if found.Properties[strings.ToValidUTF8(cut(name), "\uFFFD")] = cut(value); room < 0 {
			break
		}
	}
	if payload, readable := opened.Plain(member); readable {
		found.Payload, found.PayloadBytes, found.Opaque = slices.Clone(payload[:min(len(payload), queuewire.PayloadShown)]), int64(len(payload)), false
		if key, _ := head.SentKey(); f.schemas != nil {
			found.Decoded, found.Undecodable = f.decode(pulsarwire.ParseVersion(opened.SchemaVersion()), schema.Message{Payload: payload, Key: string(key)})
		}
	}
	return found, place
}

// decode tries the latest version on a message that names none, as Go's client leaves those that it does not batch.
func (f *finder) decode(version int64, m schema.Message) (decoded, problem string) {
	s, known := f.schemas[version]
	if !known {
		s = f.schemaAt(version)
		f.schemas[version] = s
	}
	if s == nil {
		return "", ""
	} else if len(m.Payload) > queuewire.DecodedShown {
		return "", "it is too large to be decoded here; `varve consume` decodes it"
	}
	switch text, err := s.AppendJSON(nil, m); {
	case err != nil && version != schema.NoVersion:
		return "", fmt.Sprintf("it does not fit version %d of its schema: %v", version, err)
	case err != nil:
		return "", ""
	case len(text) > queuewire.DecodedShown:
		return "", "it is too large to be shown here; `varve consume` decodes it"
	default:
		return string(text), ""
	}
}

// schemaAt is nil if that cannot be had. The payload is then shown as it is.
func (f *finder) schemaAt(version int64) *schema.Schema {
	var found *schema.Version
	if version != schema.NoVersion {
		if h, err := f.config.Schemas.Having(f.ctx, f.topic.Name(), version); err == nil {
			found = h.All.Numbered(version)
		}
	} else if h, err := f.config.Schemas.Serving(f.ctx, f.topic.Name(), anyHistory); err == nil && len(h.Live()) > 0 {
		found = &h.Live()[len(h.Live())-1]
	}
	if found == nil || found.Type == schema.None || found.Type == schema.External {
		return nil
	}
	parsed, _ := schema.Parse(found.Info) // It was checked as it was stored.
	return parsed
}
