package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

const (
	// shunFor keeps a writer from going back and forth between two bad bookies.
	shunFor = 30 * time.Second
	// stallWorthLogging outlasts finding that a bookie which was down is back.
	stallWorthLogging = 200 * time.Millisecond
)

func (w *Writer) onDown(m *member, cause error) {
	if w.client.health.noteFailure(m.bookie, w.loop.Now()) {
		w.client.config.Logger.Warn("a bookie is not storing entries", w.logFields("bookie", m.bookie, "error", cause)...)
	}
	if m.refusal = nil; errors.Is(cause, ErrLimbo) {
		m.refusal, m.failures = cause, math.MaxInt32 // It is never tried again, though a spare may turn up.
		w.client.idsInLimbo.Store(true)
	} else if errors.Is(cause, ErrFull) && w.purpose == ForMessages {
		m.refusal = cause // The ledger could not be closed meanwhile, and so not deleted.
	}
	if w.shunned == nil {
		w.shunned = map[BookieID]time.Time{}
	}
	w.shunned[m.bookie] = w.loop.Now().Add(shunFor)
	w.mend()
}

// mend replaces the members that are down, or arranges to try them again.
func (w *Writer) mend() {
	down := w.tracker.downMembers()
	if len(down) == 0 || w.storing || w.stopped {
		return
	}
	if ensemble, changed := w.withSpares(down); changed {
		if w.purpose == ForRecovery || w.etcdIsUp || !w.tracker.hasQuorum() {
			w.etcdIsUp = false
			w.changeEnsemble(ensemble)
			return
		}
		w.mendIfEtcdIsUp()
	}
	if w.purpose == ForRecovery {
		if !w.tracker.hasQuorum() {
			w.fail(fmt.Errorf("%w for quorum %v", ErrTooFewBookies, w.tracker.quorum))
		}
		return
	}
	if i := slices.IndexFunc(down, func(m *member) bool { return m.refusal != nil }); i >= 0 && !w.tracker.hasQuorum() {
		w.fail(fmt.Errorf("bookie %s: %w", down[i].bookie, down[i].refusal))
		return
	}
	if !w.tracker.hasQuorum() && !w.stalled {
		w.stalled, w.stalledAt = true, w.loop.Now()
		// One that went down earlier may be back, and is now needed.
		w.stopRetrying()
	}
	if w.stalled && !w.stallLogged && !w.tracker.hasQuorum() && w.loop.Now().Sub(w.stalledAt) >= stallWorthLogging {
		w.stallLogged = true
		w.client.config.Logger.Warn("writes are waiting: too few bookies answer for the ack quorum",
			w.logFields("quorum", w.tracker.quorum.String(), "down", len(down))...)
	}
	if w.retryTimer == nil {
		soonest := slices.MinFunc(down, func(a, b *member) int { return a.failures - b.failures })
		w.retryTimer = w.loop.After(loop.Backoff(soonest.failures), w.retryDown)
	}
}

// mendIfEtcdIsUp asks first, because nothing is confirmed from the start of an ensemble
// change until etcd has stored it, and the others may be enough to go on with.
func (w *Writer) mendIfEtcdIsUp() {
	if w.askingEtcd {
		return
	}
	w.askingEtcd = true
	w.client.Lookup(w.loop, w.ledger.ID, func(_ Ledger, err error) {
		if w.askingEtcd = false; err == nil {
			w.etcdIsUp = true
			w.mend()
			w.etcdIsUp = false
		}
	})
}

func (w *Writer) withSpares(down []*member) (ensemble []BookieID, changed bool) {
	current := w.ledger.lastFragment().GetBookies()
	ensemble = slices.Clone(current)
	place, now := w.client.placement(w.ledger.Layout(), w.purpose), w.loop.Now()
	for _, m := range down {
		if spare, found := place.choose(ensemble, m.slot, func(candidate Member) bool {
			return candidate.Takes(w.purpose) && (candidate.LimboBelow <= w.ledger.ID || w.purpose == ForRecovery) &&
				!now.Before(w.shunned[candidate.ID]) && !slices.Contains(current, candidate.ID)
		}); found {
			ensemble[m.slot], changed = spare, true
		}
	}
	return ensemble, changed
}

func (w *Writer) retryDown() {
	w.retryTimer = nil
	for _, m := range w.tracker.downMembers() {
		if !errors.Is(m.refusal, ErrLimbo) {
			w.transmit(w.tracker.retry(m))
		}
	}
	w.mend()
}

func (w *Writer) stopRetrying() {
	if w.retryTimer != nil {
		w.retryTimer.Stop()
		w.retryTimer = nil
	}
}

func (w *Writer) changeEnsemble(ensemble []BookieID) {
	first := w.tracker.freeze()
	adopt := func(changed Ledger) {
		w.ledger = changed
		w.transmit(w.tracker.thaw(ensemble))
		w.mend()
		w.advance()
	}
	if w.purpose == ForRecovery {
		// Were it stored, another recovery would ask the empty newcomer and end the ledger early.
		adopt(w.ledger.withFragment(first, ensemble))
		return
	}
	w.client.ensembleChanges.Inc()
	w.storeEdit(func(l Ledger) Ledger { return l.withFragment(first, ensemble) }, adopt)
}
