package ownership

import (
	"testing"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Brokers of different versions must agree on this.
func TestBundleOfATopic(t *testing.T) {
	b := newBundleMap().at(placeOf(names.Topic{Tenant: "public", Namespace: "default", Local: "orders"}))
	if b.String() != "public/default/0xb0000000_0xc0000000" || b.guard() != (metastore.Condition{Key: "bundles/public/default/b0000000"}) {
		t.Fatalf("the bundle is %v, under %v", b, b.guard())
	}
}

func TestLateNewsOfABundleIsIgnored(t *testing.T) {
	m, whole := newBundleMap(), place{"ns", 0}.firstBundle()
	lower, upper := bundle{Range{"ns", 0, 100}, "a", 7}, bundle{Range{"ns", 100, whole.end}, "b", 7}
	for _, b := range []bundle{{whole, "a", 5}, upper, lower, {whole, "c", 6}} {
		m.learn(b)
	}
	if m.at(place{"ns", 99}) != lower || m.at(place{"ns", 100}) != upper || m.at(place{"ns", whole.end}).revision != 0 {
		t.Fatalf("the bundles are %+v", m.all())
	}
	if len(m.counts) != 2 || m.splitsLeft("ns") != maxBundles-firstBundles-1 {
		t.Fatalf("the counts are %v, with %d splits left", m.counts, m.splitsLeft("ns"))
	}
}

func TestDamagedBundleRecordIsRefused(t *testing.T) {
	for name, end := range map[string]uint64{"t/ns/zz": 5, "00000001": 5, "t/ns/00000005": 5, "t/ns/00000000": hashes + 1} {
		if _, err := parseBundle(name, metastore.Stored[metapb.Bundle]{Record: &metapb.Bundle{End: end}}); err == nil {
			t.Errorf("%s, ending at %d, is accepted", name, end)
		}
	}
}
