package ledger_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
)

func (w *writer) wantFenced() {
	w.Helper()
	if err := testkit.Receive(w, "the writer to fail", w.failed); !errors.Is(err, ledger.ErrFenced) {
		w.Fatalf("the writer fails with %v", err)
	}
}

func TestRecoveryStopsTheWriterWithAnyOneBookieAway(t *testing.T) {
	world := newWorld(t, 3)
	for away := range 3 {
		for _, entries := range []int{0, 1, 300} {
			w := world.node().write(threeCopies)
			w.addAndConfirm(entries)
			other := world.nodeOn(storetest.LoseFirstReplies(world.kv))
			other.gates[away].Hold(storetest.AllCalls)
			other.wantWhole(other.mustRecover(w.id), w.added, w.added)

			w.add(1)
			w.wantFenced()
			if confirmed := w.confirmed.Load(); confirmed != int64(entries) {
				t.Fatalf("%d entries are confirmed in a ledger closed at %d", confirmed, entries)
			}
		}
	}
}

func TestRecoveryDoesNotGuess(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.gates[2].Fail(storetest.Adds)
	w.addAndConfirm(3)

	other := world.node()
	for calls, cause := range map[storetest.Calls]string{
		storetest.Fences: "too few bookies answer to fence it",
		storetest.Reads:  "to tell whether entry",
	} {
		other.gates[0].Fail(calls)
		other.gates[1].Fail(calls)
		_, err := other.recover(w.id)
		testkit.WantError(t, err, cause)
	}
	other.gates[0].Fail(storetest.Adds)
	other.gates[1].Fail(storetest.Adds)
	_, err := other.recover(w.id)
	testkit.WantError(t, err, "too few bookies answer")

	other.gates[0].Open()
	other.wantWhole(other.mustRecover(w.id), 3, 3)
}

func TestRecoveryGivesALoneCopyItsQuorum(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.addAndConfirm(2)
	w.gates[1].Hold(storetest.Adds)
	w.gates[2].Hold(storetest.Adds)
	w.add(1)
	world.awaitCopy(0, w.id, 2)

	other := world.node()
	other.gates[2].Fail(storetest.AllCalls)
	closed := other.mustRecover(w.id)
	reader := world.node()
	reader.gates[0].Fail(storetest.AllCalls)
	reader.wantWhole(closed, 3, 3)
}

// The fence misses b0, which then denies an entry that is on its way to it. If that read
// did not fence, b0 and b2 would confirm the entry after the ledger had closed without it.
func TestRecoveryReadsFence(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.gates[0].Hold(storetest.Adds)
	w.gates[1].Fail(storetest.Adds)
	w.add(1)
	world.awaitCopy(2, w.id, 0)

	other := world.node()
	other.gates[0].Fail(storetest.Fences)
	other.gates[2].Fail(storetest.Reads)
	other.wantWhole(other.mustRecover(w.id), 0, 0)

	w.gates[0].Open()
	w.wantFenced()
	if w.confirmed.Load() != 0 {
		t.Fatal("an entry past the ledger's end was confirmed")
	}
}

func TestRecoveryStartsAtTheLastFragment(t *testing.T) {
	world := newWorld(t, 4)
	w := world.node().write(ledger.Quorum{Ensemble: 2, Write: 2, Ack: 2})
	w.addAndConfirm(10)
	w.gates[2].Hold(storetest.Adds)
	w.gates[3].Hold(storetest.Adds)
	w.gates[0].Fail(storetest.Adds)
	w.gates[1].Fail(storetest.Adds)
	w.add(1)
	testkit.Eventually(t, "both are replaced", func() bool { return w.gates[2].Held() > 0 && w.gates[3].Held() > 0 })

	other := world.node()
	other.wantWhole(other.mustRecover(w.id), 10, 10)
}

func TestRecoveryStoresItsEnsembleOnlyWhenItCloses(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(ledger.Quorum{Ensemble: 2, Write: 2, Ack: 2})
	w.addAndConfirm(1)

	first := world.node()
	first.gates[1].Fail(storetest.AllCalls)
	first.gates[2].Hold(storetest.Adds)
	result := make(chan ledger.Ledger, 1)
	first.loop.Post(func() { first.client.Recover(first.loop, w.id, func(l ledger.Ledger, _ error) { result <- l }) })
	testkit.Eventually(t, "recovery has moved to the spare", func() bool { return first.gates[2].Held() > 0 })
	if got := world.fragments(w.id); got != "0 [b0 b1]" {
		t.Fatalf("during recovery the fragments are %s", got)
	}
	first.gates[2].Open()
	first.wantWhole(testkit.Receive(t, "recovery", result), 1, 1)
	if got := world.fragments(w.id); got != "0 [b0 b2]" {
		t.Fatalf("after recovery the fragments are %s", got)
	}
}

func TestFencedWriterCannotEscapeToASpare(t *testing.T) {
	world := newWorld(t, 4)
	w := world.node().write(ledger.Quorum{Ensemble: 1, Write: 1, Ack: 1})
	w.addAndConfirm(1)
	world.node().mustRecover(w.id)
	w.gates[0].Fail(storetest.Adds)
	w.add(1)
	w.wantFenced()
}

func TestWriterClosesOnlyAtTheRecoveredEnd(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.addAndConfirm(4)
	world.node().mustRecover(w.id)
	w.wantWhole(w.mustClose(), 4, 4)
}

func TestRacingRecoveriesAgreeAndLoseNothing(t *testing.T) {
	world := newWorld(t, 4)
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := world.node().write([]ledger.Quorum{threeCopies, {Ensemble: 4, Write: 3, Ack: 2}}[seed%2])
		w.addAndConfirm(random.IntN(20))
		w.gates[random.IntN(4)].Fail(storetest.Adds)
		w.gates[random.IntN(4)].Hold(storetest.Adds)
		w.add(100)

		var (
			ends  [3]ledger.Ledger
			racer sync.WaitGroup
		)
		for i := range ends {
			n := world.node()
			n.gates[random.IntN(4)].Fail(storetest.Calls(1 << random.IntN(3)))
			racer.Go(func() {
				var err error
				if ends[i], err = n.recover(w.id); err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
			})
		}
		racer.Wait()
		for _, gate := range w.gates {
			gate.Open()
		}
		w.add(1)
		w.wantFenced()
		if ends[0].Entries() != ends[1].Entries() || ends[0].Entries() != ends[2].Entries() {
			t.Fatalf("seed %d: the ends are %d, %d and %d", seed, ends[0].Entries(), ends[1].Entries(), ends[2].Entries())
		}
		world.node().wantWhole(ends[0], w.confirmed.Load(), w.added-1)
	}
}
