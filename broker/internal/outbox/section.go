package outbox

import (
	"fmt"
	"maps"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
)

// maxSequence leaves room to add to. The clock gets there in the year 2213.
const maxSequence = 7 << 60

// Tag implements state.Section.
func (*Box) Tag() int { return 8 }

// Snapshot implements state.Section.
func (b *Box) Snapshot() []byte {
	if b.next == 0 {
		return nil
	}
	return b.encode(b.lanes, func(l *Lane) ([]Move, []uint64) { return l.Moves, slices.Sorted(maps.Keys(l.abandoned)) })
}

// Delta implements state.Section.
func (b *Box) Delta() []byte {
	if len(b.changed) == 0 {
		return nil
	}
	delta := b.encode(b.changed, func(l *Lane) (unsaved []Move, abandoned []uint64) {
		unsaved, l.savedBefore = l.from(l.savedBefore), b.next
		abandoned, l.newlyAbandoned = l.newlyAbandoned, nil
		return unsaved, abandoned
	})
	b.changed = nil
	return delta
}

func (b *Box) encode(lanes map[Key]*Lane, contents func(*Lane) (moves []Move, abandoned []uint64)) []byte {
	section := statepb.Outbox{NextSequence: b.next}
	for _, l := range inOrder(lanes) {
		stored := &statepb.Lane{
			Subscription: l.Subscription, Purpose: uint32(l.Purpose), Origin: l.Origin, OriginSubscription: l.OriginSubscription, Target: l.Target, Role: l.Role,
			DoneBefore: l.doneBefore, PinnedBefore: l.Pin.Before, PinnedTarget: l.Pin.Target, PinnedPartitions: l.Pin.Partitions,
		}
		moves, abandoned := contents(l)
		for _, m := range moves {
			stored.Moves = append(stored.Moves, &statepb.Move{Sequence: m.Sequence, Number: int64(m.Number), Members: m.Members, Reason: m.Reason, Deliveries: m.Deliveries})
		}
		for _, chunkOf := range abandoned {
			if before, still := l.abandoned[chunkOf]; still {
				stored.Abandoned = append(stored.Abandoned, &statepb.Abandoned{ChunkOf: chunkOf, Before: before})
			}
		}
		section.Lanes = append(section.Lanes, stored)
	}
	encoded, _ := section.MarshalVT() // It cannot fail.
	return encoded
}

// Apply implements state.Section.
func (b *Box) Apply(data []byte) error {
	var section statepb.Outbox
	if err := section.UnmarshalVT(data); err != nil {
		return fmt.Errorf("cannot decode the outbox: %w", err)
	}
	next := max(section.GetNextSequence(), b.next)
	if next > maxSequence {
		return fmt.Errorf("the outbox's numbers cannot have got to %d", next)
	}
	for _, stored := range section.GetLanes() {
		purpose := Purpose(stored.GetPurpose())
		if purpose < DeadLetter || purpose > Redrive {
			return fmt.Errorf("the outbox has moves of purpose %d, which this binary does not know", purpose)
		}
		l := b.open(Key{stored.GetSubscription(), purpose, stored.GetOrigin(), stored.GetOriginSubscription()})
		l.Target, l.Role, l.doneBefore = stored.GetTarget(), stored.GetRole(), stored.GetDoneBefore()
		l.Pin = Pin{stored.GetPinnedBefore(), stored.GetPinnedTarget(), stored.GetPinnedPartitions()}
		for _, m := range stored.GetMoves() {
			// A delta may repeat what the snapshot before it has.
			if m.GetSequence() < l.savedBefore {
				continue
			} else if last := len(l.Moves) - 1; m.GetNumber() < 0 || m.GetSequence() > next || last >= 0 && m.GetSequence() < l.Moves[last].Sequence {
				return fmt.Errorf("the outbox has a move of entry %d that is out of order", m.GetNumber())
			}
			l.Moves = append(l.Moves, Move{m.GetSequence(), entry.Number(m.GetNumber()), m.GetMembers(), m.GetReason(), m.GetDeliveries()})
		}
		for _, a := range stored.GetAbandoned() {
			l.abandon(a.GetChunkOf(), a.GetBefore())
		}
		l.savedBefore = next
		b.prune(l)
	}
	b.next = next
	return nil
}
