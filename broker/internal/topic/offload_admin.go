package topic

import (
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/offload"
)

// Offload has the ledgers before one moved, whatever the policies say, and returns once that is recorded.
// If there is none so late, it closes the open ledger and takes all.
func (t *Topic) Offload(before entry.LedgerID) error {
	return t.do(func(done func(error)) {
		wanted := t.policies.Offload()
		if _, err := t.config.Log.Tier.Choose(wanted.To, wanted.Endpoint); err != nil {
			done(refusal.New(refusal.BadValue, "cannot offload %v: %v", t.name, err))
			return
		}
		t.noteActivity()
		end, _ := t.log.Find(entry.ID{Ledger: before})
		var steps []step
		if open, isOpen := t.log.OpenSegment(); isOpen && open.Ledger < before {
			steps = append(steps, t.log.Park)
		}
		inTurn(append(steps, func(next func(error)) {
			// Entries may have joined the open ledger before it closed.
			for s := range t.log.Segments {
				if s.Start < end && !s.Open {
					end = max(end, s.End)
				}
			}
			t.edit(func(record *metapb.Topic) { record.OffloadAsked = new(max(record.GetOffloadAsked(), int64(end))) })(next)
		}), func(err error) {
			t.advanceOffload()
			done(err)
		})
	})
}

// OffloadStatus is how far a topic's ledgers have moved.
type OffloadStatus struct {
	// Asked means that Offload has been called, on any broker. AskedBytes is what it has left to upload.
	Asked      bool
	AskedBytes int64
	// Bytes have an object, and BookieBytes are on bookies. Some may be both.
	Bytes, BookieBytes int64
	// Next is the first entry that has no object.
	Next entry.ID
	// Problem says in words why nothing is moving, or is empty.
	Problem string
}

// OffloadStatus reads nothing.
func (t *Topic) OffloadStatus() (OffloadStatus, error) {
	return await(t, func(done func(OffloadStatus, error)) { done(t.offloadStatus(), nil) })
}

func (t *Topic) offloadStatus() OffloadStatus {
	status := OffloadStatus{Asked: t.claim.Record().OffloadAsked != nil, Next: t.idOrNext(t.log.End())}
	for s := range t.log.Segments {
		if s.Place != log.InObject {
			status.BookieBytes += s.Bytes
		}
		if s.Place != log.OnBookies {
			status.Bytes += s.Bytes
		} else if t.isAsked(s) {
			status.AskedBytes += s.Bytes
		}
	}
	first, found := t.log.FirstIn(log.OnBookies)
	if found {
		status.Next = t.log.IDOf(first.Start)
	}
	if status.AskedBytes > 0 {
		status.AskedBytes = max(status.AskedBytes-t.log.Sent(), 1)
	}
	if err := t.offloading.err; err != nil {
		status.Problem = err.Error()
	} else if !t.config.Log.Tier.IsSetUp() && (status.Bytes > 0 || found && t.isDueForUpload(first)) {
		status.Problem = offload.ErrNotSetUp.Error()
	}
	return status
}
