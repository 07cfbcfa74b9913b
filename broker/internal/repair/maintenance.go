package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/varve-io/varve/internal/ledger"
)

// maxRisks bounds the ledgers that StopRisks names.
const maxRisks = 5

// StopRisks says why some bookies should not be stopped now. They may be if each entry keeps as many copies as
// confirmed it, or all but one of its copies if that is fewer, and every topic can go on writing.
func (r *Repair) StopRisks(ctx context.Context, ids []ledger.BookieID) (risks []string, err error) {
	stopping := func(id ledger.BookieID) bool { return slices.Contains(ids, id) }
	layouts, exposed := map[ledger.Layout]string{{Quorum: r.config.Quorum}: "new topics"}, 0
	s, err := r.survey(ctx, func(_ *survey, h *health) {
		if !slices.ContainsFunc(ids, func(id ledger.BookieID) bool { return h.names(id) || h.holdings[id].Bytes > 0 }) {
			return
		}
		layout := h.Layout()
		if !h.Closed() {
			layouts[layout] = cmp.Or(layouts[layout], h.Topic())
		}
		if left, needed := h.fewestCopies(stopping), max(min(layout.Ack, layout.Write-1), 1); left < needed {
			if exposed++; exposed <= maxRisks {
				risks = append(risks, fmt.Sprintf("Ledger %d of %s would be left with %d of its %d copies.", h.ID, h.Topic(), left, layout.Write))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if exposed > maxRisks {
		risks = append(risks, fmt.Sprintf("%d more ledgers would be short of copies.", exposed-maxRisks))
	}
	var rest []ledger.Member
	for id, bookie := range s.bookies {
		bookie.Live = bookie.Live && s.bookies.answers(id) && !stopping(id)
		rest = append(rest, bookie.Member)
	}
	for layout, topic := range layouts {
		if err := layout.CheckAmong(rest); err != nil {
			risks = append(risks, fmt.Sprintf("Writes to %s would stop: %v.", topic, err))
		}
	}
	return risks, nil
}

// Scrub has a bookie check all that it holds.
func (r *Repair) Scrub(ctx context.Context, id ledger.BookieID) error {
	return ledger.CustodianOf(r.config.Bookies.Bookie(id)).Scrub(ctx)
}
