package client

import (
	"math"
	"slices"
	"time"

	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// A request has at most maxSettledAtOnce entries, to keep within a broker's limits. Each wordsPerEntry of a large batch's bits count as one more.
const maxSettledAtOnce, wordsPerEntry = 10_000, 16

// settlement gathers one partition's acks, nacks and rejects, by entry, until they are sent.
type settlement struct {
	acks           []*varvev1.EntryAck
	nacks, rejects []*varvev1.EntryNack
	acked          map[entryID]*varvev1.EntryAck
	// done is nil unless somebody waits for its receipt. Its pieces share it, and it has room for an outcome of each.
	done chan error
	// coversEarlier means that its receipt is also that of acks which asked for none.
	coversEarlier bool
	// transaction is the id of the one that its acks are in, if any.
	transaction string
}

func (s *settlement) isEmpty() bool { return len(s.acks)+len(s.nacks)+len(s.rejects) == 0 }

// members has a bit set for each from first up to end.
func members(first, end int32) []uint64 {
	set := make([]uint64, (end+63)/64)
	for word := range set {
		from, to := min(max(first-int32(word)*64, 0), 64), min(end-int32(word)*64, 64)
		set[word] = (1<<to - 1) &^ (1<<from - 1)
	}
	return set
}

func has(set []uint64, member int) bool {
	return member/64 < len(set) && set[member/64]&(1<<(member%64)) != 0
}

func (s *settlement) ack(id ID) {
	if id.BatchSize <= 1 {
		chunks, _ := id.earlierChunks()
		for _, e := range append(chunks, id.entryID()) {
			s.acks = append(s.acks, &varvev1.EntryAck{Id: e.proto()})
		}
		return
	}
	ack := s.acked[id.entryID()]
	if ack == nil || len(ack.Unacked) <= int(id.Index/64) {
		if ack = (&varvev1.EntryAck{Id: id.entryID().proto(), Unacked: members(0, id.BatchSize)}); s.acked == nil {
			s.acked = map[entryID]*varvev1.EntryAck{}
		}
		s.acks, s.acked[id.entryID()] = append(s.acks, ack), ack
	}
	ack.Unacked[id.Index/64] &^= 1 << (id.Index % 64)
	if s.transaction != "" {
		ack.End = max(ack.End, uint32(id.Index)+1)
	}
}

func (s *settlement) ackThrough(id ID) {
	s.acks = append(s.acks, &varvev1.EntryAck{Id: id.entryID().proto(), Unacked: members(id.Index+1, id.BatchSize), Cumulative: true})
}

func (s *settlement) nack(id ID, delay time.Duration) {
	s.nacks = appendNack(s.nacks, id, uint32(min(max(delay.Milliseconds(), 0), math.MaxUint32)))
}

func (s *settlement) reject(id ID) { s.rejects = appendNack(s.rejects, id, 0) }

func appendNack(nacks []*varvev1.EntryNack, id ID, millis uint32) []*varvev1.EntryNack {
	if last := len(nacks) - 1; last >= 0 && entryIDOf(nacks[last].Id) == id.entryID() && nacks[last].DelayMillis == millis && int(id.Index/64) < len(nacks[last].Wanted) {
		nacks[last].Wanted[id.Index/64] |= 1 << (id.Index % 64)
		return nacks
	}
	var wanted []uint64
	if id.BatchSize > 1 {
		wanted = members(id.Index, id.Index+1)
	}
	chunks, _ := id.earlierChunks()
	for _, e := range append(chunks, id.entryID()) {
		nacks = append(nacks, &varvev1.EntryNack{Id: e.proto(), Wanted: wanted, DelayMillis: millis})
	}
	return nacks
}

// pieces gives at least one, and each fits a request. They are in the order in which a broker takes the parts of one.
func (s *settlement) pieces() (pieces []*settlement) {
	for rest := *s; len(pieces) == 0 || !rest.isEmpty(); {
		piece, room := &settlement{transaction: s.transaction}, maxSettledAtOnce
		piece.rejects = cut(&rest.rejects, &room, (*varvev1.EntryNack).GetWanted)
		piece.acks = cut(&rest.acks, &room, (*varvev1.EntryAck).GetUnacked)
		piece.nacks = cut(&rest.nacks, &room, (*varvev1.EntryNack).GetWanted)
		pieces = append(pieces, piece)
	}
	return pieces
}

// cut takes entries off the front until the room is used up.
func cut[E any](from *[]E, room *int, bits func(E) []uint64) (taken []E) {
	count := 0
	for ; count < len(*from) && *room > 0; count++ {
		*room -= 1 + len(bits((*from)[count]))/wordsPerEntry
	}
	taken, *from = (*from)[:count], (*from)[count:]
	return taken
}

// request names an entry that is wholly acknowledged without its members.
func (s *settlement) request() *varvev1.ReceiveRequest {
	for _, ack := range s.acks {
		if !slices.ContainsFunc(ack.Unacked, func(word uint64) bool { return word != 0 }) {
			ack.Unacked = nil
		}
	}
	return &varvev1.ReceiveRequest{Acks: s.acks, Nacks: s.nacks, Rejects: s.rejects, Transaction: s.transaction}
}
