package ownership

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	hashes = 1 << 32
	// A namespace starts as firstBundles equal ranges, and is split into at most maxBundles.
	firstBundles = 16
	maxBundles   = 128
)

// place is all that ownership needs of a topic's name.
type place struct {
	namespace string
	hash      uint64
}

// placeOf hashes as Pulsar does.
func placeOf(topic names.Topic) place {
	return place{topic.NamespacePath(), uint64(crc32.ChecksumIEEE([]byte(topic.String())))}
}

// Range is the topics of a namespace whose hashes are at least start and below end.
type Range struct {
	namespace  string
	start, end uint64
}

// FirstBundle is a topic's bundle before any split.
func FirstBundle(topic names.Topic) Range { return placeOf(topic).firstBundle() }

func (p place) firstBundle() Range {
	const width = hashes / firstBundles
	start := p.hash / width * width
	return Range{p.namespace, start, start + width}
}

func (r Range) holds(p place) bool {
	return r.start <= p.hash && p.hash < r.end && r.namespace == p.namespace
}

// Contains reports whether a topic is in the range.
func (r Range) Contains(topic names.Topic) bool { return r.holds(placeOf(topic)) }

// String is Pulsar's name for a bundle.
func (r Range) String() string { return r.namespace + "/" + r.Span() }

// Span is its name within its namespace.
func (r Range) Span() string { return fmt.Sprintf("0x%08x_0x%08x", r.start, min(r.end, hashes-1)) }

// name is what its record is stored under. The lower part of a split keeps it, so no record
// is ever removed, and a broker that has not heard of the split cannot bring the whole back.
func (r Range) name() string { return fmt.Sprintf("%s/%08x", r.namespace, r.start) }

// bundle is a range and its record. One that has never had an owner is at revision zero.
type bundle struct {
	Range
	broker   string
	revision int64
}

func (b bundle) write() metastore.Write {
	return metastore.Put(metastore.Bundles.Of(b.name()), &metapb.Bundle{Broker: b.broker, End: b.end})
}

// guard holds until the bundle changes hands or is split.
func (b bundle) guard() metastore.Condition {
	return metastore.Condition{Key: string(metastore.Bundles.Of(b.name())), Revision: b.revision}
}

func parseBundle(name string, stored metastore.Stored[metapb.Bundle]) (bundle, error) {
	slash := strings.LastIndexByte(name, '/')
	start, err := strconv.ParseUint(name[slash+1:], 16, 32)
	r := Range{name[:max(slash, 0)], start, stored.Record.GetEnd()}
	// One under another spelling could never be guarded or replaced, and one that leaves its first bundle would overlap the next.
	if err != nil || r.name() != name || r.end <= start || r.end > (place{hash: start}).firstBundle().end {
		return bundle{}, fmt.Errorf("the record of bundle %s is damaged", names.Quote(name))
	}
	return bundle{r, stored.Record.GetBroker(), stored.Revision}, nil
}

// bundleMap is the latest that a broker has heard of each bundle. It may be stale: it only
// ever suggests an owner, whose every write is checked by etcd.
type bundleMap struct {
	byNamespace map[string][]bundle // In order.
	// counts is how many bundles each broker has.
	counts map[string]int
}

func newBundleMap() bundleMap {
	return bundleMap{byNamespace: map[string][]bundle{}, counts: map[string]int{}}
}

func (m bundleMap) search(p place) (int, bool) {
	return slices.BinarySearchFunc(m.byNamespace[p.namespace], p.hash, func(b bundle, hash uint64) int { return cmp.Compare(b.start, hash) })
}

func (m bundleMap) at(p place) bundle {
	i, exact := m.search(p)
	if !exact {
		i--
	}
	if known := m.byNamespace[p.namespace]; i >= 0 && known[i].holds(p) {
		return known[i]
	}
	return bundle{Range: p.firstBundle()}
}

// learn ignores what is no newer than it knows. It returns the record that b replaces, if any.
func (m bundleMap) learn(b bundle) (replaced bundle, news bool) {
	known := m.byNamespace[b.namespace]
	switch i, exact := m.search(place{b.namespace, b.start}); {
	case !exact:
		m.byNamespace[b.namespace] = slices.Insert(known, i, b)
	case b.revision > known[i].revision:
		replaced, known[i] = known[i], b
		if m.counts[replaced.broker]--; m.counts[replaced.broker] == 0 {
			delete(m.counts, replaced.broker)
		}
	default:
		return bundle{}, false
	}
	m.counts[b.broker]++
	return replaced, true
}

func (m bundleMap) all() (all []bundle) {
	for _, namespace := range slices.Sorted(maps.Keys(m.byNamespace)) {
		all = append(all, m.byNamespace[namespace]...)
	}
	return all
}

// splitsLeft is how many more bundles a namespace may have.
func (m bundleMap) splitsLeft(namespace string) int {
	left := maxBundles - firstBundles
	for _, b := range m.byNamespace[namespace] {
		if b.start%(hashes/firstBundles) != 0 {
			left--
		}
	}
	return left
}
