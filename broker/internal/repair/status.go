package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// maxListed bounds the ledgers of each kind in a status.
const maxListed = 1000

// Status is what one survey found.
type Status struct {
	Ledgers int `json:"ledgers"`
	// UnderReplicated ledgers lack copies that can be made, of BytesToCopy in all.
	UnderReplicated int   `json:"underReplicated"`
	BytesToCopy     int64 `json:"bytesToCopy"`

	Bookies   []BookieStatus `json:"bookies"`
	Losses    []Loss         `json:"losses"`
	Gaps      []Gap          `json:"gaps"`
	Forgotten []Forgotten    `json:"forgotten"`
	// Unlisted counts the losses, gaps and forgotten ledgers that the lists have no room for.
	Unlisted int `json:"unlisted"`

	// AwaitsRelease means that etcd has been restored, and that nothing from before is trimmed or collected yet.
	AwaitsRelease bool `json:"awaitsRelease"`

	Rebalancing bool `json:"rebalancing"`
	// UnevenBytes is what is on fuller bookies than the mean.
	UnevenBytes int64 `json:"unevenBytes"`
}

// BookieStatus is a bookie as repair sees it.
type BookieStatus struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Answers bool   `json:"answers"`
	Leaving bool   `json:"leaving"`
	Retired bool   `json:"retired"`
	// Ledgers is how many name it, and HeldBytes all that it has.
	Ledgers   int   `json:"ledgers"`
	HeldBytes int64 `json:"heldBytes"`
	// BytesToMove is what would have to be copied for it to go.
	BytesToMove    int64 `json:"bytesToMove"`
	ScrubBytesLeft int64 `json:"scrubBytesLeft"`
	// Waiting is why it cannot be emptied, if it is leaving and anything is in the way.
	Waiting string `json:"waiting"`
}

// Extent is a part of a ledger.
type Extent struct {
	Topic  string         `json:"topic"`
	Ledger entry.LedgerID `json:"ledger"`
	// State means that the ledger holds the topic's subscriptions, not its messages.
	State   bool  `json:"state"`
	Entries int64 `json:"entries"`
	// Spans has the first few.
	Spans []ledger.Span `json:"spans"`
	// EndUnknown means that there may have been more entries.
	EndUnknown bool `json:"endUnknown"`
}

// Loss is what no bookie that answers has.
type Loss struct {
	Extent
	Causes []string `json:"causes"`
}

// Gap is what a topic goes on without.
type Gap struct {
	Extent
	// Deleted means that it was deleted after the backup that etcd was restored from. Otherwise an operator gave it up.
	Deleted bool      `json:"deleted"`
	At      time.Time `json:"at"`
}

// Forgotten is what bookies keep of a topic's ledgers that a restored etcd does not know.
type Forgotten struct {
	// Topic is empty for ledgers that name none, as those of subscriptions do not.
	Topic   string `json:"topic"`
	Ledgers int    `json:"ledgers"`
	Entries int64  `json:"entries"`
	Bytes   int64  `json:"bytes"`
}

// Status surveys the cluster afresh.
func (r *Repair) Status(ctx context.Context) (status Status, err error) {
	var lost []*health
	toMove := map[ledger.BookieID]int64{}
	members := r.config.Bookies.Members()
	p := newPlan(members, func(id ledger.BookieID) bool { return isGone(id, members) })
	s, err := r.survey(ctx, func(s *survey, h *health) {
		p.consider(s, h)
		if status.Ledgers++; h.isWeak() {
			status.UnderReplicated++
		}
		for _, own := range h.shares {
			status.BytesToCopy += h.bytesOf(own.missing)
			toMove[own.Bookie] += h.bytesToMove(own)
		}
		if h.hasLoss() && len(lost) < maxListed {
			lost = append(lost, h)
		} else if h.hasLoss() {
			status.Unlisted++
		}
	})
	if err == nil {
		lost, err = r.confirm(ctx, lost)
	}
	if err != nil {
		return status, err
	}
	p.conclude(s)
	status.AwaitsRelease = !s.released
	status.Bookies, status.Losses, status.UnevenBytes = s.describeBookies(toMove, p), []Loss{}, newBalance(s).excess()
	for _, h := range lost {
		status.Losses = append(status.Losses, Loss{Extent{
			Topic: h.Topic(), Ledger: h.ID, State: h.Purpose() == ledger.ForState, EndUnknown: h.stuck,
			Entries: int64(h.lost.GetCardinality()), Spans: append([]ledger.Span{}, ledger.Spans(h.lost)...),
		}, s.causes(h)})
	}
	r.listForgotten(ctx, s, &status)
	_, err = metastore.Get(ctx, r.config.KV, metastore.Orders.Of(metastore.RebalanceOrder))
	if status.Rebalancing = err == nil; err == nil || errors.Is(err, metastore.ErrNotFound) {
		err = r.listGaps(ctx, &status)
	}
	return status, err
}

// bytesToMove allows for a copy that is under way.
func (h *health) bytesToMove(own share) int64 {
	bytes := h.bytesOf(h.toCopy(transfer{share: own}))
	for id := range h.holdings {
		if !h.names(id) {
			bytes = min(bytes, h.bytesOf(h.toCopy(transfer{own, id})))
		}
	}
	return bytes
}

func (s *survey) describeBookies(toMove map[ledger.BookieID]int64, p *plan) []BookieStatus {
	all := []BookieStatus{}
	for id, b := range s.bookies {
		retired := b.Retired && !p.needsAfterAll(s, id)
		all = append(all, BookieStatus{
			ID: id, Address: b.Address, Answers: b.silence == nil, Leaving: b.Leaving, Retired: retired,
			Ledgers: s.named[id], HeldBytes: s.held[id], BytesToMove: toMove[id], ScrubBytesLeft: b.ScrubBytesLeft,
		})
		if b.Leaving && !retired {
			all[len(all)-1].Waiting = p.pinned[id]
		}
	}
	slices.SortFunc(all, func(a, b BookieStatus) int { return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (h *health) damagedFiles() (files []string) {
	for _, held := range h.holdings {
		if held.Damage != "" {
			files = append(files, held.Damage)
		}
	}
	return files
}

func (s *survey) causes(h *health) (causes []string) {
	for _, own := range h.shares {
		bookie, known := s.bookies[own.Bookie]
		name := "bookie " + own.Bookie
		if known && bookie.Address != "" {
			name += " at " + bookie.Address
		}
		switch damage := h.holdings[own.Bookie].Damage; {
		case !own.Entries.Intersects(h.lost) && (!own.Last || !h.stuck):
		case !own.answers:
			causes = append(causes, name+" does not answer")
		case damage != "":
			causes = append(causes, name+": "+damage+" is damaged")
		case bookie.LostBelow > h.ID:
			causes = append(causes, name+": "+bookie.LimboCause)
		case h.holdings[own.Bookie].Shed:
			causes = append(causes, name+" gave the ledger to another after etcd's backup was made")
		case own.Entries.Intersects(h.lost):
			causes = append(causes, name+" does not have them")
		case bookie.LimboBelow > h.ID:
			causes = append(causes, name+" cannot vouch for its last write before a crash")
		}
	}
	slices.Sort(causes)
	return slices.Compact(causes)
}

func describeGap(id entry.LedgerID, gap *metapb.Gap) Gap {
	e := Extent{Topic: gap.GetTopic(), Ledger: id, State: gap.GetState(), Entries: gap.GetUnlisted(), Spans: []ledger.Span{}, EndUnknown: gap.GetEndLost()}
	for _, span := range gap.GetLost() {
		e.Spans, e.Entries = append(e.Spans, ledger.Span{First: span.GetFirst(), End: span.GetEnd()}), e.Entries+span.GetEnd()-span.GetFirst()
	}
	return Gap{e, gap.GetDeleted(), time.UnixMilli(gap.GetUnixMillis()).UTC()}
}

// listGaps also drops the records of old ones.
func (r *Repair) listGaps(ctx context.Context, status *Status) error {
	stored, err := metastore.List(ctx, r.config.KV, metastore.Gaps)
	if err != nil {
		return fmt.Errorf("cannot list the gaps: %w", err)
	}
	var expired metastore.Txn
	status.Gaps = []Gap{}
	for _, name := range slices.Sorted(maps.Keys(stored.Records)) {
		id, _ := strconv.ParseInt(name, 10, 64)
		switch gap := describeGap(entry.LedgerID(id), stored.Records[name].Record); {
		case time.Since(gap.At) > gapsLast && gap.EndUnknown && !gap.State:
			// The topic's next load may need it.
		case time.Since(gap.At) > gapsLast:
			expired.Writes = append(expired.Writes, metastore.Delete(metastore.Gaps.Of(name)))
		case len(status.Gaps) < maxListed:
			status.Gaps = append(status.Gaps, gap)
		default:
			status.Unlisted++
		}
	}
	if expired.Writes = expired.Writes[:min(len(expired.Writes), 100)]; len(expired.Writes) > 0 {
		_, err = r.config.KV.Txn(ctx, expired)
	}
	return err
}

// listForgotten reads each ledger's first entry, which names its topic.
func (r *Repair) listForgotten(ctx context.Context, s *survey, status *Status) {
	byTopic := map[string]Forgotten{}
	for i, id := range slices.Sorted(maps.Keys(s.forgotten)) {
		if i == maxListed {
			status.Unlisted += len(s.forgotten) - i
			break
		}
		kept := s.forgotten[id]
		topic := kept.topic
		if first, err := ledger.Fetch(ctx, r.config.Bookies.Bookie(kept.first), ledger.ReadRequest{Ledger: id}); err == nil {
			topic = entry.Label(first[0].Data)
		}
		sum := byTopic[topic]
		byTopic[topic] = Forgotten{topic, sum.Ledgers + 1, sum.Entries + kept.entries, sum.Bytes + kept.bytes}
	}
	status.Forgotten = slices.AppendSeq([]Forgotten{}, maps.Values(byTopic))
	slices.SortFunc(status.Forgotten, func(a, b Forgotten) int { return cmp.Compare(a.Topic, b.Topic) })
}

// LostLedgers is how many the leader last found.
func (r *Repair) LostLedgers(ctx context.Context) int64 {
	stored, _ := metastore.Get(ctx, r.config.KV, metastore.FindingsKey)
	return stored.Record.GetLostLedgers()
}
