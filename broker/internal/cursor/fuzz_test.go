package cursor

import (
	"fmt"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/sectiontest"
)

func FuzzCursors(f *testing.F) {
	sectiontest.Subject[*Set]{New: func() *Set { return NewSet(1, func() {}) }, Stored: &statepb.Cursors{}, Use: func(t testing.TB, s *Set, round int) {
		s.Create(fmt.Sprint("s", round%3), entry.Number(round))
		end := s.Reach()
		if err := s.CheckWithin(end); err != nil {
			t.Fatalf("they reach %d: %v", end, err)
		}
		for name, c := range s.All() {
			mark := c.Mark()
			if c.IsAcked(mark) || c.NextUnacked(mark) != mark || c.Backlog(end) < 0 {
				t.Fatalf("%q has mark %d and a backlog of %d", name, mark, c.Backlog(end))
			}
			c.AckedSpans(100)
			c.Failing(1)
			c.Unacked(mark, c.Open(mark).BatchSize)
			c.AckMembers(mark+1, []uint64{5})
			c.CountFailure(mark+1, entry.OneMember(2))
			c.Free(mark+1, entry.OneMember(0), 3)
			c.AckRange(mark+5, mark+50)
			c.Drop(mark + 70_000)
			c.Ack(mark)
			c.SieveFrom(mark + 2)
			c.Edit(func(d *Details) {
				d.Former = []Former{{Until: mark, Properties: map[string]string{"varve.bind.key": "k"}}}
			})
		}
		s.Delete("s1")
	}}.Fuzz(f)
}
