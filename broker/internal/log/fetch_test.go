package log

import (
	"errors"
	"math"
	"math/rand/v2"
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

const backlogEntries, backlogEntryBytes = 100, 100_000

// backlog is a log on one real bookie, with nothing cached and its reads held back.
type backlog struct {
	*testing.T
	log  *Log
	gate *storetest.Gate
}

func newBacklog(t *testing.T) backlog {
	kv, logger, memory, l := storetest.StartEtcd(t).NewKV(), testkit.NewLog(t).Logger(), budget.New(64<<20), loop.NewSerial(t.Context())
	gates, bookies := storetest.Gates(storetest.StartBookies(t, kv, 1))
	name := names.Topic{Tenant: "t", Namespace: "ns", Local: "x"}
	_, _, err := metastore.Ensure(t.Context(), kv, metastore.TopicKey(name), &metapb.Topic{})
	testkit.Must(t, err)
	config := &Config{
		Ledgers: ledger.NewClient(ledger.Config{KV: kv, Cluster: bookies, Lag: memory.Lag, Random: rand.Uint64, Logger: logger}),
		Layout: func(names.Topic) ledger.Layout {
			return ledger.Layout{Quorum: ledger.Quorum{Ensemble: 1, Write: 1, Ack: 1}}
		},
		Cache: NewCache(memory), MaxEntries: 1000, MaxBytes: 1 << 30,
	}
	claim, err := loop.Await(t.Context(), l, func(done func(*metastore.Claim, error)) { metastore.TakeClaim(l, kv, logger, name, 1, nil, done) })
	testkit.Must(t, err)
	loaded, err := loop.Await(t.Context(), l, func(done func(*Log, error)) { Load(config, l, claim, Events{Confirmed: func([]entry.Entry) {}}, done) })
	testkit.Must(t, err)
	testkit.Must(t, loop.Do(t.Context(), l, func(done func(error)) {
		for range backlogEntries {
			draft := entry.NewDraft(backlogEntryBytes)
			clear(draft.Payload())
			loaded.Append(draft.Describe(&entry.Envelope{Messages: 1}), func(entry.ID, error) {})
		}
		loaded.Sync(done)
	}))
	gates[0].Hold(storetest.Reads)
	return backlog{t, loaded, gates[0]}
}

func (b backlog) onLoop(f func()) {
	testkit.Must(b, loop.Do(b.Context(), b.log.loop, func(done func(error)) { f(); done(nil) }))
}

func (b backlog) read(from entry.Number) <-chan error {
	result := make(chan error, 1)
	b.onLoop(func() {
		b.log.Read(from, math.MaxInt64, func(entries []entry.Entry, err error) {
			if err == nil && entries[0].Number != from {
				err = errors.New("it starts at another entry")
			}
			result <- err
		})
	})
	return result
}

func TestReadersOfTheSameEntriesShareOneRead(t *testing.T) {
	b := newBacklog(t)
	results := []<-chan error{b.read(0), b.read(0), b.read(3)}
	if held := b.gate.Held(); held != 1 {
		t.Errorf("the bookie was asked %d times", held)
	}
	b.gate.Open()
	for _, result := range results {
		testkit.Must(t, testkit.Receive(t, "a read", result))
	}
}

func TestASharedReadThatFailsIsTheFailureOnlyOfItsFirstEntry(t *testing.T) {
	b := newBacklog(t)
	first, same, later := b.read(0), b.read(0), b.read(3)
	b.gate.Drop(testkit.ErrInjected)
	for _, result := range []<-chan error{first, same} {
		if err := testkit.Receive(t, "a read", result); !errors.Is(err, testkit.ErrInjected) {
			t.Errorf("it gives %v", err)
		}
	}
	b.gate.Open()
	testkit.Must(t, testkit.Receive(t, "the later read", later))
}

func TestReadingAheadIsBoundedByCountAndByMemory(t *testing.T) {
	for limit, reads := range map[int64]int{1: 1, 1 << 30: readsAhead} {
		b, memory := newBacklog(t), budget.NewPool(limit)
		b.onLoop(func() {
			b.log.ReadAhead(10, memory)
			b.log.ReadAhead(10, memory)
		})
		joined := b.read(12)
		if held := b.gate.Held(); held != reads {
			t.Errorf("with %d bytes, the bookie was asked %d times", limit, held)
		}
		b.gate.Open()
		testkit.Must(t, testkit.Receive(t, "a read", joined))
		testkit.Eventually(t, "the memory is given back", func() bool { return memory.Used() == 0 })
		b.onLoop(func() {
			if len(b.log.Cached(10)) == 0 {
				t.Error("nothing is cached")
			}
		})
	}
}
