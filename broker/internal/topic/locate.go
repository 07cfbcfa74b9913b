package topic

import (
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
)

// Start is a place to read from. The zero value is the end of what is visible.
type Start struct {
	// ID, if set, is the first entry wanted. One outside the log is clamped to it.
	ID *entry.ID
	// After starts just past ID.
	After bool
	// Time, if set, takes precedence.
	Time time.Time
	// compacted lets it be before the log's start. The view must be open.
	compacted bool
}

func (s Start) isEarliest() bool { return s.Time.IsZero() && s.ID != nil && s.ID.Ledger <= 0 }

func (t *Topic) locate(start Start, done func(entry.Number, error)) {
	switch {
	case !start.Time.IsZero():
		found := func(n entry.Number, err error) {
			if t.closing {
				err = ErrClosed
			}
			done(n, err)
		}
		t.log.FindTime(0, start.Time.UnixMilli(), func(n entry.Number, err error) {
			if err == nil && start.compacted && n <= t.log.Start() {
				t.findCompactedTime(start.Time.UnixMilli(), found)
			} else {
				found(n, err)
			}
		})
	case start.ID != nil:
		id, member, _ := start.ID.Stored()
		n, exact := t.find(id, start.compacted)
		if exact && start.After && member == entry.Whole {
			n++
		}
		if !start.compacted {
			n = max(n, t.log.Start())
		}
		if start.ID.Ledger == math.MaxInt64 {
			n = t.visibleEnd()
		}
		done(n, nil)
	default:
		done(t.visibleEnd(), nil)
	}
}

// isForeign spots an id of another topic or partition, by which a backlog would be dropped.
func (t *Topic) isForeign(id entry.ID) bool {
	id, _, _ = id.Stored()
	if n, exact := t.log.Find(id); exact || n <= t.log.Start() || id.Ledger == math.MaxInt64 {
		return false
	}
	return !slices.ContainsFunc(slices.Collect(t.log.Segments), func(s log.Segment) bool { return s.Ledger == id.Ledger })
}

// idOrNext also takes the log's end.
func (t *Topic) idOrNext(n entry.Number) entry.ID {
	if n < t.log.End() {
		return t.log.IDOf(n)
	}
	last := t.log.IDOf(n - 1)
	return entry.ID{Ledger: last.Ledger, Entry: last.Entry + 1}
}
