package ledger

import (
	"fmt"
	"slices"
)

// tracker decides, for a ledger's writer, what to send where and what is confirmed.
// It does no I/O.
type tracker struct {
	quorum  Quorum
	members []*member // By slot.

	// Every entry up to lastConfirmed has an ack quorum in its own fragment.
	lastConfirmed  int64
	confirmedBytes int64
	// unconfirmed[i] is entry lastConfirmed+1+i.
	unconfirmed []pendingEntry
	// frozen holds lastConfirmed still while a new fragment is being recorded after it.
	frozen bool
	// covered is the sends whose entries are not all confirmed, and so are still on their producers' charge.
	covered []*send
	// unsent counts copies of confirmed entries that were not sent, their bookie being down.
	unsent int
}

// member is one bookie's tenure of a slot. Answers name the member, so those of a
// replaced one are recognised however late they come.
type member struct {
	slot   int
	bookie BookieID
	// down means that nothing is being sent to it. Its acks still count.
	down bool
	// failures counts the times it went down since it last stored anything.
	failures   int
	unanswered int
	// refusal is why it is down, if waiting for it is no use.
	refusal error
}

type pendingEntry struct {
	Entry
	// sent is the slots that it has been sent to.
	sent, acks slotSet
}

// send is an add to carry out. Its answer goes to acked or failed.
type send struct {
	to      *member
	entries []Entry
	bytes   int
	// answered is set once it has been, either way.
	answered bool
	// debt is set while it is charged as lag.
	debt *debt
}

func newTracker(quorum Quorum, ensemble []BookieID, lastConfirmed, confirmedBytes int64) *tracker {
	t := &tracker{quorum: quorum, lastConfirmed: lastConfirmed, confirmedBytes: confirmedBytes}
	for slot, bookie := range ensemble {
		t.members = append(t.members, &member{slot: slot, bookie: bookie})
	}
	return t
}

func (t *tracker) nextID() int64 { return t.lastConfirmed + 1 + int64(len(t.unconfirmed)) }

// add takes the ledger's next entries.
func (t *tracker) add(entries []Entry) []*send {
	from := len(t.unconfirmed)
	t.unconfirmed = slices.Grow(t.unconfirmed, len(entries))
	for _, e := range entries {
		if e.ID != t.nextID() {
			panic(fmt.Sprintf("ledger %d: entry %d added where %d belongs", e.Ledger, e.ID, t.nextID()))
		}
		t.unconfirmed = append(t.unconfirmed, pendingEntry{Entry: e})
	}
	var sends []*send
	for _, m := range t.members {
		if !m.down {
			sends = t.appendSends(sends, m, t.unconfirmed[from:])
		}
	}
	return sends
}

// appendSends sends a member those of the entries that it should have and has not acked.
func (t *tracker) appendSends(sends []*send, m *member, entries []pendingEntry) []*send {
	var current *send
	for i, e := range entries {
		if e.acks.has(m.slot) || !t.quorum.writeSet(e.ID).has(m.slot) {
			continue
		}
		if current == nil || len(current.entries) == MaxCallEntries || current.bytes+len(e.Data) > MaxCallBytes {
			current = &send{to: m, entries: make([]Entry, 0, min(len(entries)-i, MaxCallEntries))}
			sends, t.covered = append(sends, current), append(t.covered, current)
			m.unanswered++
		}
		entries[i].sent = e.sent.with(m.slot)
		current.entries = append(current.entries, e.Entry)
		current.bytes += len(e.Data)
	}
	return sends
}

// answered reports whether the send's member still holds its slot.
func (t *tracker) answered(s *send) bool {
	s.to.unanswered--
	s.answered = true
	return t.members[s.to.slot] == s.to
}

// acked counts a bookie's ack.
func (t *tracker) acked(s *send) {
	if !t.answered(s) {
		return
	}
	s.to.failures = 0
	for _, e := range s.entries {
		if e.ID > t.lastConfirmed {
			pending := &t.unconfirmed[e.ID-t.lastConfirmed-1]
			pending.acks = pending.acks.with(s.to.slot)
		}
	}
	t.confirm()
}

// takeLagging returns the unanswered sends that hold no entry after through. Each is returned once.
func (t *tracker) takeLagging(through int64) (lagging []*send) {
	for len(t.covered) > 0 {
		s := t.covered[0]
		if !s.answered && s.entries[len(s.entries)-1].ID > through {
			break
		}
		if t.covered[0], t.covered = nil, t.covered[1:]; !s.answered {
			lagging = append(lagging, s)
		}
	}
	return lagging
}

func (t *tracker) takeUnsent() (copies int) {
	copies, t.unsent = t.unsent, 0
	return copies
}

// failed reports whether this failure took a member down.
func (t *tracker) failed(s *send) bool {
	m := s.to
	if !t.answered(s) || m.down {
		return false
	}
	m.down = true
	m.failures++
	return true
}

func (t *tracker) confirm() {
	for !t.frozen && len(t.unconfirmed) > 0 && t.unconfirmed[0].acks.size() >= t.quorum.Ack {
		head := &t.unconfirmed[0]
		t.lastConfirmed, t.confirmedBytes = head.ID, head.LedgerBytes
		t.unsent += t.quorum.Write - head.sent.size()
		*head = pendingEntry{}
		t.unconfirmed = t.unconfirmed[1:]
	}
	if len(t.unconfirmed) == 0 {
		t.unconfirmed = nil
	}
}

func (t *tracker) downMembers() (down []*member) {
	for _, m := range t.members {
		if m.down {
			down = append(down, m)
		}
	}
	return down
}

// hasQuorum reports whether the members that are up can confirm any entry.
func (t *tracker) hasQuorum() bool {
	var up slotSet
	for _, m := range t.members {
		if !m.down {
			up = up.with(m.slot)
		}
	}
	return t.quorum.inEveryWriteSet(up, t.quorum.Ack)
}

// retry gives a member that is down another chance, unless it still owes answers.
// What was confirmed without it stays missing there.
func (t *tracker) retry(m *member) []*send {
	if m.unanswered > 0 {
		return nil
	}
	m.down = false
	return t.appendSends(nil, m, t.unconfirmed)
}

// freeze stops confirming, and returns the entry that a new fragment must start at.
func (t *tracker) freeze() int64 {
	t.frozen = true
	return t.lastConfirmed + 1
}

// thaw moves to the ensemble of the fragment that freeze began.
func (t *tracker) thaw(ensemble []BookieID) (sends []*send) {
	for slot, bookie := range ensemble {
		if t.members[slot].bookie == bookie {
			continue
		}
		// Recovery will never ask the replaced bookie about this fragment, so its
		// copies do not count, even for entries that had their quorum.
		for i := range t.unconfirmed {
			t.unconfirmed[i].acks = t.unconfirmed[i].acks.without(slot)
		}
		t.members[slot] = &member{slot: slot, bookie: bookie}
		sends = t.appendSends(sends, t.members[slot], t.unconfirmed)
	}
	t.frozen = false
	t.confirm()
	return sends
}
