package rpc

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit/frugal"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// FuzzRequests takes the requests of a stream as far as they go without a service.
func FuzzRequests(f *testing.F) {
	id := &varvev1.MessageId{Ledger: 1, Entry: 2, BatchIndex: 1, BatchSize: 3, Chunks: []byte{2, 4}}
	for _, request := range []proto.Message{
		&varvev1.ConsumeRequest{Acks: []*varvev1.MessageId{id, id}, Transaction: "1:2", Subscribe: &varvev1.Subscribe{Start: &varvev1.Position{At: &varvev1.Position_Id{Id: id}}}},
		&varvev1.ReceiveRequest{Acks: []*varvev1.EntryAck{{Id: &varvev1.EntryId{Ledger: 1}, Unacked: []uint64{1}}}, Open: &varvev1.OpenReceive{
			Subscription: "s", Start: client.AtTime(time.Unix(1, 0)).Proto(), Schema: &varvev1.Schema{Type: varvev1.SchemaType_SCHEMA_TYPE_KEY_VALUE, Definition: `{"key":"","value":""}`},
			Queue: &varvev1.Queue{DeadLetter: "d", MaxDeliveries: 2, Bindings: []*varvev1.Binding{{By: &varvev1.Binding_Pattern{Pattern: "a.*"}}}},
		}},
	} {
		encoded, _ := proto.Marshal(request)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		frugal.Check(t, 2*len(encoded), 0, func() {
			var errs [7]error
			if consume := new(varvev1.ConsumeRequest); proto.Unmarshal(encoded, consume) == nil {
				var ids []client.ID
				ids, errs[0] = idsOf(consume.GetAcks())
				for _, id := range ids {
					if again := client.IDFromProto(id.Proto()); again != id {
						t.Fatalf("%v came back as %v", id, again)
					}
				}
				_, errs[1] = positionOf(consume.GetSubscribe().GetStart())
				_, errs[2] = durationOf("nack_delay", consume.GetNackDelay(), 0, maxNackDelay)
				_, errs[3] = txnOf(consume.GetTransaction())
			}
			if receive := new(varvev1.ReceiveRequest); proto.Unmarshal(encoded, receive) == nil {
				_, errs[4] = subscriptionOf(receive.GetOpen())
				_, errs[5] = declared(receive.GetOpen().GetSchema())
				_, errs[6] = claimsIn(receive)
			}
			for _, err := range errs {
				if err != nil && refusal.KindOf(err) == refusal.Unavailable {
					t.Fatalf("a client would try again after %v", err)
				}
			}
		})
	})
}

// FuzzMeter wants a connection to count the same however its bytes are cut up, and to hold nothing once it has closed.
func FuzzMeter(f *testing.F) {
	f.Add(slices.Concat(
		frameOf(frameHeaders, 0, 1, "h"), frameOf(frameContinuation, flagEndHeaders, 1, "h"), frameOf(frameData, flagPadded, 1, "\x01ab\x00"),
		frameOf(frameHeaders, flagEndHeaders, 3, ""), frameOf(frameData, 0, 3, "abc"), frameOf(frameReset, 0, 3, "code"),
	), uint8(4))
	f.Fuzz(func(t *testing.T, sent []byte, step uint8) {
		var held [2]int64
		for i, piece := range []int{len(sent) + prefaceBytes, int(step) + 1} {
			frugal.Check(t, len(sent), 0, func() {
				m := newMeter(newIntake(nil), nil)
				for rest := append(make([]byte, prefaceBytes), sent...); len(rest) > 0; {
					rest = rest[m.arrived(rest[:min(piece, len(rest))]):]
				}
				held[i] = m.intake.held.Load()
				if m.close(); m.intake.held.Load() != 0 {
					t.Fatalf("%d bytes are left", m.intake.held.Load())
				}
			})
		}
		if held[0] != held[1] || held[0] < 0 || held[0] > int64(len(sent)) {
			t.Fatalf("%d bytes count for %v", len(sent), held)
		}
	})
}
