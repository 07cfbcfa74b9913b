package stream

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/bookiepb"
)

func wireEntries(sizes ...int) []*bookiepb.Entry {
	var entries []ledger.Entry
	for i, size := range sizes {
		entries = append(entries, ledger.Entry{Ledger: 3, ID: int64(i), LastConfirmed: -1, Checksum: 9, Data: bytes.Repeat([]byte{byte(i)}, size)})
	}
	wire, _ := entriesToWire(entries)
	return wire
}

func addOf(entries []*bookiepb.Entry) *bookiepb.Call {
	return &bookiepb.Call{Id: 300, Operation: &bookiepb.Call_Add{Add: &bookiepb.Add{Entries: entries, Purpose: bookiepb.Purpose_PURPOSE_STATE}}}
}

func TestGatheredMessagesReadBackAsTheyWere(t *testing.T) {
	for _, message := range []proto.Message{
		&bookiepb.ExchangeRequest{Calls: []*bookiepb.Call{
			addOf(wireEntries(0, 70_000, 5)), {Id: 2, Operation: &bookiepb.Call_Fence{Fence: &bookiepb.Fence{}}}, addOf(nil), addOf(wireEntries(600)),
		}},
		&bookiepb.ExchangeResponse{Results: []*bookiepb.Result{{Id: 1, Reason: "r"}, {Id: 2, Entries: wireEntries(600, 600, 1), LastConfirmed: -1}}},
	} {
		want, got := proto.Clone(message), message.ProtoReflect().New().Interface()
		encoded, err := codec{}.Marshal(message)
		if err == nil {
			err = codec{}.Unmarshal(encoded, got)
		}
		if err != nil || len(encoded) == 1 || !proto.Equal(got, want) {
			t.Errorf("a %T in %d parts reads back differently: %v", message, len(encoded), err)
		}
	}
}

func BenchmarkEncodeAdd(b *testing.B) {
	entries := []ledger.Entry{{Ledger: 1, Data: make([]byte, 256<<10)}, {Ledger: 1, ID: 1, Data: make([]byte, 256<<10)}}
	b.ReportAllocs()
	for b.Loop() {
		wire, _ := entriesToWire(entries)
		if _, err := (codec{}).Marshal(&bookiepb.ExchangeRequest{Calls: []*bookiepb.Call{addOf(wire)}}); err != nil {
			b.Fatal(err)
		}
	}
}
