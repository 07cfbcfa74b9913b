package metastore

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// Prefix is where a cluster keeps its keys in etcd.
const Prefix = "/varve/"

// Key names a record of type R. No checked name holds a slash, so no two names share a key.
type Key[R any] string

const (
	clusterKey Key[metapb.Cluster] = "cluster"
	joinsKey   Key[metapb.Joins]   = "joins"
	// restoringKey exists from a restore's first write until its last, which is the one that writes the cluster's record.
	restoringKey Key[metapb.Restore] = "restoring"
	restoredKey  Key[metapb.Restore] = "restored"

	announced      Key[metapb.Announced] = "announced/"
	volatileTopics Key[metapb.Topic]     = "volatile-topics/"
)

// BackupTurnKey is written by the broker that saves a scheduled backup.
const BackupTurnKey Key[metapb.BackupTurn] = "backup-turn"

// PersistentTopics is the prefix of them all.
const PersistentTopics Key[metapb.Topic] = "topics/"

// LedgerIDsKey is that of the counter.
const LedgerIDsKey Key[metapb.LedgerIds] = "ledger-ids"

// TopicKey serves plain and partitioned topics alike, so that a name cannot be both.
func TopicKey(topic names.Topic) Key[metapb.Topic] {
	return TopicsOf(topic.NamespacePath(), topic.Volatile).Of(topic.Local)
}

// TopicsOf is the prefix of the persistent topics, or the others, of a tenant/namespace or a whole tenant.
func TopicsOf(namespacePath string, volatile bool) Key[metapb.Topic] {
	return allTopics(volatile).Of(namespacePath + "/")
}

func allTopics(volatile bool) Key[metapb.Topic] {
	if volatile {
		return volatileTopics
	}
	return PersistentTopics
}

// TopicAt undoes TopicKey. It reports whether the key has a tenant, a namespace and a topic.
func TopicAt(key Key[metapb.Topic]) (topic names.Topic, ok bool) {
	topic.Volatile = strings.HasPrefix(string(key), string(volatileTopics))
	path, isTopic := strings.CutPrefix(string(key), string(allTopics(topic.Volatile)))
	topic.Tenant, path, _ = strings.Cut(path, "/")
	topic.Namespace, topic.Local, ok = strings.Cut(path, "/")
	return topic, ok && isTopic
}

// ScopeKey takes a topic, or a name that stops short at its namespace, its tenant or nothing. A
// topic's is apart from its record, which only its owner writes.
func ScopeKey(name names.Topic) Key[metapb.Scope] {
	switch {
	case name.Namespace == "":
		return Scopes.Of(name.Tenant)
	case name.Local == "":
		return Scopes.Of(name.NamespacePath())
	}
	return Scopes.Of(name.NamespacePath() + "/" + name.Domain() + "/" + name.Local)
}

// PropertiesKey is a topic's.
func PropertiesKey(topic names.Topic) Key[metapb.Properties] {
	return PropertiesOf(topic.NamespacePath()).Of(topic.Domain() + "/" + topic.Local)
}

// PropertiesOf is the prefix of those of a tenant/namespace's topics.
func PropertiesOf(namespacePath string) Key[metapb.Properties] {
	return Key[metapb.Properties]("properties/" + namespacePath + "/")
}

// AnnouncedIn is the prefix of what other clusters have been told of a tenant/namespace's persistent topics.
func AnnouncedIn(namespacePath string) Key[metapb.Announced] {
	return announced.Of(namespacePath + "/")
}

// AllSchemas is the prefix of every topic's schemas.
const AllSchemas Key[metapb.Schemas] = "schemas/"

// SchemasIn is the prefix of those of a tenant/namespace's topics.
func SchemasIn(namespacePath string) Key[metapb.Schemas] { return AllSchemas.Of(namespacePath + "/") }

// SchemasKey is the same for a topic and all its partitions.
func SchemasKey(topic names.Topic) Key[metapb.Schemas] {
	if whole, _, isPartition := topic.Partition(); isPartition {
		topic = whole
	}
	return SchemasIn(topic.NamespacePath()).Of(topic.Domain() + "/" + topic.Local)
}

// ForgetTopic deletes what is kept about a topic outside its record and its ledgers.
func ForgetTopic(topic names.Topic) []Write {
	writes := []Write{Delete(ScopeKey(topic)), Delete(PropertiesKey(topic))}
	if _, _, isPartition := topic.Partition(); !isPartition {
		writes = append(writes, Delete(SchemasKey(topic)))
	}
	if !topic.Volatile {
		writes = append(writes, Delete(AnnouncedIn(topic.NamespacePath()).Of(topic.Local)))
	}
	return writes
}

// ChainPageKey holds older links of a topic's chain.
func ChainPageKey(topic names.Topic, page uint32) Key[metapb.ChainPage] {
	return Key[metapb.ChainPage](fmt.Sprintf("chains/%s/%010d", topic.Path(), page))
}

// Prefixes that a ledger's id follows.
const (
	Ledgers Key[metapb.Ledger] = "ledgers/"
	Gaps    Key[metapb.Gap]    = "gaps/"
)

// LedgerKey sorts by id.
func LedgerKey(id entry.LedgerID) Key[metapb.Ledger] { return Ledgers.Of(sortable(id)) }

func sortable(id entry.LedgerID) string { return fmt.Sprintf("%019d", id) }

// ledgerAt undoes LedgerKey, and takes no other spelling of an id.
func ledgerAt(key string) (entry.LedgerID, bool) {
	digits, isLedger := strings.CutPrefix(key, string(Ledgers))
	id, err := strconv.ParseUint(digits, 10, 63)
	return entry.LedgerID(id), isLedger && err == nil && len(digits) == 19
}

// GapKey is that of a ledger which has lost entries.
func GapKey(id entry.LedgerID) Key[metapb.Gap] { return Gaps.Of(sortable(id)) }

// Orders is the prefix of those that repair gives and takes.
const Orders Key[metapb.Order] = "orders/"

// The orders, by what follows Orders.
const (
	CloseOrder     = "close"
	RebalanceOrder = "rebalance"
)

// FindingsKey is written by the broker that leads repair.
const FindingsKey Key[metapb.Findings] = "findings"

// ObjectKey is that of a ledger which has been offloaded.
func ObjectKey(id entry.LedgerID) Key[metapb.Object] { return Objects.Of(sortable(id)) }

// GarbageKey is one that no other write of any topic's record gives.
func GarbageKey(record *metapb.Topic) Key[metapb.Garbage] {
	return Garbage.Of(fmt.Sprintf("%016x-%d", record.GetClaim(), record.GetWrites()))
}

// Prefixes of what offloading keeps.
const (
	Objects      Key[metapb.Object]      = "objects/"
	Garbage      Key[metapb.Garbage]     = "garbage/"
	Destinations Key[metapb.Destination] = "destinations/"
)

// Prefixes, each followed by the id of a bookie or a broker, or by a bundle's
// tenant/namespace/first hash.
const (
	Cookies Key[metapb.Cookie] = "cookies/"
	Marks   Key[metapb.Mark]   = "marks/"
	Bookies Key[metapb.Bookie] = "bookies/"
	Brokers Key[metapb.Broker] = "brokers/"
	Bundles Key[metapb.Bundle] = "bundles/"
)

// Prefixes, followed by what ScopeKey adds, by a tenant and by a cluster's name.
const (
	Scopes        Key[metapb.Scope]        = "scopes/"
	Growths       Key[metapb.Growth]       = "growth/"
	KnownClusters Key[metapb.KnownCluster] = "clusters/"
)

// Of is the key of one record under a prefix.
func (k Key[R]) Of(name string) Key[R] { return k + Key[R](name) }
