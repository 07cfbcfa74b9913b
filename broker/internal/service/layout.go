package service

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// maxStretches bounds a layout. A longer chain has several ledgers in each.
const maxStretches = 48

// Layout is where a topic's entries are kept, and where its subscriptions are among them. Entries are numbered from the topic's creation on.
type Layout struct {
	Stretches []Stretch `json:"stretches"`
	// Bookies has those that the stretches name.
	Bookies []Holder      `json:"bookies"`
	Cursors []CursorPlace `json:"cursors"`
}

// Stretch is consecutive ledgers that are in the same tiers.
type Stretch struct {
	FirstLedger entry.LedgerID `json:"firstLedger"`
	Ledgers     int            `json:"ledgers"`
	Start       entry.Number   `json:"start"`
	End         entry.Number   `json:"end"`
	Bytes       int64          `json:"bytes"`
	EndMillis   int64          `json:"endMillis"`
	Open        bool           `json:"open"`
	Offloaded   bool           `json:"offloaded"`
	// Bookies are places in the layout's list: those that have its first ledger, unless only an object does.
	Bookies []int `json:"bookies"`

	released bool
}

// Holder is a bookie. Only a superuser is told its address.
type Holder struct {
	Name string `json:"name"`
	Live bool   `json:"live"`
}

// CursorPlace is a subscription's first unacknowledged entry, and the next that it is to be sent.
type CursorPlace struct {
	Subscription string       `json:"subscription"`
	Mark         entry.Number `json:"mark"`
	Next         entry.Number `json:"next"`
}

// LayoutOf takes a topic that the caller may look at.
func (s *Service) LayoutOf(ctx context.Context, who Principal, t *Topic) (Layout, error) {
	layout := Layout{[]Stretch{}, []Holder{}, []CursorPlace{}}
	segments, cursors, err := t.Places(ctx)
	if err != nil {
		return layout, err
	}
	for _, c := range cursors {
		layout.Cursors = append(layout.Cursors, CursorPlace(c))
	}
	each := (len(segments) + maxStretches - 1) / maxStretches
	for _, l := range segments {
		next := Stretch{l.Ledger, 1, l.Start, l.End, l.Bytes, l.EndMillis, l.Open, l.Place.IsOffloaded(), []int{}, l.Place.IsReleased()}
		if n := len(layout.Stretches); n == 0 || !layout.Stretches[n-1].take(next, each) {
			layout.Stretches = append(layout.Stretches, next)
		}
	}
	return layout, s.findHolders(ctx, who, &layout)
}

func (s *Stretch) take(next Stretch, most int) bool {
	if s.Ledgers == most || next.Open || next.Offloaded != s.Offloaded || next.released != s.released {
		return false
	}
	s.Ledgers, s.End, s.Bytes, s.EndMillis = s.Ledgers+1, next.End, s.Bytes+next.Bytes, next.EndMillis
	return true
}

func (s *Service) findHolders(ctx context.Context, who Principal, layout *Layout) error {
	var keys []metastore.Key[metapb.Ledger]
	for _, stretch := range layout.Stretches {
		keys = append(keys, metastore.LedgerKey(stretch.FirstLedger))
	}
	if len(keys) == 0 {
		return nil
	}
	records, err := metastore.GetEach(ctx, s.config.KV, keys...)
	if err != nil {
		return err
	}
	for _, bookie := range s.bookies() {
		holds := false
		for i, record := range records {
			if !layout.Stretches[i].released && slices.ContainsFunc(record.GetFragments(), func(f *metapb.Fragment) bool { return slices.Contains(f.GetBookies(), bookie.ID) }) {
				layout.Stretches[i].Bookies, holds = append(layout.Stretches[i].Bookies, len(layout.Bookies)), true
			}
		}
		if name := bookie.Address; holds {
			if name == "" || !s.May(who, Operate, policy.Target{}) {
				name = fmt.Sprint("bookie ", len(layout.Bookies)+1)
			}
			layout.Bookies = append(layout.Bookies, Holder{name, bookie.Live})
		}
	}
	return nil
}
