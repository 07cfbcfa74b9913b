package ownership

import (
	"testing"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const ttl = 5 * time.Second

var start = time.Unix(1000, 0)

func viewOf(brokers map[string]*metapb.Broker) *view {
	v, listing := newView(ttl), metastore.Listing[metapb.Broker]{Records: map[string]metastore.Stored[metapb.Broker]{}}
	for id, broker := range brokers {
		listing.Records[id] = metastore.Stored[metapb.Broker]{Record: broker}
	}
	v.self = "self"
	v.onBrokers(listing)
	return v
}

func ownedBy(broker string, revision int64) metastore.Stored[metapb.Bundle] {
	return metastore.Stored[metapb.Bundle]{Record: &metapb.Bundle{Broker: broker}, Revision: revision}
}

func TestOnlyACertainDeathRevokes(t *testing.T) {
	for name, test := range map[string]struct {
		broker     *metapb.Broker
		heartbeats []heartbeat
		revoke     bool
	}{
		"it answered and now refuses":         {&metapb.Broker{}, []heartbeat{answered, silent, refused}, true},
		"it is frozen, or starved of CPU":     {&metapb.Broker{}, []heartbeat{answered, silent, silent}, false},
		"its advertised address is wrong":     {&metapb.Broker{}, []heartbeat{refused, refused}, false},
		"it was alive when it last refused":   {&metapb.Broker{WronglyRevoked: true}, []heartbeat{answered, refused}, false},
		"it is no longer in the cluster, too": {nil, []heartbeat{answered, refused}, false},
	} {
		v, revoke := viewOf(map[string]*metapb.Broker{"peer": test.broker}), false
		for _, outcome := range test.heartbeats {
			revoke = v.onHeartbeat("peer", start, outcome) || revoke
		}
		if revoke != test.revoke {
			t.Errorf("%s: revoke is %v", name, revoke)
		}
	}
}

func TestOverdueBrokerIsNotNamedUntilItsLeaseVouchesForIt(t *testing.T) {
	v := viewOf(map[string]*metapb.Broker{"peer": {}})
	v.onHeartbeat("peer", start, answered)
	v.onHeartbeat("peer", start, silent)
	v.onHeartbeat("peer", start.Add(ttl), silent)
	if v.usable("peer", start.Add(ttl)) || v.heir(start.Add(ttl)) != "" || !v.usable("peer", start.Add(2*ttl)) {
		t.Fatal("a silent broker must be passed over for two lease times, and no longer")
	}
	if v.onHeartbeat("peer", start, answered); !v.usable("peer", start) {
		t.Fatal("it is passed over though it has answered")
	}
}

func TestEarlierIncarnationAtOurAddressIsNotUsed(t *testing.T) {
	v := viewOf(map[string]*metapb.Broker{"self": {HttpAddress: "h:1"}, "earlier": {HttpAddress: "h:1"}})
	if v.usable("earlier", start) || v.heir(start) != "self" {
		t.Fatalf("the heir is %s", v.heir(start))
	}
}

func TestHeirHasTheFewestBundlesAndIsStaying(t *testing.T) {
	v := viewOf(map[string]*metapb.Broker{"a": {}, "b": {}, "leaving": {Draining: true}})
	v.self = ""
	for i, want := range []string{"a", "b", "a", "b"} {
		heir := v.heir(start)
		if heir != want {
			t.Fatalf("bundle %d goes to %s; want %s", i, heir, want)
		}
		if i < 2 {
			v.onBundle(string(rune(i)), ownedBy(heir, 1))
		} else {
			v.assigning[string(rune(i))] = heir
		}
	}
}

func TestOnlyANewerListingTakesABundleAway(t *testing.T) {
	v := viewOf(nil)
	v.onBundle("x", ownedBy("self", 10))
	v.onBundles(metastore.Listing[metapb.Bundle]{Revision: 9, Records: map[string]metastore.Stored[metapb.Bundle]{"x": ownedBy("dead", 3)}})
	if !v.holds("x", 10) {
		t.Fatal("an older listing took the bundle")
	}
	if v.onBundles(metastore.Listing[metapb.Bundle]{Revision: 11}); v.holds("x", 10) {
		t.Fatal("the bundle is held though it is gone")
	}
	if v.onBundle("x", ownedBy("self", 10)); v.holds("x", 10) {
		t.Fatal("a late read brought it back")
	}
}

// Brokers of different versions must agree on this.
func TestBundleOfATopic(t *testing.T) {
	if got := bundleOf(names.Topic{Tenant: "public", Namespace: "default", Local: "orders"}); got != "public/default/0xb0000000_0xc0000000" {
		t.Fatalf("the bundle is %s", got)
	}
}
