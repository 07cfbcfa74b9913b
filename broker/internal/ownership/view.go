package ownership

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// bundleBits divides each namespace into 16 bundles.
const bundleBits = 4

// bundleOf names a topic's hash range as Pulsar does: tenant/namespace/0xlower_0xupper.
func bundleOf(topic names.Topic) string {
	const width = 1 << (32 - bundleBits)
	lower := uint64(crc32.ChecksumIEEE([]byte(topic.String()))) / width * width
	return fmt.Sprintf("%s/0x%08x_0x%08x", topic.NamespacePath(), lower, min(lower+width, 1<<32-1))
}

// view is what one broker believes about the others, and decides from it. It does no I/O.
// It may be stale: it only ever suggests an owner, whose every write is checked by etcd.
type view struct {
	ttl time.Duration
	// self is this incarnation's id, or empty between leases.
	self     string
	brokers  map[string]*metapb.Broker
	peers    map[string]*peer
	bundles  map[string]metastore.Stored[metapb.Bundle]
	listedAt int64
	// assigning is the heir of each bundle that this broker is giving an owner.
	assigning map[string]string
}

// peer is what heartbeats have shown of a broker that has answered at least one.
type peer struct {
	// silentSince is when the first unanswered heartbeat was sent; zero if the last was answered.
	silentSince time.Time
}

func newView(ttl time.Duration) *view {
	return &view{ttl: ttl, assigning: map[string]string{}, peers: map[string]*peer{}, bundles: map[string]metastore.Stored[metapb.Bundle]{}}
}

func (v *view) onBrokers(listing metastore.Listing[metapb.Broker]) {
	v.brokers = map[string]*metapb.Broker{}
	for id, stored := range listing.Records {
		v.brokers[id] = stored.Record
	}
	maps.DeleteFunc(v.peers, func(id string, _ *peer) bool { return v.brokers[id] == nil })
}

// onBundles keeps what was learnt after the listing was taken.
func (v *view) onBundles(listing metastore.Listing[metapb.Bundle]) {
	maps.DeleteFunc(v.bundles, func(_ string, known metastore.Stored[metapb.Bundle]) bool { return known.Revision <= listing.Revision })
	for bundle, stored := range listing.Records {
		if stored.Revision > v.bundles[bundle].Revision {
			v.bundles[bundle] = stored
		}
	}
	v.listedAt = listing.Revision
}

// onBundle takes a single read, which may be late. Of a record no newer than the
// last listing, the listing knows better: it may have been deleted since.
func (v *view) onBundle(bundle string, stored metastore.Stored[metapb.Bundle]) {
	if stored.Revision > max(v.bundles[bundle].Revision, v.listedAt) {
		v.bundles[bundle] = stored
	}
}

// heartbeat is the outcome of one.
type heartbeat int

const (
	answered heartbeat = iota
	silent
	// refused means that nothing listens at the broker's address.
	refused
)

// onHeartbeat reports whether the broker is certainly dead, so that its lease may be revoked.
// Silence is never certain, and nor is a refusal from an address that has never answered.
func (v *view) onHeartbeat(id string, sent time.Time, outcome heartbeat) (revoke bool) {
	p := v.peers[id]
	switch {
	case v.brokers[id] == nil:
	case outcome == answered:
		v.peers[id] = &peer{}
	case p != nil:
		if p.silentSince.IsZero() {
			p.silentSince = sent
		}
		return outcome == refused && !v.brokers[id].GetWronglyRevoked()
	}
	return false
}

// usable reports whether clients should be sent to a broker. One that has missed a heartbeat
// is not, until its lease has had time to expire. If it has not, the fault lies between us and it.
// Nor is an earlier incarnation at our own address.
func (v *view) usable(id string, now time.Time) bool {
	broker, p := v.brokers[id], v.peers[id]
	overdue := p != nil && !p.silentSince.IsZero() && now.Sub(p.silentSince) < 2*v.ttl
	predecessor := id != v.self && v.brokers[v.self] != nil && broker.GetHttpAddress() == v.brokers[v.self].GetHttpAddress()
	return broker != nil && !broker.GetDraining() && !overdue && !predecessor
}

// heir is the usable broker with the fewest bundles, or empty.
func (v *view) heir(now time.Time) string {
	counts := map[string]int{}
	for _, stored := range v.bundles {
		counts[stored.Record.GetBroker()]++
	}
	// A partitioned topic asks about many bundles at once.
	for _, heir := range v.assigning {
		counts[heir]++
	}
	usable := slices.DeleteFunc(slices.Collect(maps.Keys(v.brokers)), func(id string) bool { return !v.usable(id, now) })
	if len(usable) == 0 {
		return ""
	}
	return slices.MinFunc(usable, func(a, b string) int { return cmp.Or(counts[a]-counts[b], cmp.Compare(a, b)) })
}

// holds reports whether this broker still has a bundle by the same grant as before.
func (v *view) holds(bundle string, revision int64) bool {
	stored := v.bundles[bundle]
	return v.self != "" && stored.Record.GetBroker() == v.self && stored.Revision == revision
}
