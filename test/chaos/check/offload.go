package check

import (
	"github.com/varve-io/varve/test/chaos/history"
)

// Offloading is what a run with a store is also held to. Its brokers offload every ledger that closes.
func Offloading() []Check { return []Check{StoreCaughtUp, StoreExact, ReadFromObjects} }

// StoreCaughtUp wants the bookies to be left with only open ledgers.
var StoreCaughtUp = Check{"the store catches up after healing", func(h *history.History, report reporter) {
	for _, ledger := range h.TiersAtEnd.Ledgers {
		if !ledger.Open && ledger.Entries > 0 && !ledger.Released {
			report("ledger %d of %s is closed, and still on the bookies", ledger.ID, ledger.Topic)
		}
	}
}}

// StoreExact wants no object lost, and nothing left over.
var StoreExact = Check{"the bucket holds exactly the recorded objects", func(h *history.History, report reporter) {
	tiers := h.TiersAtEnd
	for _, key := range without(tiers.Recorded, tiers.Objects) {
		report("%s is recorded, and is not in the bucket", key)
	}
	for _, key := range without(tiers.Objects, tiers.Recorded) {
		report("%s is in the bucket, and is not recorded", key)
	}
	for _, key := range tiers.Unfinished {
		report("%s has an unfinished upload", key)
	}
}}

// ReadFromObjects keeps a run from passing on what the bookies hold.
var ReadFromObjects = Check{"the last reading comes mostly from objects", func(h *history.History, report reporter) {
	released := map[int64]bool{}
	for _, ledger := range h.TiersAtLastReading.Ledgers {
		released[ledger.ID] = ledger.Released
	}
	all, fromObjects := map[history.ID]bool{}, 0
	for _, read := range h.Reads {
		if read.Final && !all[read.ID] {
			if all[read.ID] = true; released[read.ID.Ledger] {
				fromObjects++
			}
		}
	}
	if 2*fromObjects <= len(all) {
		report("%d of %d messages had left the bookies", fromObjects, len(all))
	}
}}

func without(keys, others []string) (rest []string) {
	isOther := map[string]bool{}
	for _, key := range others {
		isOther[key] = true
	}
	for _, key := range keys {
		if !isOther[key] {
			rest = append(rest, key)
		}
	}
	return rest
}
