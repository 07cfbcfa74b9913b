package topic

import (
	"cmp"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

// Parcel is messages that another topic's outbox brings.
type Parcel struct {
	Role string
	// Needs is what the role must be allowed: to produce, or for dead letters that are put back, to consume.
	Needs access.Action
	// For, if set, is the only subscription that gets them.
	For string
	// Keeper, if set, is a subscription to create should the topic have none, so that retention leaves them.
	Keeper string
	// Drafts are not described yet, and each has its envelope.
	Drafts    []entry.Draft
	Envelopes []entry.Envelope
}

// TakeIn returns once all that is new in a parcel is stored.
func (t *Topic) TakeIn(p Parcel) error {
	return t.do(func(done func(error)) {
		inTurn([]step{
			func(next func(error)) { t.whenCounted(func() { t.checkQuotas(func() { next(t.checkParcel(p)) }) }) },
			func(next func(error)) {
				if p.Keeper != "" && t.cursors.Len() == 0 {
					if _, err := t.durableCursor(p.Keeper, t.log.End(), Declaration{}); err != nil {
						next(err)
						return
					}
				}
				if steps := t.marksOnRequest(); t.unsavedCursors == 0 {
					inTurn(steps, next)
				} else {
					inTurn(append(steps, t.state.Sync), next)
				}
			},
			func(next func(error)) { next(t.checkParcel(p)) },
			func(next func(error)) { t.appendParcel(p, next) },
		}, done)
	})
}

// LastSequence is the highest number that is durable here of a lane's, or -1.
func (t *Topic) LastSequence(producer uint64) (int64, error) {
	return await(t, func(done func(int64, error)) { done(t.dedup.LastSequence(producer), nil) })
}

func (t *Topic) checkParcel(p Parcel) error {
	switch t.checkRoom(); {
	case t.closing:
		return ErrClosed
	case t.terminated:
		return t.errTerminated()
	case !t.permits(About{Principal: access.Principal{Role: p.Role}}, p.Needs, p.For):
		return t.errRevoked()
	case t.exclusive != nil:
		return refusal.New(refusal.QuotaHolds, "producer %q has %v to itself", t.exclusive.request.Name, t.name)
	case p.For != "" && t.cursors.Get(p.For) == nil:
		return t.errNoSubscription(p.For)
	}
	return t.overQuota
}

func (t *Topic) appendParcel(p Parcel, done func(error)) {
	var (
		failure error
		follows uint32
	)
	t.noteUse()
	for i, draft := range p.Drafts {
		e := &p.Envelopes[i]
		if !t.dedup.Admit(e) {
			t.config.Metrics.duplicates.Add(float64(e.Messages))
			continue
		} else if p.For != "" {
			e.For, e.Follows, follows = entry.Addressee(p.For), follows, follows+1
		}
		t.log.Append(draft.Describe(e), t.chargeIfPlaced(len(draft), func(_ entry.ID, err error) { failure = cmp.Or(failure, err) }))
	}
	// The first copy of a repeat may still be being written.
	t.log.After(func(err error) { done(cmp.Or(failure, err)) })
}

// dropForOthers keeps what has been returned to one subscription out of the others' backlogs.
func (t *Topic) dropForOthers(entries []entry.Entry) {
	var addressees map[uint64]string
	for i := range entries {
		e := &entries[i]
		if e.For == 0 {
			continue
		} else if addressees == nil {
			addressees = map[uint64]string{}
			for name := range t.cursors.All() {
				addressees[entry.Addressee(name)] = name
			}
		}
		for addressee, name := range addressees {
			if addressee != e.For {
				t.cursors.Get(name).Drop(e.Number)
			}
		}
	}
}
