package policy

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync/atomic"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Target is a namespace, or with a Local name, a topic.
type Target names.Topic

// Level is where the target's own policies are.
func (t Target) Level() Level {
	if t.Local == "" {
		return Namespace
	}
	return Topic
}

func (t Target) key() metastore.Key[metapb.Policies] {
	if t.Level() == Namespace {
		return metastore.NamespacePoliciesKey(names.Topic(t).NamespacePath())
	}
	return metastore.TopicPoliciesKey(names.Topic(t))
}

// lineage is all whose policies reach the target, weakest first.
func (t Target) lineage() []Target {
	lineage := []Target{{Tenant: t.Tenant, Namespace: t.Namespace}}
	if parent, _, isPartition := names.Topic(t).Partition(); isPartition {
		lineage = append(lineage, Target(parent))
	}
	if t.Level() == Topic {
		lineage = append(lineage, t)
	}
	return lineage
}

// Setting is a policy's value, and where that comes from.
type Setting struct {
	Value string
	Level Level
}

// Resolved is what applies to a target.
type Resolved struct {
	Effective
	// Settings has every policy, by name.
	Settings map[string]Setting
	// While holds in etcd until any of them changes. It must guard every deletion that they permit.
	While []metastore.Condition
	// Understood is false if a newer version has set something that this one cannot read.
	// Nothing may be deleted then.
	Understood bool
}

// Store is a broker's copy of all policies. It is safe for concurrent use.
type Store struct {
	kv       metastore.KV
	defaults map[string]string
	loop     loop.Loop
	refresh  func()
	known    atomic.Pointer[known]
}

type known struct {
	metastore.Listing[metapb.Policies]
	// replaced is closed when there is a later listing.
	replaced chan struct{}
}

// Open follows etcd until ctx ends. defaults are the broker's checked values, where they differ from the Table's.
func Open(ctx context.Context, kv metastore.KV, defaults map[string]string, logger *slog.Logger, changed func()) *Store {
	s := &Store{kv: kv, defaults: defaults, loop: loop.NewSerial(ctx)}
	s.known.Store(&known{replaced: make(chan struct{})})
	s.refresh = metastore.Follow(ctx, s.loop, kv, metastore.Policies, logger, func(listing metastore.Listing[metapb.Policies]) {
		before := s.known.Swap(&known{listing, make(chan struct{})})
		if !maps.EqualFunc(before.Records, listing.Records, func(a, b metastore.Stored[metapb.Policies]) bool { return a.Revision == b.Revision }) {
			changed()
		}
		close(before.replaced)
	})
	return s
}

// Await returns once the policies have been listed. Resolve must not be called before.
func (s *Store) Await(ctx context.Context) error { return s.awaitRevision(ctx, 1) }

func (s *Store) awaitRevision(ctx context.Context, revision int64) error {
	for k := s.known.Load(); k.Revision < revision; k = s.known.Load() {
		select {
		case <-k.replaced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Resolve does not block.
func (s *Store) Resolve(target Target) Resolved {
	k := s.known.Load()
	r := Resolved{Settings: make(map[string]Setting, len(Table)), Understood: k.Revision > 0}
	set := func(level Level, values map[string]string) {
		for name, value := range values {
			p, err := Named(name)
			if err == nil {
				_, err = p.apply(value, &r.Effective)
			}
			if r.Understood = r.Understood && err == nil; err == nil {
				r.Settings[name] = Setting{value, level}
			}
		}
	}
	for _, p := range Table {
		set(Broker, map[string]string{p.Name: p.Default})
	}
	set(Broker, s.defaults)
	for _, source := range target.lineage() {
		stored := k.Records[string(source.key()[len(metastore.Policies):])]
		set(source.Level(), stored.Record.GetValues())
		r.While = append(r.While, metastore.Condition{Key: string(source.key()), Revision: stored.Revision})
	}
	return r
}

// Set stores a checked value, or with an empty one removes it. It returns once this broker applies it.
func (s *Store) Set(ctx context.Context, target Target, p *Policy, value string) error {
	for {
		stored, err := metastore.Get(ctx, s.kv, target.key())
		if err != nil && !errors.Is(err, metastore.ErrNotFound) {
			return err
		}
		values := map[string]string{}
		maps.Copy(values, stored.Record.GetValues())
		if values[p.Name] = value; value == "" {
			delete(values, p.Name)
		}
		swap := metastore.Swap{Write: metastore.Put(target.key(), &metapb.Policies{Values: values}), Revision: stored.Revision}
		revision, err := swap.Commit(ctx, s.kv)
		if err == nil {
			s.loop.Post(s.refresh)
			return s.awaitRevision(ctx, revision)
		}
		if !errors.Is(err, metastore.ErrConflict) {
			return err
		}
	}
}

func (t Target) String() string {
	if t.Level() == Namespace {
		return names.Topic(t).NamespacePath()
	}
	return names.Topic(t).String()
}
