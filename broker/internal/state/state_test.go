package state

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

// text is a section that only grows, so that any delta lost or repeated shows.
type text struct {
	tag        int
	all, fresh string
}

func (s *text) Tag() int                { return s.tag }
func (s *text) Snapshot() []byte        { return []byte(s.all) }
func (s *text) Apply(data []byte) error { s.all += string(data); return nil }

func (s *text) Delta() []byte {
	delta := s.fresh
	s.fresh = ""
	return []byte(delta)
}

type world struct {
	*testing.T
	kv      metastore.KV
	bookies []ledger.Bookie
	topic   names.Topic
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	kv := storetest.StartEtcd(t).NewKV()
	w := &world{T: t, kv: kv, bookies: storetest.StartBookies(t, kv, 3)}
	w.newTopic("x")
	return w
}

func (w *world) newTopic(name string) {
	w.topic = names.Topic{Tenant: "t", Namespace: "ns", Local: name}
	_, _, err := metastore.Ensure(w.Context(), w.kv, metastore.TopicKey(w.topic), &metapb.Topic{})
	testkit.Must(w, err)
}

func (w *world) record() *metapb.Topic {
	stored, err := metastore.Get(w.Context(), w.kv, metastore.TopicKey(w.topic))
	testkit.Must(w, err)
	return stored.Record
}

// owner is one load of the state. Its ledgers are replaced every four entries.
type owner struct {
	*world
	ctx     context.Context
	loop    loop.Loop
	section *text
	store   *Store
	gates   []*storetest.Gate
}

func (w *world) tryLoad(ctx context.Context, kv metastore.KV, tag int) (o *owner, err error) {
	gates, cluster := storetest.Gates(w.bookies)
	logger := testkit.NewLog(w).Logger()
	config := &Config{
		Ledgers: ledger.NewClient(ledger.Config{KV: kv, Cluster: cluster, Lag: budget.NewPool(32 << 20), Random: rand.Uint64, Logger: logger}),
		Layout: func(names.Topic) ledger.Layout {
			return ledger.Layout{Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2}}
		},
		MaxEntries: 4, MaxDeltaBytes: 8 << 20,
	}
	o = &owner{world: w, ctx: ctx, loop: loop.NewSerial(ctx), section: &text{tag: tag}, gates: gates}
	topic := w.topic
	o.store, err = loop.Await(ctx, o.loop, func(done func(*Store, error)) {
		metastore.TakeClaim(o.loop, kv, logger, topic, rand.Uint64(), nil, func(claim *metastore.Claim, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			Load(config, o.loop, claim, []Section{o.section}, func(error) {}, done)
		})
	})
	return o, err
}

func (w *world) load(want string) *owner {
	w.Helper()
	o, err := w.tryLoad(testkit.Context(w), w.kv, 1)
	// The last owner may still be recording its move to a new ledger. A load that loses to that starts over.
	for errors.Is(err, metastore.ErrConflict) {
		o, err = w.tryLoad(testkit.Context(w), w.kv, 1)
	}
	testkit.Must(w, err)
	if o.section.all != want {
		w.Fatalf("loaded %d bytes, %.40q; want %d, %.40q", len(o.section.all), o.section.all, len(want), want)
	}
	return o
}

func (o *owner) change(more string, then func(func(error))) error {
	return loop.Do(o.ctx, o.loop, func(done func(error)) {
		o.section.all, o.section.fresh = o.section.all+more, o.section.fresh+more
		o.store.Changed()
		then(done)
	})
}

func TestStateSurvivesReplacementParkingAndTakeover(t *testing.T) {
	w, want := newWorld(t), ""
	// The sizes are for the record, for a ledger, and for several entries.
	for _, size := range []int{1, maxParkedBytes, partBytes} {
		o, before := w.load(want), w.record().GetStateLedger()
		for _, letter := range "abcdefghi" {
			want += strings.Repeat(string(letter), 1+size/4)
			testkit.Must(t, o.change(strings.Repeat(string(letter), 1+size/4), o.store.Sync))
		}
		testkit.Eventually(t, "the replaced ledger is deleted", func() bool {
			_, err := metastore.Get(o.ctx, w.kv, metastore.LedgerKey(entry.LedgerID(before)))
			return errors.Is(err, metastore.ErrNotFound)
		})

		next := w.load(want)
		if err := o.change("deposed", o.store.Sync); err == nil {
			t.Fatal("the deposed owner's change was confirmed")
		}
		want += "!"
		testkit.Must(t, next.change("!", next.store.Park))
		if inRecord := w.record().GetStateLedger() == 0; inRecord != (size == 1) {
			t.Fatalf("with %d bytes, the state is in the record: %v", len(want), inRecord)
		}
	}
	w.load(want)
}

func TestChangeThatNobodyWaitsForIsSaved(t *testing.T) {
	w := newWorld(t)
	o := w.load("")
	testkit.Must(t, o.change("a", func(done func(error)) { done(nil) }))
	testkit.Eventually(t, "the state has a ledger", func() bool { return w.record().GetStateLedger() != 0 })
	w.load("a")
}

// firstEntriesOnly never answers an add of a later one.
type firstEntriesOnly struct {
	ledger.Bookie
	stored *atomic.Int64
}

func (b firstEntriesOnly) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	if purpose == ledger.ForRecovery || entries[0].ID == 0 {
		b.Bookie.Add(entries, purpose, func(err error) {
			b.stored.Add(int64(len(entries[0].Data)))
			done(err)
		})
	}
}

func TestSuccessorIsNotUsedUnlessItsSnapshotIsWhole(t *testing.T) {
	w := newWorld(t)
	first := w.load("")
	testkit.Must(t, first.change("a", first.store.Sync))
	var stored atomic.Int64
	faulty := *w
	faulty.bookies = nil
	for _, b := range w.bookies {
		faulty.bookies = append(faulty.bookies, firstEntriesOnly{b, &stored})
	}
	second := faulty.load("a")
	go func() { _ = second.change(strings.Repeat("b", partBytes), second.store.Sync) }()
	testkit.Eventually(t, "half of the snapshot is stored", func() bool { return stored.Load() > 2*partBytes })

	third := w.load("a")
	testkit.Must(t, third.change("c", third.store.Sync))
	w.load("ac")
}

func TestChangesAreSavedWhileEtcdIsAway(t *testing.T) {
	// Each outage begins at another step of replacing the ledger, which is due every four changes.
	w := newWorld(t)
	for calls := range int64(5) {
		w.newTopic(strings.Repeat("y", int(calls)+1))
		var left atomic.Int64
		left.Store(math.MaxInt64)
		o, err := w.tryLoad(testkit.Context(t), storetest.Intercept(w.kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
			if left.Add(-1) < 0 {
				return metastore.TxnResult{}, testkit.ErrInjected
			}
			return w.kv.Txn(ctx, txn)
		}), 1)
		testkit.Must(t, err)
		testkit.Must(t, o.change("a", o.store.Sync))
		left.Store(calls)
		for range 30 {
			testkit.Must(t, o.change("a", o.store.Sync))
		}
		w.load(strings.Repeat("a", 31))
	}
}

func TestOwnerDiesAfterEachEtcdCall(t *testing.T) {
	w := newWorld(t)
	const letters = "abcdefghij"
	for calls, confirmed := int64(1), ""; confirmed != letters; calls++ {
		w.newTopic(strings.Repeat("y", int(calls)))
		ctx, die := context.WithCancel(testkit.Context(t))
		var made atomic.Int64
		var underWay sync.RWMutex
		o, err := w.tryLoad(ctx, storetest.Intercept(w.kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
			underWay.RLock()
			defer underWay.RUnlock()
			if ctx.Err() != nil {
				return metastore.TxnResult{}, ctx.Err()
			}
			result, err := w.kv.Txn(context.WithoutCancel(ctx), txn)
			if made.Add(1) == calls {
				die()
				return metastore.TxnResult{}, testkit.ErrInjected
			}
			return result, err
		}), 1)
		for confirmed = ""; err == nil && confirmed != letters; {
			letter, wait := letters[len(confirmed):][:1], o.store.Sync
			if letter == "g" {
				wait = o.store.Park
			}
			if err = o.change(letter, wait); err == nil {
				confirmed += letter
			}
		}
		// A write that lands during the next claim would fail it, and only a broker claims again.
		underWay.Lock()
		die()
		underWay.Unlock()

		next, err := w.tryLoad(testkit.Context(t), w.kv, 1)
		testkit.Must(t, err)
		if got := next.section.all; !strings.HasPrefix(got, confirmed) || !strings.HasPrefix(letters, got) {
			t.Fatalf("after %d calls %q was confirmed, and %q loads", calls, confirmed, got)
		}
	}
}

func TestUnknownSectionOrVersionIsRefused(t *testing.T) {
	w := newWorld(t)
	o := w.load("")
	testkit.Must(t, o.change("a", o.store.Park))
	if parked := string(w.record().GetParkedState()); parked != "\x01\x00\x0a\x01a" {
		t.Fatalf("the state is stored as %q", parked)
	}
	_, err := w.tryLoad(o.ctx, w.kv, 2)
	testkit.WantError(t, err, "section 1")
	testkit.WantError(t, new(replayer).take([]byte{2, 0}), "format version 2")
}

func TestNewerLedgerIsRefusedByNameAndLeftAsItIs(t *testing.T) {
	w := newWorld(t)
	for i, c := range []struct {
		entry   []byte
		refusal string
	}{{[]byte{formatVersion + 1, 0}, "format version 2"}, {[]byte("\x01\x00\x4a\x01z"), "section 9"}} {
		w.newTopic(strings.Repeat("y", i+1))
		o := w.load("")
		testkit.Must(t, o.change("a", o.store.Sync))
		testkit.Eventually(t, "the state has a ledger", func() bool { return w.record().GetStateLedger() != 0 })
		testkit.Must(t, loop.Do(o.ctx, o.loop, func(done func(error)) {
			o.store.onWritten = func() { done(nil) }
			o.store.writer.Add(c.entry)
		}))
		// The second load finds all that the first did.
		for range 2 {
			_, err := w.tryLoad(o.ctx, w.kv, 1)
			if testkit.WantError(t, err, c.refusal); errors.Is(err, ledger.ErrCorrupt) {
				t.Fatalf("it is taken for damage: %v", err)
			}
		}
	}
}
