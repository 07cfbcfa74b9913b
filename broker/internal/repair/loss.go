package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// gapsLast is how long the record of a gap is kept.
const gapsLast = 30 * 24 * time.Hour

// AcceptLoss gives up the entries of a topic that no bookie has, and returns the gaps that it made.
func (r *Repair) AcceptLoss(ctx context.Context, topic names.Topic) ([]Gap, error) {
	var lost []*health
	s, err := r.survey(ctx, func(_ *survey, h *health) {
		if h.Topic() == topic.String() && h.hasLoss() {
			lost = append(lost, h)
		}
	})
	if err == nil {
		lost, err = r.confirm(ctx, lost)
	}
	if err == nil {
		err = checkHeard(s, lost, false)
	}
	if err != nil {
		return nil, err
	}
	return r.forfeit(ctx, lost, false)
}

// checkHeard minds the bookies that a ledger no longer names too, since repair may have moved a share while one was away. Of a deleted ledger they have nothing to save.
func checkHeard(s *survey, lost []*health, deleted bool) error {
	for id, bookie := range s.bookies {
		if bookie.Live && bookie.silence != nil && slices.ContainsFunc(lost, func(h *health) bool { return !deleted || h.names(id) }) {
			return refusal.New(refusal.BadValue, "bookie %s at %s is running and may have those entries, but does not answer: %v", id, bookie.Address, bookie.silence)
		}
	}
	return nil
}

// topicOf is nil if the topic has been deleted.
func (r *Repair) topicOf(ctx context.Context, h *health) (*metapb.Topic, error) {
	name, err := names.ParseTopic(h.Topic())
	if err != nil {
		return nil, fmt.Errorf("ledger %d: %w", h.ID, err)
	}
	stored, err := metastore.Get(ctx, r.config.KV, metastore.TopicKey(name))
	if errors.Is(err, metastore.ErrNotFound) {
		err = nil
	}
	return stored.Record, err
}

// confirm leaves out the ledgers that have been offloaded, or deleted or moved since they were surveyed.
func (r *Repair) confirm(ctx context.Context, lost []*health) (still []*health, err error) {
	for some := range slices.Chunk(lost, 50) {
		var read metastore.Txn
		for _, h := range some {
			read.Reads = append(read.Reads, string(metastore.LedgerKey(h.ID)), string(metastore.ObjectKey(h.ID)))
		}
		result, err := r.config.KV.Txn(ctx, read)
		if err != nil {
			return nil, err
		}
		for i, h := range some {
			if h.IsAt(result.Values[2*i].Revision) && result.Values[2*i+1].Revision == 0 {
				still = append(still, h)
			}
		}
	}
	return still, nil
}

// forfeitDeleted makes gaps of the ledgers that a restored etcd has, and that were deleted after its backup was made.
func (r *Repair) forfeitDeleted(ctx context.Context, suspects []*health) (count int, err error) {
	if suspects, err = r.confirm(ctx, suspects); err != nil {
		return 0, err
	}
	var deleted []*health
	for _, h := range suspects {
		if !r.wasDeleted(ctx, h) {
			continue
		}
		// An upload that got to its end is found by the topic, and is why the ledger was deleted.
		if topic, err := r.topicOf(ctx, h); err != nil {
			return 0, err
		} else if topic.GetUpload().GetLedger() != int64(h.ID) {
			deleted = append(deleted, h)
		}
	}
	gaps, err := r.forfeit(ctx, deleted, true)
	if len(gaps) > 0 {
		r.config.Logger.Warn("topics go on without ledgers that were deleted after etcd's backup was made; see `varve repair status`", "ledgers", len(gaps))
	}
	return len(gaps), err
}

func (r *Repair) wasDeleted(ctx context.Context, h *health) bool {
	ctx, cancel := context.WithTimeout(ctx, livePatience)
	defer cancel()
	return slices.ContainsFunc(h.shares, func(s share) bool {
		if !s.answers || h.holdings[s.Bookie].Bytes > 0 {
			return false
		}
		_, err := ledger.Fetch(ctx, r.config.Bookies.Bookie(s.Bookie), ledger.ReadRequest{Ledger: h.ID})
		return errors.Is(err, ledger.ErrDeleted)
	})
}

// forfeit closes the ledgers, by force if recovery cannot, and gives up what is then nowhere.
func (r *Repair) forfeit(ctx context.Context, lost []*health, deleted bool) (gaps []Gap, err error) {
	if len(lost) == 0 {
		return nil, nil
	}
	var open []entry.LedgerID
	chosen := map[entry.LedgerID]*health{}
	for _, h := range lost {
		if chosen[h.ID] = h; !h.Closed() {
			open = append(open, h.ID)
		}
	}
	// A recovery that fails has still marked the ledger. It may not have waited for every fence.
	open, _ = r.recoverAll(ctx, open)
	for _, id := range open {
		r.fenceEverywhere(ctx, chosen[id])
	}
	lost = nil
	s, err := r.survey(ctx, func(_ *survey, h *health) {
		if chosen[h.ID] != nil && (!h.Closed() || !h.nowhere.IsEmpty()) {
			lost = append(lost, h)
		}
	})
	if err == nil {
		err = checkHeard(s, lost, deleted)
	}
	for _, h := range lost {
		for id := range chosen[h.ID].holdings {
			if err == nil && !s.bookies.answers(id) {
				err = fmt.Errorf("bookie %s has just stopped answering, so nothing was given up", id)
			}
		}
	}
	for i := 0; i < len(lost) && err == nil; i++ {
		var gap Gap
		if gap, err = r.giveUp(ctx, lost[i], deleted); err == nil {
			gaps = append(gaps, gap)
		}
	}
	r.surveySoon()
	return gaps, err
}

func (r *Repair) fenceEverywhere(ctx context.Context, h *health) {
	var fences sync.WaitGroup
	for _, s := range h.shares {
		if s.Last && s.answers && ctx.Err() == nil {
			fences.Add(1)
			r.config.Bookies.Bookie(s.Bookie).Fence(h.ID, func(int64, error) { fences.Done() })
		}
	}
	fences.Wait()
}

func (r *Repair) giveUp(ctx context.Context, h *health, deleted bool) (Gap, error) {
	closed := h.Ledger
	if !h.Closed() {
		if !h.InRecovery() {
			return Gap{}, fmt.Errorf("the writer of ledger %d could not be stopped; try again", h.ID)
		}
		closed = h.ClosedByForce(h.end, r.bytesSoFar(ctx, h))
	}
	without, gap := closed.Without(h.nowhere)
	gap.Deleted, gap.UnixMillis = deleted, time.Now().UnixMilli()
	_, err := without.Store(ctx, r.config.KV, metastore.Put(metastore.GapKey(h.ID), gap))
	return describeGap(h.ID, gap), err
}

// bytesSoFar is the ledger's size as of the last entry that can be read.
func (r *Repair) bytesSoFar(ctx context.Context, h *health) (bytes int64) {
	for id, held := range h.holdings {
		if !held.Entries.IsEmpty() {
			last := int64(held.Entries.Maximum())
			if entries, err := ledger.Fetch(ctx, r.config.Bookies.Bookie(id), ledger.ReadRequest{Ledger: h.ID, First: last, Last: last}); err == nil {
				bytes = max(bytes, entries[0].LedgerBytes)
			}
		}
	}
	return bytes
}
