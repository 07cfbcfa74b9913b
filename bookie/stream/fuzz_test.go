package stream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/bookiepb"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
	"github.com/varve-io/varve/metastore"
)

// blankEtcd has nothing, and keeps nothing.
type blankEtcd struct{ metastore.KV }

func (blankEtcd) Txn(_ context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	return metastore.TxnResult{Applied: true, Values: make([]metastore.Value, len(txn.Reads))}, nil
}

func openBookie(t *testing.T, dir vfs.Dir) *bookie.Bookie {
	b, err := bookie.Open(t.Context(), bookie.Config{ClusterID: strings.Repeat("0", 32), KV: blankEtcd{}, LogDir: dir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func addCall(id entry.LedgerID, purpose ledger.Purpose, entryIDs ...int64) *bookiepb.Call {
	var entries []ledger.Entry
	for _, entryID := range entryIDs {
		entries = append(entries, ledger.Entry{Ledger: id, ID: entryID, LastConfirmed: ledger.None, Data: []byte("data")})
	}
	wire, _ := entriesToWire(entries)
	return &bookiepb.Call{Operation: &bookiepb.Call_Add{Add: &bookiepb.Add{Entries: wire, Purpose: bookiepb.Purpose(purpose)}}}
}

// FuzzCalls gives a real bookie a message from the wire. It must answer each call, and after a restart list just what it confirmed.
func FuzzCalls(f *testing.F) {
	fence := &bookiepb.Call{Operation: &bookiepb.Call_Fence{Fence: &bookiepb.Fence{Ledger: 1}}}
	read := &bookiepb.Call{Operation: &bookiepb.Call_Read{Read: &bookiepb.Read{Ledger: 1, Last: 9, MaxBytes: 100, Fence: true}}}
	probe := &bookiepb.Call{Operation: &bookiepb.Call_Probe{Probe: &bookiepb.Probe{Ledger: 1}}}
	for _, calls := range [][]*bookiepb.Call{
		{addCall(1, ledger.ForMessages, 0, 1, 3, 4, 6), probe, fence, addCall(1, ledger.ForState, 7), read, addCall(1, ledger.ForRecovery, 1, 2), {}},
		{addCall(1, ledger.ForMessages, 0, ledger.MaxEntries-1), addCall(2, ledger.ForMessages, 1<<39, 5)},
		{addCall(1, ledger.ForMessages, math.MaxInt64), addCall(math.MaxInt64, ledger.ForMessages, 0), addCall(2, 7, 0)},
	} {
		encoded, _ := (&bookiepb.ExchangeRequest{Calls: calls}).MarshalVT() // It never fails.
		f.Add(encoded, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, seal bool) {
		dir, confirmed := crashfs.New(), map[entry.LedgerID]*roaring64.Bitmap{}
		b := openBookie(t, dir)
		// A large write takes a buffer of 6 MiB, and the ids of a striped ledger up to 2 MiB.
		frugal.Check(t, len(data), 16<<20, func() {
			request := &bookiepb.ExchangeRequest{}
			if (codec{}).Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, request) == nil {
				for _, call := range request.GetCalls() {
					answer(t, b, call, seal, confirmed)
				}
			}
			if err := b.Close(); err != nil {
				t.Fatal(err)
			}
			b = openBookie(t, dir)
			page, err := b.Inventory(t.Context(), 0)
			if err = errors.Join(err, b.Close()); err != nil || page.Next == 0 && len(page.Holdings) != len(confirmed) {
				t.Fatalf("it lists %d ledgers of %d: %v", len(page.Holdings), len(confirmed), err)
			}
			for _, h := range page.Holdings {
				if !h.Entries.Equals(confirmed[h.Ledger]) {
					t.Fatalf("of ledger %d it lists %v, and confirmed %v", h.Ledger, h.Entries, confirmed[h.Ledger])
				}
			}
		})
	})
}

// answer waits for a call's result, and notes the entries that it confirms.
func answer(t *testing.T, b ledger.Bookie, call *bookiepb.Call, seal bool, confirmed map[entry.LedgerID]*roaring64.Bitmap) {
	entries, _ := entriesFromWire(call.GetAdd().GetEntries())
	for i := 0; i < len(entries) && seal; i++ {
		entries[i].Seal()
		call.GetAdd().Entries[i].Checksum = entries[i].Checksum
	}
	e := &exchange{bookie: b, memory: budget.NewPool(maxStreamBytes), results: newSendQueue[*bookiepb.Result]()}
	if err := e.start(t.Context(), call); err != nil {
		t.Fatal(err)
	}
	results, held := e.results.take(t.Context())
	if len(results) != 1 || results[0].GetId() != call.GetId() || e.memory.Used() != int64(held) {
		t.Fatalf("%v is answered by %v, which leaves %d bytes held", call, results, e.memory.Used())
	}
	if errorOf(results[0]) != nil {
		return
	}
	for _, added := range entries {
		if _, known := bookiepb.Purpose_name[int32(call.GetAdd().GetPurpose())]; !known || !added.Intact() {
			t.Fatalf("%v is confirmed", call)
		}
		confirmed[added.Ledger] = cmp.Or(confirmed[added.Ledger], roaring64.New())
		confirmed[added.Ledger].Add(uint64(added.ID))
	}
}

// FuzzResults checks that what a broker reads of a bookie's message is what protobuf's own decoder does.
func FuzzResults(f *testing.F) {
	seed, _ := (&bookiepb.ExchangeResponse{Results: []*bookiepb.Result{resultOf(1, ledger.ErrFenced), {Id: 2, Status: bookiepb.Status_STATUS_OK, Entries: wireEntries(0, 5)}}}).MarshalVT()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		got, want := &bookiepb.ExchangeResponse{}, &bookiepb.ExchangeResponse{}
		var err error
		frugal.Check(t, len(data), 0, func() { err = codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, got) })
		if err != nil || proto.Unmarshal(data, want) != nil {
			return
		}
		if !slices.EqualFunc(got.GetResults(), want.GetResults(), func(a, b *bookiepb.Result) bool {
			ours, _ := entriesFromWire(a.GetEntries())
			theirs, _ := entriesFromWire(b.GetEntries())
			return (errorOf(a) == nil) == (b.GetStatus() == bookiepb.Status_STATUS_OK) &&
				slices.EqualFunc(ours, theirs, func(a, b ledger.Entry) bool { return a.ID == b.ID && bytes.Equal(a.Data, b.Data) })
		}) {
			t.Fatalf("read %v, and not %v", got, want)
		}
	})
}
