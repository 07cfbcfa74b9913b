package topic

import (
	"slices"

	"github.com/varve-io/varve/internal/entry"
)

// era is that of the topic's own entries. After a restore it uses sequence numbers again, which
// other clusters would take for repeats unless the era were new.
func (t *Topic) era() int64 {
	return max(t.claim.Record().GetCreatedUnixMillis(), t.config.Restore.GetUnixMillis())
}

// positionsBefore is where a subscription that starts at an entry does so in another cluster. That cluster skips
// the whole of earlier eras, so an entry which it may have had before a restore is not named by this one.
func (t *Topic) positionsBefore(start entry.Number) []entry.Stretch {
	before := t.origins.Before(start)
	if start >= t.log.End() || int64(t.log.IDOf(start).Ledger) >= t.config.Restore.GetFirstLedger() {
		return before
	}
	return slices.DeleteFunc(before, func(s entry.Stretch) bool { return s.Cluster == entry.ClusterNamed(t.config.Cluster) })
}

// surelyIndexed is an entry before which the saved state has every one that is delayed or in a transaction. A ledger leaves the bookies
// only once that covers it, but a restore links objects to older state, and state can be lost.
func (t *Topic) surelyIndexed() entry.Number {
	start := t.log.BookiesStart()
	if t.state.IsPartial() || start > t.log.Start() && int64(t.log.IDOf(start-1).Ledger) < t.config.Restore.GetFirstLedger() {
		return t.log.Start()
	}
	return start
}
