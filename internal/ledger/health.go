package ledger

import (
	"container/list"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/loop"
)

const (
	// maxLag is how far behind a bookie may be while producers wait for it. One that is only a
	// little slower than the rest sets the pace, and gets every copy; one that is stuck does not.
	maxLag = 250 * time.Millisecond
	// suspectFor is how long a bookie that was slow or failed is the last to be read from.
	suspectFor = 5 * time.Second
	// reportEvery keeps a bookie's failure from being logged once for each of its ledgers.
	reportEvery = 10 * time.Second
)

var errLagging = errors.New("it is too far behind the other bookies")

// health is what all of a client's ledgers have learnt of each bookie.
type health struct {
	cluster Cluster
	lag     *budget.Pool

	mu       sync.Mutex
	bookies  map[BookieID]*bookieHealth
	watching bool // A timer will look at the lag again.
}

type bookieHealth struct {
	debts               list.List // Of *debt, oldest first.
	suspected, reported time.Time
}

// debt is an add whose entries were confirmed without its bookie.
type debt struct {
	bytes   int64
	since   time.Time
	of      *bookieHealth
	element *list.Element
}

func newHealth(cluster Cluster, lag *budget.Pool) *health {
	return &health{cluster: cluster, lag: lag, bookies: map[BookieID]*bookieHealth{}}
}

func (h *health) of(id BookieID) *bookieHealth {
	if h.bookies[id] == nil {
		h.bookies[id] = &bookieHealth{}
	}
	return h.bookies[id]
}

func (h *health) charge(l loop.Loop, id BookieID, bytes int64) *debt {
	h.mu.Lock()
	d := &debt{bytes: bytes, since: l.Now(), of: h.of(id)}
	d.element = d.of.debts.PushBack(d)
	h.mu.Unlock()
	if h.lag.Charge(bytes); h.lag.Full() {
		h.dropLaggards(l, false)
	}
	return d
}

// repay takes nil for an add that was answered in time.
func (h *health) repay(d *debt) {
	if d != nil {
		h.mu.Lock()
		d.of.debts.Remove(d.element)
		h.mu.Unlock()
		h.lag.Release(d.bytes)
	}
}

// dropLaggards runs for as long as producers are waiting for the lag to shrink.
func (h *health) dropLaggards(l loop.Loop, byTimer bool) {
	h.mu.Lock()
	if h.watching && !byTimer {
		h.mu.Unlock()
		return
	}
	var laggards []BookieID
	if h.watching = h.lag.Full(); h.watching {
		l.After(maxLag/5, func() { h.dropLaggards(l, true) })
		for _, id := range slices.Sorted(maps.Keys(h.bookies)) {
			if oldest := h.bookies[id].debts.Front(); oldest != nil && l.Now().Sub(oldest.Value.(*debt).since) >= maxLag {
				laggards = append(laggards, id)
			}
		}
	}
	h.mu.Unlock()
	for _, id := range laggards {
		h.cluster.Drop(id, errLagging)
	}
}

// noteFailure reports whether the failure is worth a line in the log.
func (h *health) noteFailure(id BookieID, now time.Time) (news bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := h.of(id)
	if b.suspected, news = now, now.Sub(b.reported) >= reportEvery; news {
		b.reported = now
	}
	return news
}

func (h *health) suspect(id BookieID, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.of(id).suspected = now
}

func (h *health) putSuspectsLast(ids []BookieID, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	rank := func(id BookieID) int {
		if now.Sub(h.of(id).suspected) < suspectFor {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(ids, func(a, b BookieID) int { return rank(a) - rank(b) })
}
