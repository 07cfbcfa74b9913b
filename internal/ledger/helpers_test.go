package ledger_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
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

var threeCopies = ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2}

// world is a real etcd and real bookies behind gRPC.
type world struct {
	*testing.T
	kv      metastore.KV
	bookies []ledger.Bookie
}

func newWorld(t *testing.T, bookies int) *world {
	t.Parallel()
	kv := storetest.StartEtcd(t).NewKV()
	return &world{T: t, kv: kv, bookies: storetest.StartBookies(t, kv, bookies)}
}

// node is one broker's view of the world. Its first ledger is on b0, b1 and so on.
type node struct {
	*world
	client *ledger.Client
	loop   loop.Loop
	gates  []*storetest.Gate
	log    *testkit.Log
}

func (w *world) node() *node { return w.nodeOn(w.kv) }

func (w *world) nodeOn(kv metastore.KV) *node {
	gates, cluster := storetest.Gates(w.bookies)
	log := testkit.NewLog(w)
	return &node{
		world: w, loop: loop.NewSerial(w.Context()), gates: gates, log: log,
		client: ledger.NewClient(ledger.Config{KV: kv, Cluster: cluster, Lag: budget.NewPool(32 << 20), Random: rand.Uint64, Logger: log.Logger()}),
	}
}

func await[T any](n *node, start func(done func(T, error))) (T, error) {
	return loop.Await(testkit.Context(n), n.loop, start)
}

func (n *node) create(quorum ledger.Quorum, after entry.LedgerID) ledger.Ledger {
	topic := names.Topic{Tenant: "t", Namespace: "ns", Local: fmt.Sprint(rand.Uint64())}
	_, _, err := metastore.Ensure(n.Context(), n.kv, metastore.TopicKey(topic), &metapb.Topic{})
	testkit.Must(n, err)
	claim, err := await(n, func(done func(*metastore.Claim, error)) {
		metastore.TakeClaim(n.loop, n.kv, n.log.Logger(), topic, 1, nil, done)
	})
	testkit.Must(n, err)
	created, err := await(n, func(done func(ledger.Ledger, error)) {
		n.client.Create(n.loop, ledger.Creation{
			Claim: claim, Layout: func() ledger.Layout { return ledger.Layout{Quorum: quorum} }, After: after,
			Link: func(*metapb.Topic, entry.LedgerID) []metastore.Write { return nil },
		}, done)
	})
	testkit.Must(n, err)
	return created
}

func (n *node) recover(id entry.LedgerID) (ledger.Ledger, error) {
	return await(n, func(done func(ledger.Ledger, error)) { n.client.Recover(n.loop, id, done) })
}

func (n *node) mustRecover(id entry.LedgerID) ledger.Ledger {
	n.Helper()
	closed, err := n.recover(id)
	testkit.Must(n, err)
	return closed
}

func dataOf(entryID int64) []byte { return bytes.Repeat(fmt.Appendf(nil, "<%d>", entryID), 20) }

// wantWhole reads a closed ledger, which must have between least and most entries.
func (n *node) wantWhole(closed ledger.Ledger, least, most int64) {
	n.Helper()
	if !closed.Closed() || closed.Entries() < least || closed.Entries() > most {
		n.Fatalf("the ledger has %d entries (closed: %v); want %d to %d", closed.Entries(), closed.Closed(), least, most)
	}
	size := int64(0)
	for next := int64(0); next < closed.Entries(); {
		entries, err := await(n, func(done func([]ledger.Entry, error)) {
			n.client.Read(n.loop, closed, next, closed.Entries()-1, 1<<20, done)
		})
		testkit.Must(n, err)
		for _, e := range entries {
			if !bytes.Equal(e.Data, dataOf(next)) {
				n.Fatalf("entry %d reads as %q", next, e.Data)
			}
			next, size = next+1, size+int64(len(e.Data))
		}
	}
	if size != closed.Bytes() {
		n.Fatalf("the ledger has %d bytes, and says %d", size, closed.Bytes())
	}
}

// holds asks a bookie directly.
func (w *world) holds(bookie int, id entry.LedgerID, entryID int64) bool {
	result := make(chan error, 1)
	w.bookies[bookie].Read(ledger.ReadRequest{Ledger: id, First: entryID, Last: entryID}, func(_ []ledger.Entry, err error) { result <- err })
	return testkit.Receive(w, "a read", result) == nil
}

func (w *world) awaitCopy(bookie int, id entry.LedgerID, entryID int64) {
	w.Helper()
	testkit.Eventually(w, fmt.Sprintf("bookie %d has entry %d", bookie, entryID), func() bool { return w.holds(bookie, id, entryID) })
}

func (w *world) fragments(id entry.LedgerID) (described string) {
	stored, err := metastore.Get(w.Context(), w.kv, metastore.LedgerKey(id))
	testkit.Must(w, err)
	for _, fragment := range stored.Record.GetFragments() {
		described += fmt.Sprint(fragment.GetFirstEntry(), fragment.GetBookies())
	}
	return described
}

type writer struct {
	*node
	id        entry.LedgerID
	writer    *ledger.Writer
	added     int64
	confirmed atomic.Int64 // A count.
	failed    chan error
}

func (n *node) write(quorum ledger.Quorum) *writer {
	created := n.create(quorum, 0)
	w := &writer{node: n, id: created.ID, failed: make(chan error, 1)}
	w.writer = n.client.NewWriter(n.loop, created, ledger.Events{
		Confirmed: func(last int64) { w.confirmed.Store(last + 1) },
		Failed:    func(err error) { w.failed <- err },
	})
	n.Cleanup(func() { n.loop.Post(w.writer.Abandon) })
	return w
}

func (w *writer) add(count int) {
	for range count {
		data := dataOf(w.added)
		w.added++
		w.loop.Post(func() { w.writer.Add(data) })
	}
}

func (w *writer) addAndConfirm(count int) {
	w.Helper()
	w.add(count)
	testkit.Eventually(w, "every entry is confirmed", func() bool { return w.confirmed.Load() == w.added })
}

func (w *writer) close() (ledger.Ledger, error) {
	closed := make(chan ledger.Ledger, 1)
	w.loop.Post(func() { w.writer.Close(func(l ledger.Ledger) { closed <- l }) })
	select {
	case l := <-closed:
		return l, nil
	case err := <-w.failed:
		return ledger.Ledger{}, err
	case <-testkit.Context(w).Done():
		return ledger.Ledger{}, fmt.Errorf("the close did not end")
	}
}

func (w *writer) mustClose() ledger.Ledger {
	w.Helper()
	closed, err := w.close()
	testkit.Must(w, err)
	return closed
}
