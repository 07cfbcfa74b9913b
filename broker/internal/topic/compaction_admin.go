package topic

import (
	"github.com/varve-io/varve/broker/internal/compact"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// Compact has all that is visible now compacted, and returns once that is recorded.
func (t *Topic) Compact() error {
	return t.do(func(done func(error)) {
		if t.name.Volatile {
			done(refusal.New(refusal.Unsupported, "a non-persistent topic cannot be compacted"))
			return
		}
		t.noteActivity()
		end := int64(t.visibleEnd())
		t.edit(func(record *metapb.Topic) { record.CompactionAsked = new(max(record.GetCompactionAsked(), end)) })(func(err error) {
			t.compaction.retry.stop()
			t.compaction.err = nil
			t.advanceCompaction()
			done(err)
		})
	})
}

// DropCompacted deletes the compacted view, so that retention no longer waits for compaction.
func (t *Topic) DropCompacted() error {
	return t.do(func(done func(error)) {
		if t.policies.CompactionThreshold > 0 {
			done(refusal.New(refusal.InUse, "%v has a compaction-threshold; remove that first", t.name))
			return
		}
		c := &t.compaction
		c.stop()
		c.dropping++
		c.view, c.drops, c.target, c.err = compact.Empty(t.pieceStore()), c.drops+1, 0, nil
		t.edit(func(record *metapb.Topic) {
			replaceView(record, nil)
			record.CompactionAsked = nil
		})(func(err error) {
			c.dropping--
			t.upkeepAt(t.loop.Now())
			done(err)
		})
	})
}

// CompactionStatus is how far a topic has been compacted.
type CompactionStatus struct {
	// Ever means that compaction has been asked for or has run, and Running that it has more to do now.
	Ever, Running             bool
	Values, Tombstones, Bytes int64
	// UncompactedBytes is an estimate.
	UncompactedBytes int64
	// Problem says in words why the last round failed, or is empty.
	Problem string
}

// CompactionStatus reads nothing.
func (t *Topic) CompactionStatus() (CompactionStatus, error) {
	return await(t, func(done func(CompactionStatus, error)) { done(t.compactionStatus(), nil) })
}

func (t *Topic) compactionStatus() CompactionStatus {
	record, c := t.claim.Record(), &t.compaction
	status := CompactionStatus{
		Running: t.isCompactionAsked() || t.horizon() < c.target, UncompactedBytes: t.uncompactedBytes(), Bytes: compact.Bytes(record.GetCompacted()),
	}
	status.Ever = status.Running || record.GetCompacted() != nil || record.CompactionAsked != nil
	for _, p := range record.GetCompacted().GetPieces() {
		status.Values, status.Tombstones = status.Values+p.GetValues(), status.Tombstones+p.GetTombstones()
	}
	if c.err != nil {
		status.Problem = c.err.Error()
	}
	return status
}
