package repair

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Decommission has a bookie emptied. It refuses if the others could not take all its ledgers.
// One that does not answer is waited for while it may have the only copy of anything, unless this is with giveUp.
func (r *Repair) Decommission(ctx context.Context, id ledger.BookieID, giveUp bool) error {
	// etcd is asked, since two of these in a row must not both count on the other bookie.
	cookies, err := metastore.List(ctx, r.config.KV, metastore.Cookies)
	if err != nil {
		return err
	}
	if cookies.Records[id].Record.GetStanding() != metapb.Standing_STANDING_UNSPECIFIED {
		if !giveUp || openInventories(ctx, r.config.Bookies, math.MaxInt64, nil).answers(id) {
			return nil
		}
		return r.editCookie(ctx, id, func(cookie *metapb.Cookie) {
			cookie.GivenUp = cookie.GetStanding() != metapb.Standing_STANDING_UNSPECIFIED
		})
	}
	layouts, bytes := map[ledger.Layout]string{{Quorum: r.config.Quorum}: "new topics"}, int64(0)
	s, err := r.survey(ctx, func(_ *survey, h *health) {
		if h.names(id) {
			layouts[h.Layout()], bytes = cmp.Or(layouts[h.Layout()], h.Topic()), bytes+h.holdings[id].Bytes
		}
	})
	if err != nil {
		return err
	}
	var (
		rest      []ledger.Member
		free      int64
		unchanged []metastore.Condition
	)
	for other, bookie := range s.bookies {
		cookie := cookies.Records[other]
		if other != id && bookie.Live && s.bookies.answers(other) && cookie.Record.GetStanding() == metapb.Standing_STANDING_UNSPECIFIED {
			bookie.Leaving = false
			if rest = append(rest, bookie.Member); !bookie.ReadOnly {
				free += bookie.FreeBytes
			}
			if len(unchanged) < 100 { // etcd takes 128.
				unchanged = append(unchanged, metastore.Condition{Key: string(metastore.Cookies.Of(other)), Revision: cookie.Revision})
			}
		}
	}
	for _, layout := range slices.SortedFunc(maps.Keys(layouts), func(a, b ledger.Layout) int { return cmp.Compare(layouts[a], layouts[b]) }) {
		if err := layout.CheckAmong(rest); err != nil {
			return refusal.New(refusal.BadValue, "too few bookies would remain for %s: %v; start another bookie first", layouts[layout], err)
		}
	}
	if bytes > free {
		return refusal.New(refusal.BadValue, "it holds %d MiB, and the others have only %d MiB free; start another bookie first", bytes>>20, free>>20)
	}
	cookie := cookies.Records[id]
	if cookie.Record == nil {
		return refusal.New(refusal.NotFound, "there is no bookie %s", id)
	}
	cookie.Record.Standing, cookie.Record.GivenUp = metapb.Standing_STANDING_LEAVING, giveUp && !s.bookies.answers(id)
	_, err = metastore.Swap{Write: metastore.Put(metastore.Cookies.Of(id), cookie.Record), Revision: cookie.Revision, While: unchanged}.Commit(ctx, r.config.KV)
	if errors.Is(err, metastore.ErrConflict) {
		return r.Decommission(ctx, id, giveUp)
	}
	return err
}

// Recommission takes a bookie back, whether or not it has been emptied.
func (r *Repair) Recommission(ctx context.Context, id ledger.BookieID) error {
	return r.editCookie(ctx, id, func(cookie *metapb.Cookie) {
		cookie.Standing, cookie.GivenUp = metapb.Standing_STANDING_UNSPECIFIED, false
	})
}

func (r *Repair) editCookie(ctx context.Context, id ledger.BookieID, change func(*metapb.Cookie)) error {
	_, err := metastore.Edit(ctx, r.config.KV, metastore.Cookies.Of(id), func(cookie *metapb.Cookie, exists bool) ([]metastore.Condition, error) {
		if change(cookie); !exists {
			return nil, refusal.New(refusal.NotFound, "there is no bookie %s", id)
		}
		return nil, nil
	})
	return err
}

// retire waits for a second survey, by which time every broker has heard that a bookie is leaving, and
// ledgers that were being created have their records. It forgets a bookie whose disk was replaced.
func (l *leader) retire(ctx context.Context, s *survey, p *plan) (err error) {
	before := l.drained
	l.drained = map[ledger.BookieID]bool{}
	for _, m := range p.members {
		_, pinned := p.pinned[m.ID]
		leaving := m.Leaving && !m.Retired && !pinned && len(p.toShed[m.ID]) == 0 && (s.bookies.answers(m.ID) || p.overdue(m.ID) || s.named[m.ID] == 0 && !m.Live)
		switch {
		case m.Retired && p.needsAfterAll(s, m.ID):
			l.config.Logger.Warn("a decommissioned bookie is back with entries that are needed, and is being emptied again", "bookie", m.ID, "address", m.Address)
			err = errors.Join(err, l.editCookie(ctx, m.ID, func(cookie *metapb.Cookie) {
				if cookie.GetStanding() == metapb.Standing_STANDING_RETIRED {
					cookie.Standing, cookie.GivenUp = metapb.Standing_STANDING_LEAVING, false
				}
			}))
		case m.GivenUp && s.bookies.answers(m.ID):
			err = errors.Join(err, l.editCookie(ctx, m.ID, func(cookie *metapb.Cookie) { cookie.GivenUp = false }))
		case !leaving && (!m.Superseded || s.named[m.ID] > 0):
		case !before[m.ID]:
			l.drained[m.ID] = true
		case leaving:
			l.config.Logger.Info("a bookie has been decommissioned, and can be stopped", "bookie", m.ID, "address", m.Address)
			err = errors.Join(err, l.editCookie(ctx, m.ID, func(cookie *metapb.Cookie) {
				if cookie.GetStanding() == metapb.Standing_STANDING_LEAVING {
					cookie.Standing = metapb.Standing_STANDING_RETIRED
				}
			}))
		default:
			l.config.Logger.Info("forgetting a bookie whose disk was replaced", "bookie", m.ID, "address", m.Address)
			// Its mark stays, in case an old copy of that disk comes back.
			_, failure := l.config.KV.Txn(ctx, metastore.Txn{
				If: []metastore.Condition{{Key: string(metastore.Bookies.Of(m.ID))}}, Writes: []metastore.Write{metastore.Delete(metastore.Cookies.Of(m.ID))},
			})
			err = errors.Join(err, failure)
		}
	}
	return err
}
