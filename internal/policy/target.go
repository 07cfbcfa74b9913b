package policy

import (
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Target is a topic, or a name that stops short of one: a namespace, a tenant, or when empty the cluster.
type Target names.Topic

// Level is where the target's own policies are.
func (t Target) Level() Level {
	switch {
	case t.Tenant == "":
		return Cluster
	case t.Namespace == "":
		return Tenant
	case t.Local == "":
		return Namespace
	}
	return Topic
}

// At is the tenant or the namespace that the target is in.
func (t Target) At(level Level) Target {
	if level == Tenant {
		return Target{Tenant: t.Tenant}
	}
	return Target{Tenant: t.Tenant, Namespace: t.Namespace}
}

// Key is that of its scope.
func (t Target) Key() metastore.Key[metapb.Scope] { return metastore.ScopeKey(names.Topic(t)) }

// Lineage is all whose scopes reach the target, widest first.
func (t Target) Lineage() []Target {
	lineage := []Target{{}, t.At(Tenant), t.At(Namespace)}[:min(t.Level(), Namespace)]
	if parent, _, isPartition := names.Topic(t).Partition(); isPartition {
		lineage = append(lineage, Target(parent))
	}
	if t.Level() == Topic {
		lineage = append(lineage, t)
	}
	return lineage
}

func (t Target) String() string {
	switch t.Level() {
	case Topic:
		return names.Topic(t).String()
	case Namespace:
		return names.Topic(t).NamespacePath()
	case Tenant:
		return t.Tenant
	default:
		return "the cluster"
	}
}
