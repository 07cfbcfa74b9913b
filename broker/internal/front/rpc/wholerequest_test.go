package rpc

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func TestALargeEntryIsStoredFromTheBufferThatItCameIn(t *testing.T) {
	large, small := randomBytes(100_000), randomBytes(10)
	for name, c := range map[string]struct {
		entries []*varvev1.AppendEntry
		inPlace bool
	}{
		"alone":            {[]*varvev1.AppendEntry{{Payload: large}}, true},
		"with its numbers": {[]*varvev1.AppendEntry{{FirstSequence: 1 << 60, LastSequence: 1 << 61, Payload: large, Transaction: "1:2"}}, true},
		"with much else":   {[]*varvev1.AppendEntry{{Payload: small, Transaction: strings.Repeat("x", 100_000)}}, false},
		"with another":     {[]*varvev1.AppendEntry{{Payload: large}, {Payload: small}}, false},
		"small":            {[]*varvev1.AppendEntry{{Payload: small}}, false},
	} {
		encoded, err := proto.Marshal(&varvev1.AppendRequest{Entries: c.entries})
		testkit.Must(t, err)
		var (
			whole   wholeRequest
			request varvev1.AppendRequest
		)
		frames := mem.BufferSlice{mem.SliceBuffer(encoded[:2]), mem.SliceBuffer(encoded[2:])}
		testkit.Must(t, grpcwire.Codec{}.Unmarshal(frames, &grpcwire.Borrowed{Message: &request, Place: whole.place}))
		for i, e := range request.GetEntries() {
			draft := whole.draftOf(e.GetPayload()).Describe(&entry.Envelope{Messages: 7, Producer: 1, Sequence: 1 << 60, Highest: 1 << 61})
			if got := draft.Payload(); !bytes.Equal(got, c.entries[i].GetPayload()) || draft.Messages() != 7 || (&got[0] == &e.GetPayload()[0]) != c.inPlace {
				t.Errorf("%s: entry %d differs, or is not where it should be", name, i)
			}
		}
	}
}

func TestAResponseSharesItsLargePayloads(t *testing.T) {
	large := randomBytes(100_000)
	response := &varvev1.ReceiveResponse{Ended: true, Receipts: []*varvev1.EntryReceipt{{}}, Entries: []*varvev1.ReceivedEntry{
		{Id: &varvev1.EntryId{Ledger: 1}, Payload: large, Unacked: []uint64{5}, Credit: 3}, {Payload: randomBytes(10)}, {},
	}}
	want, got := proto.CloneOf(response), &varvev1.ReceiveResponse{}
	encoded, err := grpcwire.Codec{}.Marshal(gathered(response))
	testkit.Must(t, err)
	if err := proto.Unmarshal(encoded.Materialize(), got); err != nil || !proto.Equal(got, want) {
		t.Errorf("it reads back differently: %v", err)
	}
	if !slices.ContainsFunc(encoded, func(part mem.Buffer) bool { return &part.ReadOnlyData()[0] == &large[0] }) {
		t.Error("the payload was copied")
	}
}
