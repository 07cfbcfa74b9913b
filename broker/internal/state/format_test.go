package state

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func replayInto(entries ...[]byte) (r *replayer, first, second *text, err error) {
	first, second = &text{tag: 1}, &text{tag: 2}
	r = &replayer{sections: []Section{first, second}}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = r.take(entries[i])
	}
	return r, first, second, err
}

func entriesOf(sections ...Section) [][]byte {
	return cutRecord(encodeRecord(sections, Section.Snapshot))
}

func TestEntriesThatDoNotCountDownAreDamage(t *testing.T) {
	entries := entriesOf(&text{tag: 1, all: strings.Repeat("a", 2*partBytes)})
	if _, _, _, err := replayInto(entries[0], entries[0]); !errors.Is(err, ledger.ErrCorrupt) {
		t.Errorf("a repeated entry gives %v", err)
	}
	if err := new(replayer).takeParked(entries[0]); !errors.Is(err, ledger.ErrCorrupt) {
		t.Errorf("parked state that lacks its end gives %v", err)
	}
}

func FuzzReplay(f *testing.F) {
	whole := entriesOf(&text{tag: 1, all: "a"}, &text{tag: 2, all: "b"})[0]
	f.Add(whole, whole)
	f.Add(append([]byte{formatVersion, 1}, whole[2:4]...), append([]byte{formatVersion, 0}, whole[4:]...))
	f.Add(whole, entriesOf(&text{tag: 3, all: "unknown"})[0])
	f.Add(whole, []byte{formatVersion + 1, 0})
	f.Fuzz(func(t *testing.T, one, other []byte) {
		var (
			first, second *text
			err           error
		)
		frugal.Check(t, len(one)+len(other), 0, func() { _, first, second, err = replayInto(one, other) })
		if err != nil {
			return
		}
		if _, firstAgain, secondAgain, err := replayInto(entriesOf(first, second)...); err != nil || *firstAgain != *first || *secondAgain != *second {
			t.Fatalf("a snapshot of %q and %q gives %q and %q: %v", first.all, second.all, firstAgain.all, secondAgain.all, err)
		}
	})
}

// FuzzCutting tries the sizes around the ends of entries.
func FuzzCutting(f *testing.F) {
	for _, slack := range []int8{-128, -5, -4, -3, 0, 1} {
		f.Add(uint8(1), slack, "b")
	}
	f.Fuzz(func(t *testing.T, parts uint8, slack int8, more string) {
		long := strings.Repeat("a", max(int(parts%3)*partBytes+int(slack), 0))
		entries := entriesOf(&text{tag: 1, all: long}, &text{tag: 2, all: more})
		if slices.ContainsFunc(entries, func(e []byte) bool { return len(e) > ledger.MaxCallBytes }) {
			t.Fatal("an entry is too large")
		}
		r, first, second, err := replayInto(entries[:len(entries)-1]...)
		if err != nil || r.records > 0 || first.all+second.all != "" {
			t.Fatalf("a record without its last entry is applied, or gives %v", err)
		}
		if err := r.take(entries[len(entries)-1]); err != nil || first.all != long || second.all != more {
			t.Fatalf("%d and %d bytes come back as %d and %d: %v", len(long), len(more), len(first.all), len(second.all), err)
		}
	})
}
