package ledger_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

func TestAnyOneOfThreeCopiesServesReads(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.add(2000)
	closed := w.mustClose()
	for only := range 3 {
		world.awaitCopy(only, w.id, 1999)
		reader := world.node()
		reader.gates[(only+1)%3].Fail(storetest.Reads)
		reader.gates[(only+2)%3].Hold(storetest.Reads)
		reader.wantWhole(closed, 2000, 2000)
	}
}

func TestWiderEnsembleStripes(t *testing.T) {
	world := newWorld(t, 5)
	w := world.node().write(ledger.Quorum{Ensemble: 5, Write: 3, Ack: 3})
	w.add(20)
	w.wantWhole(w.mustClose(), 20, 20)
	for entryID := range int64(20) {
		for bookie := range 5 {
			if want := (int64(bookie)-entryID%5+5)%5 < 3; world.holds(bookie, w.id, entryID) != want {
				t.Errorf("bookie %d holds entry %d: %v", bookie, entryID, !want)
			}
		}
	}
}

func TestWritesGoOnWithOneOfThreeDown(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.addAndConfirm(10)
	w.gates[1].Fail(storetest.AllCalls)
	w.addAndConfirm(100)

	w.gates[1].Open()
	testkit.Eventually(t, "the bookie is written to again", func() bool {
		w.addAndConfirm(1)
		return world.holds(1, w.id, w.added-1)
	})
	w.wantWhole(w.mustClose(), w.added, w.added)
}

func TestWritesWaitBelowTheAckQuorum(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.addAndConfirm(5)
	w.gates[0].Fail(storetest.Adds)
	w.gates[1].Fail(storetest.Adds)
	w.add(5)
	world.awaitCopy(2, w.id, 9)
	w.log.Await(t, "too few bookies answer for the ack quorum")
	if confirmed := w.confirmed.Load(); confirmed != 5 {
		t.Fatalf("%d entries are confirmed with one bookie up", confirmed)
	}

	w.gates[0].Open()
	w.wantWhole(w.mustClose(), 10, 10)
}

func TestSpareReplacesAFailedBookie(t *testing.T) {
	world := newWorld(t, 4)
	w := world.nodeOn(storetest.LoseFirstReplies(world.kv)).write(ledger.Quorum{Ensemble: 3, Write: 3, Ack: 3})
	w.addAndConfirm(10)
	w.gates[1].Fail(storetest.AllCalls)
	w.addAndConfirm(10)
	if got := world.fragments(w.id); got != "0 [b0 b1 b2]10 [b0 b3 b2]" {
		t.Fatalf("the fragments are %s", got)
	}
	w.gates[0].Fail(storetest.AllCalls)
	w.gates[2].Fail(storetest.AllCalls)
	w.gates[1].Open()
	w.wantWhole(w.mustClose(), 20, 20)
}

func TestSpareIsNotWaitedForWhileEtcdIsAway(t *testing.T) {
	world := newWorld(t, 4)
	var away atomic.Bool
	w := world.nodeOn(storetest.Intercept(world.kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
		if away.Load() {
			return metastore.TxnResult{}, testkit.ErrInjected
		}
		return world.kv.Txn(ctx, txn)
	})).write(threeCopies)
	away.Store(true)
	w.gates[1].Fail(storetest.AllCalls)
	for range 10 {
		w.addAndConfirm(10)
	}

	away.Store(false)
	testkit.Eventually(t, "the spare takes over", func() bool {
		w.addAndConfirm(1)
		return strings.HasSuffix(world.fragments(w.id), "[b0 b3 b2]")
	})
	w.wantWhole(w.mustClose(), w.added, w.added)
}

// flipper returns entries that changed on the way.
type flipper struct{ ledger.Bookie }

func (f flipper) Read(request ledger.ReadRequest, done func([]ledger.Entry, error)) {
	f.Bookie.Read(request, func(entries []ledger.Entry, err error) {
		for _, e := range entries {
			e.Data[0] ^= 1
		}
		done(entries, err)
	})
}

func TestReadsVerifyChecksums(t *testing.T) {
	world := newWorld(t, 3)
	world.bookies[0], world.bookies[1] = flipper{world.bookies[0]}, flipper{world.bookies[1]}
	w := world.node().write(threeCopies)
	w.add(10)
	closed := w.mustClose()
	world.awaitCopy(2, w.id, 9)
	w.wantWhole(closed, 10, 10)

	w.gates[2].Fail(storetest.Reads)
	_, err := await(w.node, func(done func([]ledger.Entry, error)) { w.client.Read(w.loop, closed, 0, 9, 1<<20, done) })
	testkit.WantError(t, err, "b0", "b1", "checksum")
}

func TestLedgerIDsGrowAcrossBrokers(t *testing.T) {
	world := newWorld(t, 3)
	first, second := world.node(), world.node()
	last := first.create(threeCopies, 0).ID
	for _, n := range []*node{second, first, second} {
		next := n.create(threeCopies, last).ID
		if next <= last {
			t.Fatalf("ledger %d follows %d", next, last)
		}
		last = next
	}
}

func TestWriterGoesOnAfterAConflictOnAnOpenLedger(t *testing.T) {
	world := newWorld(t, 3)
	w := world.node().write(threeCopies)
	w.addAndConfirm(3)
	stored, err := metastore.Get(t.Context(), world.kv, metastore.LedgerKey(w.id))
	testkit.Must(t, err)
	_, err = world.kv.Txn(t.Context(), metastore.Txn{Writes: []metastore.Write{metastore.Put(metastore.LedgerKey(w.id), stored.Record)}})
	testkit.Must(t, err)
	w.wantWhole(w.mustClose(), 3, 3)
}

func TestFailureAfterConfirmationReplacesTheBookie(t *testing.T) {
	world := newWorld(t, 4)
	w := world.node().write(threeCopies)
	w.gates[1].Hold(storetest.Adds)
	w.addAndConfirm(3)
	w.gates[1].Drop(testkit.ErrInjected)
	testkit.Eventually(t, "the spare takes over", func() bool { return world.fragments(w.id) == "0 [b0 b1 b2]3 [b0 b3 b2]" })
}
