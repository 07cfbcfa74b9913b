package client

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Position is a place in a topic. The zero value is its end.
type Position struct {
	earliest bool
	time     time.Time
	id       *ID
}

// Earliest is the oldest message that is kept.
func Earliest() Position { return Position{earliest: true} }

// Latest is the next message to be published.
func Latest() Position { return Position{} }

// AtTime is the first message that was stored at or after a time.
func AtTime(t time.Time) Position { return Position{earliest: t.IsZero(), time: t} }

// AtID is a message, or for a subscription the first of its batch. In a partitioned topic it bears on that one partition.
func AtID(id ID) Position { return Position{id: &id} }

// Proto is the position as the gRPC API has it.
func (p Position) Proto() *varvev1.Position {
	switch {
	case p.earliest:
		return &varvev1.Position{At: &varvev1.Position_Earliest{Earliest: true}}
	case p.id != nil:
		first := *p.id
		if chunks, _ := first.earlierChunks(); len(chunks) > 0 {
			first = ID{Ledger: chunks[0].ledger, Entry: chunks[0].entry, Partition: first.Partition}
		}
		return &varvev1.Position{At: &varvev1.Position_Id{Id: first.Proto()}}
	case !p.time.IsZero():
		return &varvev1.Position{At: &varvev1.Position_Time{Time: timestamppb.New(p.time)}}
	}
	return &varvev1.Position{At: &varvev1.Position_Latest{Latest: true}}
}
