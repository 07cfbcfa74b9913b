package ledger

import (
	"math"
	"slices"
	"testing"
)

func newTestTracker() *tracker {
	return newTracker(Quorum{Ensemble: 3, Write: 3, Ack: 2}, []BookieID{"a", "b", "c"}, None, 0)
}

func (t *tracker) addOne(data []byte) []*send {
	return t.add([]Entry{{ID: t.nextID(), Data: data}})
}

func wantConfirmed(t *testing.T, tr *tracker, want int64) {
	t.Helper()
	if tr.lastConfirmed != want {
		t.Fatalf("confirmed up to %d; want %d", tr.lastConfirmed, want)
	}
}

func TestEntriesAreConfirmedInOrder(t *testing.T) {
	tr := newTestTracker()
	first, second := tr.addOne(nil), tr.addOne(nil)
	tr.acked(second[0])
	tr.acked(second[1])
	tr.acked(first[0])
	wantConfirmed(t, tr, None)
	tr.acked(first[2])
	wantConfirmed(t, tr, 1)
}

func TestReplacedBookiesAcksDoNotCount(t *testing.T) {
	tr := newTestTracker()
	first, second := tr.addOne(nil), tr.addOne(nil)
	if start := tr.freeze(); start != 0 {
		t.Fatalf("the fragment starts at %d", start)
	}
	tr.acked(first[0])
	tr.acked(first[1])
	wantConfirmed(t, tr, None)

	resent := tr.thaw([]BookieID{"d", "b", "c"})
	wantConfirmed(t, tr, None)
	tr.acked(first[2])
	tr.acked(second[0])
	tr.acked(second[1])
	wantConfirmed(t, tr, 0)

	if len(resent) != 1 || resent[0].to.bookie != "d" || len(resent[0].entries) != 2 {
		t.Fatalf("resent %+v", resent)
	}
	tr.acked(resent[0])
	wantConfirmed(t, tr, 1)
}

func TestThawConfirmsWhatFinishedMeanwhile(t *testing.T) {
	tr := newTestTracker()
	sends := tr.addOne(nil)
	tr.freeze()
	tr.acked(sends[1])
	tr.acked(sends[2])
	tr.thaw([]BookieID{"d", "b", "c"})
	wantConfirmed(t, tr, 0)
}

func TestOnlyUnansweredSendsOfConfirmedEntriesLag(t *testing.T) {
	tr := newTestTracker()
	first, second := tr.addOne(nil), tr.addOne(nil)
	tr.acked(first[0])
	tr.acked(first[1])
	tr.acked(second[0])
	if lagging := tr.takeLagging(tr.lastConfirmed); !slices.Equal(lagging, first[2:]) {
		t.Fatalf("%d sends lag", len(lagging))
	}
	if rest := tr.takeLagging(math.MaxInt64); !slices.Equal(rest, second[1:]) {
		t.Fatalf("an abandoned writer leaves %d sends", len(rest))
	}
}

func TestProbeNeedsAnAckQuorumInOneWriteSet(t *testing.T) {
	tally := probeTally{quorum: Quorum{Ensemble: 6, Write: 3, Ack: 2}}
	for i, slot := range []int{0, 3, 4} {
		if got, want := tally.answer(slot, nil), []verdict{undecided, undecided, yes}[i]; got != want {
			t.Fatalf("after slot %d the verdict is %v; want %v", slot, got, want)
		}
	}
}

func TestFenceMustCoverEveryWriteSet(t *testing.T) {
	tally := fenceTally{quorum: Quorum{Ensemble: 5, Write: 3, Ack: 2}}
	for slot, want := range []verdict{undecided, undecided, undecided, yes} {
		if got := tally.answer(slot, None, nil); got != want {
			t.Fatalf("after %d fences the verdict is %v; want %v", slot+1, got, want)
		}
	}
}
