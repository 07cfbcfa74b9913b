package export

import (
	"slices"
	"time"
)

// A rate is over the time between two surveys that are at least a window apart. Until there have been two, it is over
// all the time so far, and at least a second.
const window = 10 * time.Second

// meter turns the totals of one subject into rates, and into what each survey adds.
type meter struct {
	// since is when the totals began.
	since time.Time
	// latest and opening are the totals at the last survey and at the start of the window. They are never changed, and nil means zeros.
	latest, opening []int64
	opened, read    time.Time
	hasWholeWindow  bool
	flow
}

// flow has nil for all zeros.
type flow struct{ added, rates []float64 }

func (f flow) addedTo(i int) float64 { return valueAt(f.added, i) }
func (f flow) rateOf(i int) float64  { return valueAt(f.rates, i) }

func valueAt[T int64 | float64](values []T, i int) T {
	if values == nil {
		return 0
	}
	return values[i]
}

func growth(from, to []int64, per float64) []float64 {
	if slices.Equal(from, to) {
		return nil
	}
	grown := make([]float64, len(to))
	for i := range to {
		grown[i] = float64(to[i]-valueAt(from, i)) / per
	}
	return grown
}

// hasRestarted goes by the totals too, since a link may be made anew within one load of its topic.
func (m *meter) hasRestarted(since time.Time, totals []int64) bool {
	return !m.since.Equal(since) || totals[0] < m.latest[0]
}

func (m *meter) update(totals []int64, now time.Time) {
	if m.added, m.read = growth(m.latest, totals, 1), now; m.added != nil {
		m.latest = slices.Clone(totals)
	}
	elapsed := now.Sub(m.opened)
	if elapsed >= window || !m.hasWholeWindow {
		m.rates = growth(m.opening, m.latest, max(elapsed.Seconds(), 1))
	}
	if elapsed >= window {
		m.opening, m.opened, m.hasWholeWindow = m.latest, now, true
	}
}

// meters has one for each loaded subject that has had any traffic.
type meters struct {
	all map[subject]*meter
	// surveyed is when the last survey was.
	surveyed time.Time
}

// read does not keep totals.
func (ms *meters) read(s subject, since, now time.Time, totals ...int64) flow {
	if !slices.ContainsFunc(totals, func(total int64) bool { return total != 0 }) {
		return flow{}
	}
	m := ms.all[s]
	if m == nil || m.hasRestarted(since, totals) {
		m = &meter{since: since, opened: since}
		if ms.surveyed.After(since) {
			m.opened = ms.surveyed
		}
		ms.all[s] = m
	}
	m.update(totals, now)
	return m.flow
}
