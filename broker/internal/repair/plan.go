package repair

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// maxJobs bounds a plan, and so its memory. The rest waits for the next.
const maxJobs = 4096

// plan is what to do about one survey. It does no I/O.
type plan struct {
	members []ledger.Member
	// overdue reports whether a bookie that does not answer has been given up on.
	overdue func(ledger.BookieID) bool
	// balance is nil unless a rebalance is under way.
	balance *balance
	// given is the bytes planned for each bookie.
	given map[ledger.BookieID]int64

	jobs    []job
	toClose []ledger.Ledger
	toShed  map[ledger.BookieID][]entry.LedgerID
	// lost are those that no wait will bring back. restored are ones from a backup that may have been deleted since.
	lost, restored []*health
	weak           int
	// pinned bookies are leaving, and cannot go yet. The value says why, unless it is only that copying takes time.
	pinned map[ledger.BookieID]string
}

// job is the copies that one ledger needs.
type job struct {
	*health
	fewest int
	copies []transfer
}

// transfer gives a bookie a share, or the rest of its own.
type transfer struct {
	share share
	to    ledger.BookieID
}

func newPlan(members []ledger.Member, overdue func(ledger.BookieID) bool) *plan {
	return &plan{
		members: members, overdue: overdue,
		given: map[ledger.BookieID]int64{}, toShed: map[ledger.BookieID][]entry.LedgerID{}, pinned: map[ledger.BookieID]string{},
	}
}

func (p *plan) member(id ledger.BookieID) (m ledger.Member) {
	if i := slices.IndexFunc(p.members, func(m ledger.Member) bool { return m.ID == id }); i >= 0 {
		m = p.members[i]
	}
	return m
}

func (p *plan) consider(s *survey, h *health) {
	if h.isWeak() {
		p.weak++
	}
	if h.hasLoss() && len(p.lost) < maxJobs && !slices.ContainsFunc(h.shares, func(own share) bool { return !own.answers && !p.overdue(own.Bookie) }) {
		p.lost = append(p.lost, h)
	}
	if h.ID < s.restart && len(p.restored) < maxJobs && mayBeDeleted(h) {
		p.restored = append(p.restored, h)
	}

	if h.hasLoss() {
		p.pinSilent(s, fmt.Sprintf(mayHaveOnlyCopy, h.Topic()))
	}

	j, mustClose, planned := job{health: h}, false, h.Ledger
	for _, own := range h.shares {
		holder := p.member(own.Bookie)
		heir, moves := p.heirOf(s, h, planned, own)
		if holder.Leaving {
			p.pinHolder(h, own, moves)
		}
		if moves && h.Closed() {
			planned = planned.WithHeir(own.Share, heir)
			p.assign(&j, own, heir)
		} else if mustClose = mustClose || moves; own.answers && !own.missing.IsEmpty() && !holder.ReadOnly && !holder.Leaving {
			p.assign(&j, own, own.Bookie)
		}
		// Its writer can send it nothing more.
		mustClose = mustClose || own.Last && own.answers && s.bookies[own.Bookie].LimboBelow > h.ID
	}
	for id := range h.holdings {
		if p.member(id).Leaving && !h.names(id) && h.couldGive(id) {
			p.pin(id, "it has entries that another bookie of %s lacks", h.Topic())
		}
	}
	if mustClose && !h.Closed() && len(p.toClose) < maxJobs {
		p.toClose = append(p.toClose, h.Ledger)
	}
	if h.Closed() && len(j.copies) == 0 && !h.isWeak() && !h.hasLoss() {
		p.tidy(s, &j)
	}
	if len(j.copies) > 0 {
		// A bookie that is leaving is about to count for nothing.
		j.fewest = h.fewestCopies(func(id ledger.BookieID) bool { return p.member(id).Leaving })
		if p.jobs = append(p.jobs, j); len(p.jobs) == 2*maxJobs {
			p.rank()
		}
	}
}

func (p *plan) pin(id ledger.BookieID, format string, args ...any) {
	if p.pinned[id] == "" {
		p.pinned[id] = fmt.Sprintf(format, args...)
	}
}

const (
	howToGiveUp       = "if it is dead, run this command with --give-up"
	mayHaveForgotten  = "it does not answer, and may keep entries that etcd has forgotten; see `varve repair release`, or " + howToGiveUp
	mayHaveOnlyCopy   = "it does not answer, and may have the only copy of entries of %s; " + howToGiveUp
	givenUpButRunning = "it is still running, and may have the only copy of entries of %s; stop it to give them up, or run this command with --cancel"
)

// pinSilent keeps each leaving bookie that does not answer, however long that has lasted, and whether or not the ledger still
// names it. Its disk is wiped once it is retired, so only the operator may give it up.
func (p *plan) pinSilent(s *survey, why string) {
	for _, m := range p.members {
		if m.Leaving && !m.GivenUp && !m.Gone() && !s.bookies.answers(m.ID) {
			p.pin(m.ID, "%s", why)
		}
	}
}

// pinHolder lets a bookie go only if it is overdue, and its share can be had nowhere or is of a ledger that cannot be closed.
func (p *plan) pinHolder(h *health, own share, moves bool) {
	switch {
	case !own.answers && p.overdue(own.Bookie) && (h.stuck || !h.canMove(own)):
	case h.stuck:
		p.pin(own.Bookie, "ledger %d of %s cannot be closed; see `varve repair status`", h.ID, h.Topic())
	case moves:
		p.pin(own.Bookie, "")
	case p.mayComeBackWithMore(h, own):
		p.pin(own.Bookie, givenUpButRunning, h.Topic()) // Any other has pinSilent's reason.
	case h.canMove(own):
		p.pin(own.Bookie, "no other bookie is up, has room and is in a group for %s", h.Topic())
	}
}

// needsAfterAll is true of a retired bookie that has come back, and whose disk must not be wiped yet.
func (p *plan) needsAfterAll(s *survey, id ledger.BookieID) bool {
	_, pinned := p.pinned[id]
	return pinned && s.bookies.answers(id)
}

// mayComeBackWithMore keeps a share where it is, since readers ask only the bookies that the record names.
func (p *plan) mayComeBackWithMore(h *health, own share) bool {
	return !own.answers && (p.member(own.Bookie).Live || !p.overdue(own.Bookie)) && own.Entries.Intersects(h.nowhere)
}

// conclude comes after the last ledger.
func (p *plan) conclude(s *survey) {
	for id := range s.keepers {
		p.pin(id, "it keeps entries that etcd has forgotten; see `varve repair release`")
	}
	if !s.released {
		p.pinSilent(s, mayHaveForgotten)
	}
	p.rank()
}

// mayBeDeleted is true of a ledger that would keep its topic waiting, and that one of its bookies has nothing of.
func mayBeDeleted(h *health) bool {
	return (!h.Closed() || !h.lost.IsEmpty()) && slices.ContainsFunc(h.shares, func(s share) bool { return s.answers && h.holdings[s.Bookie].Bytes == 0 })
}

// heirOf chooses a bookie for a share that cannot stay where it is. planned is the ledger with the moves so far.
func (p *plan) heirOf(s *survey, h *health, planned ledger.Ledger, own share) (ledger.BookieID, bool) {
	holder := p.member(own.Bookie)
	mustMove := holder.Leaving || !own.answers && p.overdue(own.Bookie) || own.answers && holder.ReadOnly && !own.missing.IsEmpty()
	if !mustMove || !h.canMove(own) || p.mayComeBackWithMore(h, own) {
		return "", false
	}
	heirs, _ := planned.Heirs(own.Share, p.members, func(m ledger.Member) bool { return m.Takes(ledger.ForMessages) && s.bookies.answers(m.ID) })
	if len(heirs) == 0 {
		return "", false
	}
	// A copy that was cut short goes on where it was.
	return slices.MaxFunc(heirs, func(a, b ledger.Member) int {
		return cmp.Or(cmp.Compare(h.holdings[a.ID].Bytes, h.holdings[b.ID].Bytes), cmp.Compare(a.FreeBytes-p.given[a.ID], b.FreeBytes-p.given[b.ID]))
	}).ID, true
}

func (p *plan) assign(j *job, own share, to ledger.BookieID) {
	j.copies = append(j.copies, transfer{own, to})
	p.given[to] += j.bytesOf(j.toCopy(transfer{own, to}))
}

func (h *health) toCopy(t transfer) *roaring64.Bitmap {
	return roaring64.AndNot(h.lackedBy(t.to, t.share.Entries), h.nowhere)
}

// tidy is for a closed ledger at full strength.
func (p *plan) tidy(s *survey, j *job) {
	if p.balance != nil && len(p.jobs) < maxJobs {
		if t, moves := p.balance.move(s, j.health); moves {
			j.copies = append(j.copies, t)
			return
		}
	}
	for id, held := range j.holdings {
		if !j.names(id) && held.Bytes > 0 && !s.outruns(j.health, held) && len(p.toShed[id]) < maxJobs {
			p.toShed[id] = append(p.toShed[id], j.ID)
		}
	}
}

// rank puts the ledgers with the fewest copies first, and among those the ones that hold state, which are small.
func (p *plan) rank() {
	slices.SortStableFunc(p.jobs, func(a, b job) int { return cmp.Or(a.fewest-b.fewest, int(b.Purpose()-a.Purpose())) })
	clear(p.jobs[min(len(p.jobs), maxJobs):])
	p.jobs = p.jobs[:min(len(p.jobs), maxJobs)]
}

// absences is since when each bookie has not answered.
type absences map[ledger.BookieID]time.Time

func (a absences) note(s *survey, now time.Time) {
	for id := range a {
		if s.bookies.answers(id) || s.named[id] == 0 {
			delete(a, id)
		}
	}
	for id := range s.named {
		if _, known := a[id]; !known && !s.bookies.answers(id) {
			a[id] = now
		}
	}
}
