package check

import (
	"slices"
	"testing"

	"github.com/varve-io/varve/test/chaos/history"
)

// offloaded leaves an empty ledger and an open one on the bookies, which is allowed.
func offloaded() *history.History {
	tiers := func() history.Tiers {
		return history.Tiers{
			Ledgers:  []history.Ledger{{Topic: "t", ID: 1, Entries: 11, Released: true}, {Topic: "t", ID: 2}, {Topic: "t", ID: 3, Entries: 1, Open: true}},
			Recorded: []string{"one"}, Objects: []string{"one"},
		}
	}
	h := good()
	h.TiersAtLastReading, h.TiersAtEnd = tiers(), tiers()
	return h
}

func TestEachFaultOfOffloadingBreaksItsPromise(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(h *history.History)
		want  []string
	}{
		"none":                  {func(*history.History) {}, nil},
		"a closed ledger stays": {func(h *history.History) { h.TiersAtEnd.Ledgers[2].Open = false }, []string{StoreCaughtUp.Promise}},
		"an object is lost":     {func(h *history.History) { h.TiersAtEnd.Objects = nil }, []string{StoreExact.Promise}},
		"an object is left":     {func(h *history.History) { h.TiersAtEnd.Objects = []string{"one", "two"} }, []string{StoreExact.Promise}},
		"an upload is left":     {func(h *history.History) { h.TiersAtEnd.Unfinished = []string{"one"} }, []string{StoreExact.Promise}},
		"it was read too soon":  {func(h *history.History) { h.TiersAtLastReading.Ledgers[0].Released = false }, []string{ReadFromObjects.Promise}},
		"nothing was read":      {func(h *history.History) { h.Reads = nil }, []string{ReadFromObjects.Promise}},
		"nothing was offloaded": {func(h *history.History) { h.TiersAtLastReading, h.TiersAtEnd = history.Tiers{}, history.Tiers{} }, []string{ReadFromObjects.Promise}},
	} {
		h := offloaded()
		c.spoil(h)
		var broken []string
		for _, violation := range Run(h, Offloading()...) {
			broken = append(broken, violation.Promise)
		}
		if !slices.Equal(broken, c.want) {
			t.Errorf("%s: the broken promises are %q; want %q", name, broken, c.want)
		}
	}
}
