package ownership

import (
	"testing"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/metastore"
)

func FuzzBundles(f *testing.F) {
	whole := FirstBundle(names.Topic{Tenant: "t", Namespace: "n", Local: "x"})
	upper := Range{whole.namespace, whole.start + 5, whole.end}
	f.Add(whole.name(), whole.start+5, upper.name(), upper.end)
	f.Add("t/n/f0000000", uint64(hashes), "t/n/1", uint64(hashes))
	f.Fuzz(func(t *testing.T, name string, end uint64, otherName string, otherEnd uint64) {
		known := newBundleMap()
		learn := func(name string, end uint64) {
			b, err := parseBundle(name, metastore.Stored[metapb.Bundle]{Record: &metapb.Bundle{Broker: "b", End: end}, Revision: 1})
			if err != nil {
				return
			} else if b.name() != name || b.end != end {
				t.Fatalf("%q up to %x is read as %v", name, end, b)
			}
			known.learn(b)
			next := uint64(0)
			for _, r := range known.ranges(b.namespace) {
				if !r.holds(place{b.namespace, next}) || r.end > (place{hash: next}).firstBundle().end {
					t.Fatalf("hash %x is taken to be in %v", next, r)
				}
				next = r.end
			}
		}
		frugal.Check(t, len(name)+len(otherName), 0, func() {
			learn(name, end)
			learn(otherName, otherEnd)
		})
	})
}
