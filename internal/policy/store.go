package policy

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	maxScopeBytes = 256 << 10
	// watchPatience is how long a change has to come by the watch, which may be on a member of etcd that has frozen.
	watchPatience = 500 * time.Millisecond
)

// ErrTooLarge refuses a change after which a scope would be.
var ErrTooLarge = fmt.Errorf("its policies, grants and properties would take more than %d bytes", maxScopeBytes)

// Store is a broker's copy of all scopes. It is safe for concurrent use.
type Store struct {
	kv      metastore.KV
	base    Resolved
	loop    loop.Loop
	refresh func()
	known   atomic.Pointer[known]
}

type known struct {
	metastore.Listing[metapb.Scope]
	// resolved has the cluster, and those tenants and namespaces that exist and have been asked about.
	resolved sync.Map
	// replaced is closed when there is a later listing.
	replaced chan struct{}
}

func (k *known) scope(target Target) metastore.Stored[metapb.Scope] {
	return k.Records[string(target.Key()[len(metastore.Scopes):])]
}

// NewStore takes the broker's checked values, where they differ from the Table's. Follow must come next.
func NewStore(kv metastore.KV, flags map[string]string) *Store {
	s := &Store{kv: kv, base: atBroker(flags)}
	s.known.Store(&known{replaced: make(chan struct{})})
	return s
}

// Follow keeps the copy up to date until ctx ends.
func (s *Store) Follow(ctx context.Context, logger *slog.Logger, changed func()) {
	s.loop = loop.NewSerial(ctx)
	s.refresh = metastore.Follow(ctx, s.loop, s.kv, metastore.Scopes, logger, func(listing metastore.Listing[metapb.Scope]) {
		before := s.known.Swap(&known{Listing: listing, replaced: make(chan struct{})})
		if !maps.EqualFunc(before.Records, listing.Records, func(a, b metastore.Stored[metapb.Scope]) bool { return a.Revision == b.Revision }) {
			changed()
		}
		close(before.replaced)
	})
}

// Await returns once the scopes have been listed. Until then there are none, and nothing is Understood.
func (s *Store) Await(ctx context.Context) error {
	return s.await(ctx, func(k *known) bool { return k.Revision > 0 })
}

func (s *Store) await(ctx context.Context, enough func(*known) bool) error {
	for k := s.known.Load(); !enough(k); k = s.known.Load() {
		select {
		case <-k.replaced:
		case <-time.After(watchPatience):
			s.loop.Post(s.refresh)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// CatchUp returns once the copy has every change to the target's lineage that came before the call.
func (s *Store) CatchUp(ctx context.Context, target Target) error {
	var read metastore.Txn
	for _, source := range target.Lineage() {
		read.Reads = append(read.Reads, string(source.Key()))
	}
	result, err := s.kv.Txn(ctx, read)
	if err != nil {
		return err
	}
	return s.await(ctx, func(k *known) bool {
		return k.Revision >= result.Revision || k.Revision > 0 && slices.EqualFunc(target.Lineage(), result.Values, func(source Target, read metastore.Value) bool {
			return k.scope(source).Revision == read.Revision
		})
	})
}

// Scope is the target's own, as last heard of. Its Record is nil if it has none. Callers only read it.
func (s *Store) Scope(target Target) metastore.Stored[metapb.Scope] {
	return s.known.Load().scope(target)
}

// Reaching is the scopes that apply to a target, widest first. Callers only read them.
func (s *Store) Reaching(target Target) (scopes []*metapb.Scope) {
	k := s.known.Load()
	for _, source := range target.Lineage() {
		if scope := k.scope(source).Record; reaches(source, scope, target) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// reaches keeps a plain topic's scope from one that is merely named like its partition.
func reaches(source Target, scope *metapb.Scope, target Target) bool {
	return scope != nil && (source.Level() != Topic || source == target || scope.GetPartitioned())
}

// Each lists the tenants, or the namespaces, in order and as last heard of.
func (s *Store) Each(level Level) (targets []Target) {
	for name := range s.known.Load().Records {
		if tenant, namespace, _ := strings.Cut(name, "/"); name != "" && strings.Count(name, "/") == int(level-Tenant) {
			targets = append(targets, Target{Tenant: tenant, Namespace: namespace})
		}
	}
	slices.SortFunc(targets, func(a, b Target) int { return strings.Compare(a.String(), b.String()) })
	return targets
}

// Setting lists the scopes below a tenant that set a policy, as last heard of: each one's namespace, and its value.
func (s *Store) Setting(name string) iter.Seq2[Target, string] {
	return func(yield func(Target, string) bool) {
		for key, scope := range s.known.Load().Records {
			if value := scope.Record.GetPolicies()[name]; value != "" {
				if parts := strings.SplitN(key, "/", 3); len(parts) > 1 && !yield(Target{Tenant: parts[0], Namespace: parts[1]}, value) {
					return
				}
			}
		}
	}
}

// GrantingTopics gives the namespaces in which a role has a grant on some topic, as last heard of.
func (s *Store) GrantingTopics(role string) map[Target]bool {
	namespaces := map[Target]bool{}
	for key, scope := range s.known.Load().Records {
		if scope.Record.GetGrants()[role] != nil {
			if parts := strings.SplitN(key, "/", 3); len(parts) == 3 {
				namespaces[Target{Tenant: parts[0], Namespace: parts[1]}] = true
			}
		}
	}
	return namespaces
}

// Replicated lists the namespaces in which a cluster replicates any topic to another.
func (s *Store) Replicated(own string) []Target {
	namespaces := map[Target]bool{}
	for namespace, clusters := range s.Setting(NameReplication) {
		if clusters != own {
			namespaces[namespace] = true
		}
	}
	return slices.Collect(maps.Keys(namespaces))
}

// Edit changes a scope, and returns once this broker applies that. It fails with metastore.ErrNotFound
// unless the target's tenant and namespace exist.
func (s *Store) Edit(ctx context.Context, target Target, edit func(*metapb.Scope) error) error {
	revision, err := metastore.Edit(ctx, s.kv, target.Key(), func(scope *metapb.Scope, exists bool) (while []metastore.Condition, err error) {
		if level := target.Level(); level == Topic {
			key := target.At(Namespace).Key()
			namespace, err := metastore.Get(ctx, s.kv, key)
			if err != nil {
				return nil, err
			}
			while = append(while, metastore.Condition{Key: string(key), Revision: namespace.Revision})
		} else if level != Cluster && !exists {
			return nil, metastore.ErrNotFound
		}
		if err := edit(scope); err != nil || scope.SizeVT() <= maxScopeBytes {
			return while, err
		}
		return nil, ErrTooLarge
	})
	if err != nil {
		return err
	}
	return s.await(ctx, func(k *known) bool { return k.Revision >= revision })
}

// Put sets a key of a scope's map, or with an empty value removes it.
func Put[V comparable](values *map[string]V, key string, value V) {
	if value == *new(V) {
		delete(*values, key)
		return
	}
	if *values == nil {
		*values = map[string]V{}
	}
	(*values)[key] = value
}
