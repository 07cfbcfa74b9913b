package outbox

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/entry"
)

func describe(b *Box) (text string) {
	for _, l := range b.Lanes() {
		text += fmt.Sprintln(l.Key, l.Target, l.Role, l.IsPinned() && l.Pin.Target != "", l.Moves, l.abandoned)
		if l.IsPinned() {
			text += fmt.Sprintln(l.Pin)
		}
	}
	return fmt.Sprint(text, b.Oldest(), b.next)
}

func TestALoadFindsWhatWasSavedAndNeverUsesANumberAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			records [][]byte
			highest int64
		)
		b := &Box{}
		keys := rapid.SampledFrom([]Key{{"a", DeadLetter, "", ""}, {"a", Forward, "", ""}, {"b", Redrive, "t", "s"}})
		onLane := func(use func(*rapid.T, *Lane)) func(*rapid.T) {
			return func(t *rapid.T) {
				if l := b.Lane(keys.Draw(t, "key")); l != nil {
					use(t, l)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				key, members := keys.Draw(t, "key"), entry.AllMembers(rapid.Uint32Range(1, 70).Draw(t, "members"))
				b.Add(key, "u", "r", Move{Number: entry.Number(rapid.IntRange(0, 9).Draw(t, "n")), Members: members}, time.UnixMilli(rapid.Int64Range(1, 3).Draw(t, "clock")))
				moves := b.Lane(key).Moves
				if first := moves[len(moves)-1].Sequence; first <= highest {
					t.Fatalf("%d follows %d", first, highest)
				}
				highest = moves[len(moves)-1].Sequence + int64(members.Count()) - 1
			},
			"pin":      onLane(func(_ *rapid.T, l *Lane) { b.Pin(l, "u", 3) }),
			"unpin":    onLane(func(_ *rapid.T, l *Lane) { b.Unpin(l) }),
			"abandon":  onLane(func(t *rapid.T, l *Lane) { b.Abandon(l, rapid.Uint64Range(1, 3).Draw(t, "chunk of")) }),
			"done":     onLane(func(t *rapid.T, l *Lane) { b.Done(l, rapid.IntRange(1, len(l.Moves)).Draw(t, "count")) }),
			"snapshot": func(*rapid.T) { records = [][]byte{b.Snapshot()} },
			"save": func(t *rapid.T) {
				records = append(records, b.Delta())
				loaded := &Box{}
				for _, record := range records {
					if len(record) > 0 && loaded.Apply(record) != nil {
						t.Fatal("it cannot be applied")
					}
				}
				if got, want := describe(loaded), describe(b); got != want {
					t.Fatalf("got\n%s\nwant\n%s", got, want)
				} else if rapid.Bool().Draw(t, "crash") {
					b = loaded
				}
			},
		})
	})
}

func TestADeltaDoesNotGrowWithWhatWasAbandonedBefore(t *testing.T) {
	b, key := &Box{}, Key{"a", Forward, "", ""}
	for n := range entry.Number(200) {
		b.Add(key, "u", "r", Move{Number: n, Members: entry.AllMembers(1)}, time.UnixMilli(1))
	}
	b.Delta()
	var sizes []int
	for chunkOf := range uint64(100) {
		b.Abandon(b.Lane(key), chunkOf+1)
		b.Done(b.Lane(key), 1)
		sizes = append(sizes, len(b.Delta()))
	}
	if first, last := sizes[0], sizes[len(sizes)-1]; last != first {
		t.Errorf("the first delta has %d bytes, and the last %d", first, last)
	}
}
