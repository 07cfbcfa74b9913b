package repair

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// lookEvery paces the look at the bookies' standing, which costs nothing.
	lookEvery = 200 * time.Millisecond
	// A survey is followed by so many times as long a rest: while there is work, and while there is none.
	busyRests, idleRests = 3, 100
	// retryAfter is the wait for another round after one that failed, or that waits for others.
	retryAfter = time.Second
	// roundFor is how long a plan is followed before the ledgers are ranked afresh.
	roundFor     = 30 * time.Second
	parallelJobs = 4
	// complainEvery keeps a failure that lasts from filling the log.
	complainEvery = time.Minute
	maxLogged     = 20
)

// leader is one broker's part in repair, which is to wait until it leads. It runs on one goroutine.
type leader struct {
	*Repair
	copier  *copier
	absent  absences
	closing closing
	// drained bookies are leaving, and were needed by no ledger in the last survey.
	drained    map[ledger.BookieID]bool
	reported   map[entry.LedgerID]bool
	complained atomic.Int64
	working    bool
}

func newLeader(r *Repair) *leader {
	return &leader{Repair: r, copier: &copier{Repair: r, busyUntil: map[ledger.BookieID]time.Time{}}, absent: absences{}}
}

// standing is what calls for a survey when it changes.
func standing(members []ledger.Member) []ledger.Member {
	members = slices.Clone(members)
	for i := range members {
		members[i].FreeBytes = 0
	}
	return members
}

func (l *leader) run(ctx context.Context) {
	var (
		seen []ledger.Member
		next time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
			next = time.Time{}
		case <-time.After(lookEvery):
		}
		if !l.config.Leads() {
			l.metrics.weak.Set(0)
			l.metrics.lost.Set(0)
			next, l.absent, l.drained, l.closing = time.Time{}, absences{}, nil, closing{}
		} else if now := standing(l.config.Bookies.Members()); !slices.Equal(now, seen) || !time.Now().Before(next) {
			seen = now
			wait, surveyed := l.round(ctx)
			next = time.Now().Add(wait)
			metastore.Sleep(ctx, min(busyRests*surveyed, l.config.Every))
		}
	}
}

func (l *leader) complain(what string, err error, more ...any) {
	passing := errors.Is(err, context.Canceled) || errors.Is(err, metastore.ErrUnreachable) || errors.Is(err, metastore.ErrConflict)
	if now, last := time.Now().Unix(), l.complained.Load(); !passing && now-last >= int64(complainEvery.Seconds()) && l.complained.CompareAndSwap(last, now) {
		l.config.Logger.Warn(what, append(more, "error", err)...)
	}
}

func (l *leader) isOverdue(id ledger.BookieID, members []ledger.Member) bool {
	since, known := l.absent[id]
	return known && time.Since(since) >= l.config.After || isGone(id, members)
}

func isGone(id ledger.BookieID, members []ledger.Member) bool {
	return slices.ContainsFunc(members, func(m ledger.Member) bool { return m.ID == id && m.Gone() })
}

// round returns how long to wait for the next, unless something changes, and how long its survey took.
func (l *leader) round(ctx context.Context) (wait, surveyed time.Duration) {
	began, members := time.Now(), l.config.Bookies.Members()
	p := newPlan(members, func(id ledger.BookieID) bool { return l.isOverdue(id, members) })
	rebalance, err := metastore.Get(ctx, l.config.KV, metastore.Orders.Of(metastore.RebalanceOrder))
	var s *survey
	if err == nil {
		if s, err = l.survey(ctx, func(*survey, *health) {}); err == nil {
			p.balance = newBalance(s)
		}
	}
	if err == nil || errors.Is(err, metastore.ErrNotFound) {
		s, err = l.survey(ctx, p.consider)
	}
	if surveyed = time.Since(began); err != nil {
		l.complain("cannot survey the ledgers for repair", err)
		return retryAfter, 0
	}
	l.absent.note(s, began)
	p.conclude(s)

	deleted, err := l.forfeitDeleted(ctx, p.restored)
	if deleted > 0 {
		return 0, surveyed // The plan is out of date.
	}
	err = errors.Join(err, l.report(ctx, p), l.closeLedgers(ctx, p.toClose), l.retire(ctx, s, p))
	if p.balance != nil && len(p.jobs) == 0 && len(p.toShed) == 0 {
		err = errors.Join(err, l.endRebalance(ctx, rebalance.Revision))
	}
	progress, failed := l.carryOut(ctx, p)
	if err != nil {
		l.complain("repair is held up", err)
	}
	switch {
	case progress:
		return 0, surveyed
	case failed || err != nil:
		return max(retryAfter, min(idleRests*surveyed, l.config.Every)), surveyed
	case l.closing.isExpectant() || len(l.drained) > 0:
		return lookEvery, surveyed
	}
	return l.idleWait(p, surveyed), surveyed
}

func (l *leader) idleWait(p *plan, surveyed time.Duration) time.Duration {
	wait := max(l.config.Every, idleRests*surveyed)
	if len(p.members) == 1 && len(p.lost) == 0 {
		wait = max(wait, time.Hour) // No copy can have been skipped, and damage is announced.
	}
	for _, since := range l.absent {
		if left := l.config.After - time.Since(since); left > -surveyed-retryAfter {
			wait = min(wait, max(left, lookEvery))
		}
	}
	return wait
}

// carryOut reports whether anything has changed that the next survey must follow up.
func (l *leader) carryOut(ctx context.Context, p *plan) (progress, failed bool) {
	var (
		work           errgroup.Group
		done, failures atomic.Int64
	)
	work.SetLimit(parallelJobs)
	seen, until := standing(p.members), time.Now().Add(roundFor)
	for i, j := range p.jobs {
		// A bookie that has gone since may have left others with fewer copies than these.
		if i >= parallelJobs && (time.Now().After(until) || !l.config.Leads() || !sameLive(seen, l.config.Bookies.Members())) {
			break
		}
		work.Go(func() error {
			if err := l.copier.do(ctx, j); err != nil {
				failures.Add(1)
				l.metrics.failures.Inc()
				l.complain("cannot repair a ledger yet", err, "topic", j.Topic(), "ledger", j.ID)
			} else if j.Closed() {
				done.Add(1)
			}
			return nil
		})
	}
	_ = work.Wait() // They return no error.
	for _, id := range slices.Sorted(maps.Keys(p.toShed)) {
		for some := range slices.Chunk(p.toShed[id], ledger.MaxShed) {
			attempt, cancel := context.WithTimeout(ctx, chunkPatience)
			err := ledger.CustodianOf(l.config.Bookies.Bookie(id)).Shed(attempt, some)
			if cancel(); err != nil {
				failures.Add(1)
				l.complain("a bookie keeps ledgers that have moved", err, "bookie", id)
				break
			}
			done.Add(1)
		}
	}
	return done.Load() > 0, failures.Load() > 0 || len(p.jobs) > 0
}

func sameLive(a, b []ledger.Member) bool {
	return slices.EqualFunc(a, b, func(x, y ledger.Member) bool { return x.ID == y.ID && x.Live == y.Live && x.Leaving == y.Leaving })
}

// report logs what is new, and leaves the count of losses where every broker finds it.
func (l *leader) report(ctx context.Context, p *plan) error {
	lost, err := l.confirm(ctx, p.lost)
	if err != nil {
		return err
	}
	l.metrics.weak.Set(float64(p.weak))
	l.metrics.lost.Set(float64(len(lost)))
	closedJobs := len(slices.DeleteFunc(slices.Clone(p.jobs), func(j job) bool { return !j.Closed() }))
	if closedJobs > 0 && !l.working {
		l.config.Logger.Info("copying ledgers between bookies", "ledgers", closedJobs, "fewest_copies", p.jobs[0].fewest)
	} else if closedJobs == 0 && l.working {
		l.config.Logger.Info("copying has ended", "ledgers_short_of_copies", p.weak)
	}
	l.working = closedJobs > 0

	reported := map[entry.LedgerID]bool{}
	for i, h := range lost {
		if reported[h.ID] = true; !l.reported[h.ID] && i < maxLogged {
			l.config.Logger.Error("a ledger cannot be repaired; see `varve repair status`", "topic", h.Topic(), "ledger", h.ID,
				"entries_lost", h.lost.GetCardinality(), "end_unknown", h.stuck, "damaged_files", h.damagedFiles(), "such_ledgers", len(lost))
		}
	}
	l.reported = reported
	stored, err := metastore.Get(ctx, l.config.KV, metastore.FindingsKey)
	if err != nil && !errors.Is(err, metastore.ErrNotFound) {
		return err
	}
	if stored.Record.GetLostLedgers() == int64(len(lost)) {
		return nil
	}
	_, err = metastore.Swap{Write: metastore.Put(metastore.FindingsKey, &metapb.Findings{LostLedgers: int64(len(lost))}), Revision: stored.Revision}.Commit(ctx, l.config.KV)
	return err
}
