package pulsarwire

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzReader(f *testing.F) {
	one, text := new(uint64(1)), new("t")
	ack := &pulsarpb.Ack{Consumer: one, Scope: pulsarpb.Ack_INDIVIDUAL.Enum()}
	AddID(ack, entry.ID{Ledger: 1, Entry: 2}, 3)
	for _, command := range []*pulsarpb.Command{
		{Kind: pulsarpb.Kind_KIND_ACK.Enum(), Ack: ack},
		{Kind: pulsarpb.Kind_KIND_SEND.Enum(), Send: &pulsarpb.Send{Producer: one, Sequence: one}},
		{Kind: pulsarpb.Kind_KIND_SUBSCRIBE.Enum(), Subscribe: &pulsarpb.Subscribe{
			Topic: text, Subscription: text, Type: pulsarpb.Subscribe_SHARED.Enum(), Consumer: one, Request: one, StartId: WireID(entry.Earliest, 1),
			Schema: WireSchema("s", schema.Info{Type: schema.String, Properties: map[string]string{"a": "b"}}),
		}},
		{Kind: pulsarpb.Kind_KIND_LINK_ACKS.Enum(), LinkAcks: &pulsarpb.LinkAcks{Producer: one, Request: one, Subscription: text, Acked: WireStretches(make([]entry.Stretch, 2))}},
	} {
		f.Add(AppendCommand(nil, command, 0))
	}
	f.Add(append(AppendDelivery(nil, Delivery{Consumer: 1}, 4), "body"...))
	f.Add([]byte("\x00\x00\x00\x09\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var command *pulsarpb.Command
		// A command has its buffer before it has all come, which a broker takes from its budget.
		frugal.Check(t, len(data), MaxFrameBytes, func() {
			r := NewReader(bytes.NewReader(data))
			sizes, err := r.Next(MaxFrameBytes)
			if err != nil {
				return
			} else if command, err = r.Command(sizes); err != nil {
				return
			} else if r.Skip(sizes.Payload) == nil && sizesBytes+sizes.Command+sizes.Payload > len(data) {
				t.Fatalf("read %+v from %d bytes", sizes, len(data))
			}
			ParseSchema(command.GetSubscribe().GetSchema())
			ParseID(command.GetSubscribe().GetStartId())
			ParseStretches(command.GetLinkAcks().GetAcked())
		})
		if command == nil {
			return
		}
		var again pulsarpb.Command
		if err := again.UnmarshalVT(AppendCommand(nil, command, 0)[sizesBytes:]); err != nil || !proto.Equal(command, &again) {
			t.Fatalf("%v came back as %v, %v", command, &again, err)
		}
	})
}

type ackedID struct {
	id      entry.ID
	unacked []uint64
}

func idsOf(ack *pulsarpb.Ack) ([]ackedID, error) {
	return ReadIDs(ack, func(id entry.ID, unacked []uint64) ackedID { return ackedID{id, unacked} })
}

func FuzzIDs(f *testing.F) {
	seed := &pulsarpb.Ack{}
	AddID(seed, entry.ID{Ledger: 1, Entry: 2})
	AddID(seed, entry.Earliest, 5, math.MaxUint64)
	f.Add([]byte(seed.ProtoReflect().GetUnknown()))
	f.Fuzz(func(t *testing.T, fields []byte) {
		var ack, again pulsarpb.Ack
		var ids []ackedID
		ack.ProtoReflect().SetUnknown(fields)
		frugal.Check(t, len(fields), 0, func() { ids, _ = idsOf(&ack) })
		for _, each := range ids {
			AddID(&again, each.id, each.unacked...)
		}
		if got, err := idsOf(&again); err != nil || len(ids) > 0 && !reflect.DeepEqual(got, ids) {
			t.Fatalf("%v came back as %v, %v", ids, got, err)
		}
	})
}
