package ledger

import "testing"

func newTestTracker() *tracker {
	return newTracker(Quorum{Ensemble: 3, Write: 3, Ack: 2}, []BookieID{"a", "b", "c"}, None, 0)
}

func (t *tracker) addOne(data []byte) []send {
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

func TestLaggardIsLeftOutUntilItCatchesUp(t *testing.T) {
	tr, data := newTestTracker(), make([]byte, 1<<20)
	var owed []send
	for range 100 {
		sends := tr.addOne(data)
		tr.acked(sends[0])
		tr.acked(sends[1])
		owed = append(owed, sends[2:]...)
	}
	if want := maxLagBytes>>20 + 1; len(owed) != want {
		t.Fatalf("the slow bookie was sent %d MiB; want %d", len(owed), want)
	}
	slow := tr.members[2]
	if tr.retry(slow); !slow.down {
		t.Fatal("it is back while it still owes answers")
	}
	for _, s := range owed {
		tr.acked(s)
	}
	if tr.retry(slow); len(tr.addOne(nil)) != 3 {
		t.Fatal("it is still left out")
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
