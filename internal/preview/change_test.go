package preview

import (
	"net/url"
	"reflect"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzParse(f *testing.F) {
	for _, c := range []Change{
		{Kind: Delete}, {Kind: Policy, Policy: "ttl", Value: "1h"}, {Kind: Reset, Subscription: "s", ID: &entry.Earliest},
		{Kind: Expire, Subscription: "s", Time: time.UnixMilli(5)}, {Kind: Skip, Subscription: "s", Entries: 3},
	} {
		f.Add(c.Query().Encode())
	}
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		var change Change
		var err error
		if frugal.Check(t, len(text), 0, func() { change, err = Parse(query) }); err != nil {
			return
		}
		if again, err := Parse(change.Query()); err != nil || !reflect.DeepEqual(again, change) {
			t.Fatalf("%+v reaches another broker as %+v, %v", change, again, err)
		}
	})
}
