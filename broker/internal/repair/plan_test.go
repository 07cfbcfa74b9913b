package repair

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const entries = 12

// world is bookies named by their rack and a digit. A mark after one says that it is dead (!), away (?), leaving (<), given up (x) or full (#).
type world struct {
	*survey
	plan *plan
	last entry.LedgerID
}

func newWorld(bookies string) *world {
	w, dead := &world{survey: &survey{bookies: inventories{}, placed: map[string]int64{}, held: map[string]int64{}, named: map[string]int{}, released: true}}, map[string]bool{}
	var members []ledger.Member
	for _, word := range strings.Fields(bookies) {
		m := ledger.Member{ID: word[:2], Rack: word[:1], Live: !strings.ContainsAny(word, "!?"), Leaving: strings.Contains(word, "<"), GivenUp: strings.Contains(word, "x")}
		m.ReadOnly, m.FreeBytes, dead[m.ID] = strings.Contains(word, "#"), 1<<30, strings.Contains(word, "!")
		if members, w.bookies[m.ID] = append(members, m), (&inventory{Member: m}); !m.Live {
			w.bookies[m.ID].silence = errors.New("refused")
		}
	}
	w.plan = newPlan(members, func(id ledger.BookieID) bool { return dead[id] })
	return w
}

// ledger has each bookie that answers hold its share, except for what change does to that.
func (w *world) ledger(t *testing.T, closed bool, write int, ensemble string, change func(map[string]ledger.Holding)) *health {
	record := &metapb.Ledger{State: metapb.LedgerState_LEDGER_STATE_OPEN, WriteQuorum: uint32(write), AckQuorum: uint32(min(write, 2)), Entries: entries}
	if record.Fragments = []*metapb.Fragment{{Bookies: strings.Fields(ensemble)}}; closed {
		record.State = metapb.LedgerState_LEDGER_STATE_CLOSED
	}
	w.last++
	l, err := ledger.Of(w.last, metastore.Stored[metapb.Ledger]{Record: record})
	if err != nil {
		t.Fatal(err)
	}
	holdings := map[string]ledger.Holding{}
	for _, s := range l.Shares(entries) {
		if w.bookies.answers(s.Bookie) {
			holdings[s.Bookie] = ledger.Holding{Entries: s.Entries, Bytes: 1000 * int64(s.Entries.GetCardinality())}
		}
	}
	if change != nil {
		change(holdings)
	}
	h := examine(l, entries, holdings, w.bookies)
	w.add(h)
	return h
}

func without(id uint64, bookies ...string) func(map[string]ledger.Holding) {
	return func(holdings map[string]ledger.Holding) {
		for _, bookie := range bookies {
			holdings[bookie].Entries.Remove(id)
		}
	}
}

func alsoOn(bookie string, ids ...uint64) func(map[string]ledger.Holding) {
	return func(holdings map[string]ledger.Holding) {
		holdings[bookie] = ledger.Holding{Entries: roaring64.BitmapOf(ids...), Bytes: 1000 * int64(len(ids))}
	}
}

func (p *plan) String() string {
	var steps []string
	for _, j := range p.jobs {
		for _, c := range j.copies {
			steps = append(steps, fmt.Sprintf("%s>%s:%d", c.share.Bookie, c.to, j.toCopy(c).GetCardinality()))
		}
	}
	for range p.toClose {
		steps = append(steps, "close")
	}
	for id := range p.toShed {
		steps = append(steps, "shed:"+id)
	}
	for _, h := range p.lost {
		steps = append(steps, fmt.Sprint("lost:", h.lost.ToArray(), h.stuck))
	}
	return strings.Join(steps, " ")
}

func TestPlans(t *testing.T) {
	for name, c := range map[string]struct {
		bookies, ensemble string
		open              bool
		write             int
		change            func(map[string]ledger.Holding)
		want              string
	}{
		"a whole ledger is left alone":             {"a1 b1 c1 d1", "a1 b1 c1", false, 3, nil, ""},
		"a skipped copy is filled in":              {"a1 b1 c1", "a1 b1 c1", true, 3, without(4, "b1"), "b1>b1:1"},
		"a bookie that is away is waited for":      {"a1 b1 c1? d1", "a1 b1 c1", false, 3, nil, ""},
		"a dead one's heir keeps the racks apart":  {"a1 a2 b1 b2 c1! c2", "a1 b1 c1", false, 3, nil, "c1>c2:12"},
		"only a stripe's entries are copied":       {"a1 b1 c1! d1", "a1 b1 c1", false, 2, nil, "c1>d1:8"},
		"two dead ones get two heirs":              {"a1 b1! c1! d1 a2", "a1 b1 c1", false, 3, nil, "b1>d1:12 c1>a2:12"},
		"an open ledger is closed first":           {"a1 b1 c1! d1", "a1 b1 c1", true, 3, nil, "close"},
		"but not for nothing":                      {"a1 b1 c1! d1#", "a1 b1 c1", true, 3, nil, ""},
		"a full bookie's gap goes elsewhere":       {"a1 b1 c1# d1", "a1 b1 c1", false, 3, without(4, "c1"), "c1>d1:12"},
		"a copy that was cut short goes on":        {"a1 b1 c1< d1 e1", "a1 b1 c1", false, 3, alsoOn("e1", 0, 1), "c1>e1:10"},
		"a surplus copy is shed":                   {"a1 b1 c1 d1", "a1 b1 c1", false, 3, alsoOn("d1", 0), "shed:d1"},
		"unless it may be needed":                  {"a1 b1 c1? d1", "a1 b1 c1", false, 3, alsoOn("d1", 0), ""},
		"any bookie's copy will do":                {"a1! b1", "a1", false, 1, alsoOn("b1", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), "a1>b1:0"},
		"a lost entry does not hold up the others": {"a1 b1! c1", "a1 b1", false, 2, without(4, "a1"), "b1>c1:11 lost:[4] false"},
		"a lost ledger goes on naming its bookie":  {"a1! b1", "a1", false, 1, nil, "lost:[0 1 2 3 4 5 6 7 8 9 10 11] false"},
		"nothing is lost while one may come back":  {"a1? b1", "a1", false, 1, nil, ""},
		"an open ledger's hole was not confirmed":  {"a1 b1", "a1 b1", true, 2, without(10, "a1", "b1"), ""},
		"one that cannot be fenced is reported":    {"a1 b1! c1!", "a1 b1 c1", true, 3, nil, "lost:[] true"},
	} {
		w := newWorld(c.bookies)
		if w.plan.consider(w.survey, w.ledger(t, !c.open, c.write, c.ensemble, c.change)); w.plan.String() != c.want {
			t.Errorf("%s: the plan is %q; want %q", name, w.plan, c.want)
		}
	}
}

func TestOnlyTheOperatorGivesUpWhatALeavingBookieMayHave(t *testing.T) {
	for name, c := range map[string]struct {
		bookies, ensemble string
		closed            bool
		change            func(map[string]ledger.Holding)
		pinned            bool
	}{
		"it has the only copy":           {"a1<! b1", "a1", true, nil, true},
		"it alone knows the end":         {"a1<! b1", "a1", false, nil, true},
		"its share has moved, with gaps": {"a1<! b1", "b1", true, without(4, "b1"), true},
		"nothing is amiss":               {"a1<! b1", "b1", true, nil, false},
		"it is given up":                 {"a1<!x b1", "a1", true, nil, false},
	} {
		w := newWorld(c.bookies)
		w.plan.consider(w.survey, w.ledger(t, c.closed, 1, c.ensemble, c.change))
		if why, pinned := w.plan.pinned["a1"]; pinned != c.pinned || pinned && !strings.Contains(why, "--give-up") {
			t.Errorf("%s: pinned is %v, for %q", name, pinned, why)
		}
	}
}

func TestASilentBookieMayKeepWhatARestoredEtcdHasForgotten(t *testing.T) {
	for _, c := range []struct {
		bookies          string
		released, pinned bool
	}{{"a1<! b1", false, true}, {"a1<! b1", true, false}, {"a1<!x b1", false, false}, {"a1< b1", false, false}} {
		w := newWorld(c.bookies)
		w.released = c.released
		w.plan.conclude(w.survey)
		if why, pinned := w.plan.pinned["a1"]; pinned != c.pinned || pinned && !strings.Contains(why, "varve repair release") {
			t.Errorf("%+v: pinned is %v, for %q", c, pinned, why)
		}
	}
}

func TestFewestCopiesComeFirst(t *testing.T) {
	w := newWorld("a1 b1 c1! d1! e1 f1")
	for _, h := range []*health{
		w.ledger(t, true, 3, "a1 b1 c1", nil), w.ledger(t, true, 3, "a1 c1 d1", nil),
		w.ledger(t, true, 4, "a1 b1 e1 f1", without(3, "a1")), w.ledger(t, true, 3, "a1 b1 e1", without(3, "a1", "b1")),
	} {
		w.plan.consider(w.survey, h)
	}
	w.plan.rank()
	var order []entry.LedgerID
	for _, j := range w.plan.jobs {
		order = append(order, j.ID)
	}
	if !slices.Equal(order, []entry.LedgerID{2, 4, 1, 3}) {
		t.Errorf("the order is %v", order)
	}
}

func TestRebalancingKeepsRacksApart(t *testing.T) {
	w := newWorld("a1 b1 c1 c2")
	var all []*health
	for range 20 {
		all = append(all, w.ledger(t, true, 3, "a1 b1 c1", nil))
	}
	w.plan.balance = newBalance(w.survey)
	for _, h := range all {
		w.plan.consider(w.survey, h)
	}
	if got := w.plan.String(); strings.Trim(strings.ReplaceAll(got, "c1>c2:12", ""), " ") != "" || len(w.plan.jobs) < 9 || len(w.plan.jobs) > 10 {
		t.Errorf("the plan is %q", got)
	}
}

// A second bookie that lost records would leave its end unknown for good.
func TestAnOpenLedgerIsWeakWhileABookieIsInLimbo(t *testing.T) {
	w := newWorld("a1 b1 c1")
	w.bookies["c1"].LostBelow = 3
	for i, c := range []struct{ closed, weak bool }{{false, true}, {true, false}, {false, false}} {
		if h := w.ledger(t, c.closed, 3, "a1 b1 c1", nil); h.isWeak() != c.weak {
			t.Errorf("ledger %d is weak: %v; want %v", i+1, h.isWeak(), c.weak)
		}
	}
}
