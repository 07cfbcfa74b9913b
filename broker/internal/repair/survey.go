package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/metastore"
)

// settleFor lets the copies of an open ledger's last entries arrive before any is called missing.
const settleFor = 50 * time.Millisecond

// survey is what is left of a look at every ledger.
type survey struct {
	bookies inventories
	// restart is above the ids of the ledgers that a restored etcd knew. released means that the rest has been given up.
	restart  entry.LedgerID
	released bool
	// held is the bytes on each bookie, and placed those of the ledgers that name it.
	held, placed map[ledger.BookieID]int64
	named        map[ledger.BookieID]int
	// forgotten has the largest holding of each ledger that etcd has lost.
	forgotten map[entry.LedgerID]forgotten
	// keepers are the bookies that have any of those.
	keepers map[ledger.BookieID]bool
}

type forgotten struct {
	entries, bytes int64
	// first is a bookie that has the first entry, if any has.
	first ledger.BookieID
	// topic is known if etcd has lost only the ledger's end.
	topic string
}

// survey calls visit with each ledger, in order. A record is read before the inventories that it is compared with,
// so a change to it on their strength fails if a bookie has shed the ledger since.
func (r *Repair) survey(ctx context.Context, visit func(*survey, *health)) (*survey, error) {
	select {
	case r.surveying <- struct{}{}:
		defer func() { <-r.surveying }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	counter, err := metastore.Get(ctx, r.config.KV, metastore.LedgerIDsKey)
	if err != nil && !errors.Is(err, metastore.ErrNotFound) {
		return nil, err
	}
	ledgers, err := r.listLedgers(ctx)
	if err != nil {
		return nil, err
	}
	horizons := r.horizons(ctx, ledgers)
	if len(horizons) > 0 {
		// Those entries may be in a fragment that has begun since.
		if ledgers, err = r.listLedgers(ctx); err != nil {
			return nil, err
		}
	}

	s := &survey{
		restart: entry.LedgerID(counter.Record.GetRestart()), released: counter.Record.GetReleased() >= counter.Record.GetRestart(),
		forgotten: map[entry.LedgerID]forgotten{}, keepers: map[ledger.BookieID]bool{},
		held: map[ledger.BookieID]int64{}, placed: map[ledger.BookieID]int64{}, named: map[ledger.BookieID]int{},
	}
	s.bookies = openInventories(ctx, r.config.Bookies, 0, s.noteUnrecorded)
	for _, l := range ledgers {
		end := l.Entries()
		if !l.Closed() {
			end = max(horizons[l.ID], l.LastFragmentStart())
		}
		h := examine(l, end, s.bookies.take(ctx, l.ID), s.bookies)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		s.add(h)
		visit(s, h)
	}
	s.bookies.take(ctx, math.MaxInt64)
	r.metrics.surveys.Inc()
	return s, context.Cause(ctx)
}

// listLedgers has every record in memory at once, as of one moment. A ledger on three bookies holds about 500 bytes
// for as long as the survey lasts, and takes 1.2 KB while the list is read, besides what etcd's client does.
// A broker runs one survey at a time, and ledgers that are only in objects have no such record.
func (r *Repair) listLedgers(ctx context.Context) ([]ledger.Ledger, error) {
	listing, err := metastore.List(ctx, r.config.KV, metastore.Ledgers)
	ledgers := make([]ledger.Ledger, 0, len(listing.Records))
	for name, stored := range listing.Records {
		id, _ := strconv.ParseInt(name, 10, 64)
		if l, err := ledger.Of(entry.LedgerID(id), stored); err == nil {
			ledgers = append(ledgers, l)
		} else {
			r.config.Logger.Error("repair is passing over a ledger", "error", err)
		}
	}
	slices.SortFunc(ledgers, func(a, b ledger.Ledger) int { return cmp.Compare(a.ID, b.ID) })
	if err != nil {
		return nil, fmt.Errorf("cannot list the ledgers: %w", err)
	}
	return ledgers, nil
}

// horizons is how far each open ledger has got on any bookie.
func (r *Repair) horizons(ctx context.Context, ledgers []ledger.Ledger) map[entry.LedgerID]int64 {
	var bookies inventories
	horizons := map[entry.LedgerID]int64{}
	for _, l := range ledgers {
		if l.Closed() {
			continue
		}
		if bookies == nil {
			bookies = openInventories(ctx, r.config.Bookies, l.ID, func(*inventory, ledger.Holding) {})
		}
		for _, h := range bookies.take(ctx, l.ID) {
			horizons[l.ID] = max(horizons[l.ID], h.End)
		}
	}
	if len(horizons) > 0 && len(bookies) > 1 {
		metastore.Sleep(ctx, settleFor)
	}
	return horizons
}

// outruns reports whether a holding may be where a ledger's writer went on after etcd's backup was made.
func (s *survey) outruns(h *health, held ledger.Holding) bool {
	return h.ID < s.restart && !s.released && h.Closed() && held.End > h.end
}

func (s *survey) add(h *health) {
	for id, held := range h.holdings {
		if s.held[id] += held.Bytes; h.names(id) {
			s.placed[id] += held.Bytes
		} else if beyond := held.End - h.end; s.outruns(h, held) {
			s.keepers[id], s.forgotten[h.ID] = true, forgotten{topic: h.Topic(), entries: max(beyond, s.forgotten[h.ID].entries), bytes: beyond * h.entryBytes()}
		}
	}
	for i, own := range h.shares {
		if !slices.ContainsFunc(h.shares[:i], func(earlier share) bool { return earlier.Bookie == own.Bookie }) {
			s.named[own.Bookie]++
		}
	}
}

// noteUnrecorded is for a ledger that is new, deleted or forgotten.
func (s *survey) noteUnrecorded(on *inventory, h ledger.Holding) {
	if s.held[on.ID] += h.Bytes; h.Forgotten {
		f := s.forgotten[h.Ledger]
		if f.entries, f.bytes = max(f.entries, h.End), max(f.bytes, h.Bytes); h.Entries.Contains(0) {
			f.first = on.ID
		}
		s.forgotten[h.Ledger], s.keepers[on.ID] = f, true
	}
}
