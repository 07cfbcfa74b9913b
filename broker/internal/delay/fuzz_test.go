package delay

import (
	"testing"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/sectiontest"
)

func FuzzDelays(f *testing.F) {
	sectiontest.Subject[*Index]{New: func() *Index { return &Index{} }, Stored: &statepb.Delays{}, Use: func(t testing.TB, x *Index, round int) {
		for i := range int64(3) {
			x.Observe([]entry.Entry{{Number: x.Through(), Envelope: entry.Envelope{Tracked: true, UnixMillis: 1, DueMillis: 9000 - 4000*i}}})
		}
		x.Release(time.UnixMilli(int64(1000*round)), 2)
		x.Age(time.UnixMilli(1000), 0)
		if _, found := x.NextDue(); !found && !x.Pending.IsEmpty() {
			t.Fatalf("%v are pending, and never due", &x.Pending)
		}
		x.Checkpoint()
	}}.Fuzz(f)
}
