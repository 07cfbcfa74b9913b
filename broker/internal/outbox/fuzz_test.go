package outbox

import (
	"testing"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/sectiontest"
)

func FuzzOutbox(f *testing.F) {
	sectiontest.Subject[*Box]{New: func() *Box { return &Box{} }, Stored: &statepb.Outbox{}, Use: func(t testing.TB, b *Box, round int) {
		for _, purpose := range []Purpose{DeadLetter, Forward, Forward, DeadLetter, Redrive} {
			if b.next < maxSequence-3 {
				b.Add(Key{Subscription: "s", Purpose: purpose}, "target", "role", Move{Number: entry.Number(round), Members: entry.AllMembers(3), Reason: "expired"}, time.UnixMilli(1))
			}
		}
		for _, l := range b.Lanes() {
			if b.Oldest() > l.Moves[0].Number {
				t.Fatalf("entry %d is needed, and the oldest is %d", l.Moves[0].Number, b.Oldest())
			}
			b.Pin(l, l.Target, 2)
			had := len(l.Moves)
			if b.Done(l, 1); len(l.Moves) >= had {
				t.Fatalf("the %v lane does not move", l.Purpose)
			}
		}
	}}.Fuzz(f)
}
