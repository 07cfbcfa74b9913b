package pulsarwire

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// IDList is a command that lists message ids. Clients put hundreds of thousands in
// one, and the generated code would take twenty times their size to hold them.
type IDList interface {
	*pulsarpb.Ack | *pulsarpb.Redeliver
	proto.Message
}

func idsField(list any) protowire.Number {
	if _, isAck := list.(*pulsarpb.Ack); isAck {
		return 3
	}
	return 2
}

// EachID visits a command's ids in order. unacked is an id's ack set, if it has one.
func EachID[L IDList](list L, visit func(id entry.ID, unacked []uint64)) error {
	wanted := idsField(list)
	for rest := []byte(list.ProtoReflect().GetUnknown()); len(rest) > 0; {
		field, wireType, size := protowire.ConsumeField(rest)
		if size < 0 {
			return fmt.Errorf("%w: %w", ErrMalformed, protowire.ParseError(size))
		}
		if field == wanted && wireType == protowire.BytesType {
			_, _, tagBytes := protowire.ConsumeTag(rest)
			encoded, _ := protowire.ConsumeBytes(rest[tagBytes:])
			var id pulsarpb.MessageId
			if err := id.UnmarshalVT(encoded); err != nil {
				return fmt.Errorf("%w: a message id: %w", ErrMalformed, err)
			}
			visit(ParseID(&id))
		}
		rest = rest[size:]
	}
	return nil
}

// AddID adds an id to a command.
func AddID[L IDList](list L, id entry.ID, unacked ...uint64) {
	wire := WireID(id, -1)
	for _, word := range unacked {
		wire.Unacked = append(wire.Unacked, int64(word))
	}
	encoded, _ := wire.MarshalVT() // Its required fields are set.
	fields := protowire.AppendTag(list.ProtoReflect().GetUnknown(), idsField(list), protowire.BytesType)
	list.ProtoReflect().SetUnknown(protowire.AppendBytes(fields, encoded))
}

// ParseID returns an id and its ack set, if it has one.
func ParseID(wire *pulsarpb.MessageId) (id entry.ID, unacked []uint64) {
	for _, word := range wire.GetUnacked() {
		unacked = append(unacked, uint64(word))
	}
	return entry.ID{Ledger: entry.LedgerID(wire.GetLedger()), Entry: int64(wire.GetEntry())}, unacked
}

// WireID takes -1 for the partition of an unpartitioned topic.
func WireID(id entry.ID, partition int32) *pulsarpb.MessageId {
	wire := &pulsarpb.MessageId{Ledger: new(uint64(id.Ledger)), Entry: new(uint64(id.Entry))}
	if partition >= 0 {
		wire.Partition = &partition
	}
	return wire
}
