package admin

import (
	"fmt"
	"strings"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/entry"
)

// internalStats is a topic's ledgers and cursors in Pulsar's JSON, less the fields that mean nothing here.
type internalStats struct {
	EntriesAddedCounter  int64                  `json:"entriesAddedCounter"`
	NumberOfEntries      int64                  `json:"numberOfEntries"`
	TotalSize            int64                  `json:"totalSize"`
	CurrentLedgerEntries int64                  `json:"currentLedgerEntries"`
	CurrentLedgerSize    int64                  `json:"currentLedgerSize"`
	LastConfirmedEntry   string                 `json:"lastConfirmedEntry"`
	State                string                 `json:"state"`
	Ledgers              []ledgerStats          `json:"ledgers"`
	Cursors              map[string]cursorStats `json:"cursors"`
}

type ledgerStats struct {
	LedgerID  entry.LedgerID `json:"ledgerId"`
	Entries   int64          `json:"entries"`
	Size      int64          `json:"size"`
	Offloaded bool           `json:"offloaded"`
	// This is from Pulsar's own record of a ledger.
	BookkeeperDeleted bool `json:"bookkeeperDeleted"`
}

type cursorStats struct {
	MarkDeletePosition          string `json:"markDeletePosition"`
	ReadPosition                string `json:"readPosition"`
	IndividuallyDeletedMessages string `json:"individuallyDeletedMessages"`
}

func readInternalStats(t *service.Topic) (internalStats, error) {
	from, err := t.Stats()
	if err != nil {
		return internalStats{}, err
	}
	stats := internalStats{
		EntriesAddedCounter: from.EntriesEver, NumberOfEntries: from.StoredEntries, TotalSize: from.StoredBytes,
		LastConfirmedEntry: from.Last.String(), State: "ClosedLedger", Ledgers: []ledgerStats{}, Cursors: map[string]cursorStats{},
	}
	for _, ledger := range from.Ledgers {
		entries := int64(ledger.End - ledger.Start)
		if stats.Ledgers = append(stats.Ledgers, ledgerStats{ledger.Ledger, entries, ledger.Bytes, ledger.Place.IsOffloaded(), ledger.Place.IsReleased()}); ledger.Open {
			stats.State, stats.CurrentLedgerEntries, stats.CurrentLedgerSize = "LedgerOpened", entries, ledger.Bytes
		}
	}
	if from.Terminated {
		stats.State = "Terminated"
	}
	for _, s := range from.Subscriptions {
		var runs []string
		for _, run := range s.Acked {
			// Pulsar's ranges leave out their start.
			runs = append(runs, fmt.Sprintf("(%v..%v]", entry.ID{Ledger: run[0].Ledger, Entry: run[0].Entry - 1}, run[1]))
		}
		stats.Cursors[s.Name] = cursorStats{s.AckedThrough.String(), s.Next.String(), "[" + strings.Join(runs, ",") + "]"}
	}
	return stats, nil
}
