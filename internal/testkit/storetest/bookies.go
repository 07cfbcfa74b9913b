package storetest

import (
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/bookie/stream"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/metastore"
)

// OverStream serves a bookie on loopback, and returns a client of it.
func OverStream(t testing.TB, b ledger.Bookie) ledger.Bookie {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	server := stream.NewServer("b", b)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	client, err := stream.Dial(stream.ClientConfig{ID: "b", Addr: listener.Addr().String(), Silence: testkit.Patience})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, client.Close()) })
	return client
}

// StartBookies starts real bookies named b0, b1 and so on, each reached over gRPC.
func StartBookies(t testing.TB, kv metastore.KV, count int) []ledger.Bookie {
	t.Helper()
	bookies := make([]ledger.Bookie, count)
	for i := range bookies {
		b, err := bookie.Open(t.Context(), bookie.Config{
			ID: BookieID(i), ClusterID: testkit.ClusterID, KV: kv, Dir: t.TempDir(), Logger: testkit.NewLog(t).Logger(),
		})
		testkit.Must(t, err)
		t.Cleanup(func() { testkit.Must(t, b.Close()) })
		bookies[i] = OverStream(t, b)
	}
	return bookies
}

// BookieID names the nth of StartBookies.
func BookieID(n int) ledger.BookieID { return fmt.Sprint("b", n) }

// Gates puts a gate before each bookie, and returns the cluster as seen through them.
func Gates(bookies []ledger.Bookie) ([]*Gate, ledger.Cluster) {
	gates, members := make([]*Gate, len(bookies)), ledger.FixedCluster{}
	for i, b := range bookies {
		gates[i] = &Gate{bookie: b}
		members[BookieID(i)] = gates[i]
	}
	return gates, members
}

// Calls is a set of a bookie's operations.
type Calls int

// The operations.
const (
	Adds Calls = 1 << iota
	Fences
	Reads
	AllCalls = Adds | Fences | Reads
)

// Gate is one client's faulty path to a bookie. It starts open.
type Gate struct {
	bookie ledger.Bookie

	mu               sync.Mutex
	failing, holding Calls
	held             []func(ledger.Bookie)
}

// Fail makes such calls fail without reaching the bookie.
func (g *Gate) Fail(calls Calls) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failing = calls
}

// Hold keeps such calls back until Open.
func (g *Gate) Hold(calls Calls) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.holding = calls
}

// Held is the number of calls being kept back.
func (g *Gate) Held() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.held)
}

// Open ends all faults, and lets the held calls through.
func (g *Gate) Open() {
	g.mu.Lock()
	held := g.held
	g.failing, g.holding, g.held = 0, 0, nil
	g.mu.Unlock()
	for _, call := range held {
		call(g.bookie)
	}
}

// Drop fails the calls that are being kept back, as hanging up would.
func (g *Gate) Drop(cause error) {
	g.mu.Lock()
	held := g.held
	g.held = nil
	g.mu.Unlock()
	for _, call := range held {
		call(ledger.Unreachable{Err: cause})
	}
}

func (g *Gate) pass(kind Calls, call func(ledger.Bookie)) {
	g.mu.Lock()
	target := g.bookie
	if g.failing&kind != 0 {
		target = ledger.Unreachable{Err: testkit.ErrInjected}
	} else if g.holding&kind != 0 {
		g.held = append(g.held, call)
		g.mu.Unlock()
		return
	}
	g.mu.Unlock()
	call(target)
}

// Add implements ledger.Bookie.
func (g *Gate) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	g.pass(Adds, func(b ledger.Bookie) { b.Add(entries, purpose, done) })
}

// Probe implements ledger.Bookie. It counts as an add.
func (g *Gate) Probe(id entry.LedgerID, done func(error)) {
	g.pass(Adds, func(b ledger.Bookie) { b.Probe(id, done) })
}

// Fence implements ledger.Bookie.
func (g *Gate) Fence(id entry.LedgerID, done func(int64, error)) {
	g.pass(Fences, func(b ledger.Bookie) { b.Fence(id, done) })
}

// Read implements ledger.Bookie.
func (g *Gate) Read(request ledger.ReadRequest, done func([]ledger.Entry, error)) {
	g.pass(Reads, func(b ledger.Bookie) { b.Read(request, done) })
}
