package pulsarwire

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// MaxIDs bounds the ids of one command. It is about as many real ones as fit in a frame.
const MaxIDs = 500_000

// ErrTooManyIDs refuses a command that is otherwise sound.
var ErrTooManyIDs = fmt.Errorf("the command has more than %d message ids, which is the limit", MaxIDs)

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

// ReadIDs gives a command's ids in order, each as convert makes it. unacked is an id's ack set, if it has one.
func ReadIDs[L IDList, T any](list L, convert func(id entry.ID, unacked []uint64) T) ([]T, error) {
	fields, wanted, count := []byte(list.ProtoReflect().GetUnknown()), idsField(list), 0
	for rest := fields; len(rest) > 0; {
		field, wireType, size := protowire.ConsumeField(rest)
		if size < 0 {
			return nil, fmt.Errorf("%w: %w", ErrMalformed, protowire.ParseError(size))
		}
		if rest = rest[size:]; field == wanted && wireType == protowire.BytesType {
			count++
		}
	}
	if count > MaxIDs {
		return nil, ErrTooManyIDs
	}
	all := make([]T, 0, count)
	for len(all) < count {
		field, wireType, tagBytes := protowire.ConsumeTag(fields)
		if fields = fields[tagBytes:]; field != wanted || wireType != protowire.BytesType {
			fields = fields[protowire.ConsumeFieldValue(field, wireType, fields):]
			continue
		}
		encoded, size := protowire.ConsumeBytes(fields)
		var id pulsarpb.MessageId
		if err := id.UnmarshalVT(encoded); err != nil {
			return nil, fmt.Errorf("%w: a message id: %w", ErrMalformed, err)
		}
		all, fields = append(all, convert(ParseID(&id))), fields[size:]
	}
	return all, nil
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
	unacked = slices.Grow(unacked, len(wire.GetUnacked()))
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
