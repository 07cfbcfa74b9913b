package metastore

import (
	"fmt"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// Prefix is where a cluster keeps its keys in etcd.
const Prefix = "/varve/"

// Key names a record of type R. No checked name holds a slash, so no two names share a key.
type Key[R any] string

const (
	clusterKey   Key[metapb.Cluster]   = "cluster"
	ledgerIDsKey Key[metapb.LedgerIds] = "ledger-ids"
)

func tenantKey(tenant string) Key[metapb.Tenant] { return Key[metapb.Tenant]("tenants/" + tenant) }

// NamespaceKey takes tenant/namespace.
func NamespaceKey(path string) Key[metapb.Namespace] {
	return Namespaces.Of(path)
}

// TopicKey serves plain and partitioned topics alike, so that a name cannot be both.
func TopicKey(topic names.Topic) Key[metapb.Topic] {
	return TopicsOf(topic.NamespacePath(), topic.Volatile).Of(topic.Local)
}

// TopicsOf is the prefix of a namespace's persistent topics, or of its others.
func TopicsOf(namespacePath string, volatile bool) Key[metapb.Topic] {
	if volatile {
		return Key[metapb.Topic]("volatile-topics/" + namespacePath + "/")
	}
	return Key[metapb.Topic]("topics/" + namespacePath + "/")
}

// NamespacePoliciesKey takes tenant/namespace.
func NamespacePoliciesKey(path string) Key[metapb.Policies] { return Policies.Of(path) }

// TopicPoliciesKey is apart from the topic's record, which only its owner writes.
func TopicPoliciesKey(topic names.Topic) Key[metapb.Policies] {
	return Policies.Of(topic.NamespacePath() + "/" + topic.Domain() + "/" + topic.Local)
}

// ChainPageKey holds older links of a topic's chain.
func ChainPageKey(topic names.Topic, page uint32) Key[metapb.ChainPage] {
	return Key[metapb.ChainPage](fmt.Sprintf("chains/%s/%010d", topic.Path(), page))
}

// LedgerKey sorts by id.
func LedgerKey(id entry.LedgerID) Key[metapb.Ledger] {
	return Key[metapb.Ledger](fmt.Sprintf("ledgers/%019d", id))
}

// Prefixes, each followed by the id of a bookie or a broker, or by a bundle's
// tenant/namespace/first hash.
const (
	Cookies Key[metapb.Cookie] = "cookies/"
	Bookies Key[metapb.Bookie] = "bookies/"
	Brokers Key[metapb.Broker] = "brokers/"
	Bundles Key[metapb.Bundle] = "bundles/"
)

// Prefixes of keys that have functions of their own.
const (
	Namespaces Key[metapb.Namespace] = "namespaces/"
	Policies   Key[metapb.Policies]  = "policies/"
)

// Of is the key of one record under a prefix.
func (k Key[R]) Of(name string) Key[R] { return k + Key[R](name) }
