package policy

import (
	"maps"
	"slices"
	"sync"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Setting is a policy's value, and where that comes from.
type Setting struct {
	Value string
	Level Level
	// AsWritten is the JSON that it was set with, or empty.
	AsWritten string
}

// Resolved is what applies to a target. It shares all that it refers to, so callers only read it.
type Resolved struct {
	*Effective
	// Settings has every policy, by name.
	Settings map[string]Setting
	// While holds in etcd until any of them changes. It must guard every deletion that they permit.
	While []metastore.Condition
	// Understood is false if a newer version has set something that this one cannot read.
	// Nothing may be deleted then.
	Understood bool
}

// Resolve does not block.
func (s *Store) Resolve(target Target) Resolved {
	k, lineage := s.known.Load(), target.Lineage()
	// There are few namespaces, and most topics set nothing.
	shared := lineage[:min(len(lineage), int(Namespace))]
	narrowest := shared[len(shared)-1]
	cached, found := k.resolved.Load(narrowest)
	if !found {
		r := s.base
		r.Understood = k.Revision > 0
		if cached = k.overlay(r, shared, narrowest); narrowest == (Target{}) || k.scope(narrowest).Revision != 0 {
			k.resolved.Store(narrowest, cached)
		}
	}
	return k.overlay(cached.(Resolved), lineage[len(shared):], target)
}

// ResolveIf is what Resolve would give if a policy were set to a checked value at a part of the target's lineage, or with an empty one removed there.
func (s *Store) ResolveIf(target, at Target, name, value string) Resolved {
	k, r := s.known.Load(), s.base
	r.Understood = k.Revision > 0
	for _, source := range target.Lineage() {
		scope := k.scope(source).Record
		if source == at {
			scope = &metapb.Scope{Policies: maps.Clone(scope.GetPolicies()), Partitioned: true}
			Put(&scope.Policies, name, value)
		}
		if reaches(source, scope, target) {
			r.set(source.Level(), scope)
		}
	}
	return r
}

// DestroysOtherwiseThan reports whether the two differ in a policy that deletes anything, or in its level, which counts too.
func (r Resolved) DestroysOtherwiseThan(other Resolved) bool {
	return slices.ContainsFunc(destructive, func(name string) bool { return r.Settings[name] != other.Settings[name] })
}

var destructive = []string{NameRetention, "ttl", "subscription-expiry", NameInactive, "backlog-size", "backlog-age", NameReplication}

// Destroys reports whether a change to the policy can delete messages.
func (p *Policy) Destroys() bool { return slices.Contains(destructive, p.Name) }

func (k *known) overlay(r Resolved, sources []Target, target Target) Resolved {
	for _, source := range sources {
		stored := k.scope(source)
		if reaches(source, stored.Record, target) {
			r.set(source.Level(), stored.Record)
		}
		// A tenant's policies permit no deletion.
		if source.Level() != Tenant {
			r.While = append(slices.Clip(r.While), metastore.Condition{Key: string(source.Key()), Revision: stored.Revision})
		}
	}
	return r
}

func (r *Resolved) set(level Level, scope *metapb.Scope) {
	values := scope.GetPolicies()
	if len(values) > 0 {
		r.Effective, r.Settings = new(*r.Effective), maps.Clone(r.Settings)
	}
	for name, value := range values {
		p, err := Named(name)
		if err == nil {
			_, err = p.apply(value, r.Effective)
		}
		if r.Understood = r.Understood && err == nil; err == nil {
			r.Settings[name] = Setting{value, level, scope.GetAsWritten()[name]}
		}
	}
}

// Defaults is what applies where nothing is set. Callers only read it.
var Defaults = sync.OnceValue(func() *Effective { return atBroker(nil).Effective })

func atBroker(flags map[string]string) Resolved {
	values := map[string]string{}
	for _, p := range Table {
		values[p.Name] = p.Default
	}
	maps.Copy(values, flags)
	r := Resolved{Effective: &Effective{}, Settings: map[string]Setting{}}
	r.set(Broker, &metapb.Scope{Policies: values})
	return r
}
