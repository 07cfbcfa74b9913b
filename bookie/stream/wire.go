// Package stream carries ledger.Bookie over one long-lived gRPC stream per broker
// and bookie. Calls that queue while a message is being sent share the next one.
// It exports only what wiring needs, and is not a public API.
package stream

import (
	"errors"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/bookiepb"
)

const (
	// A message takes no further call or result once it has groupBytes.
	groupBytes = 512 << 10
	// maxMessageBytes must exceed the largest entry, or one could be written and never read.
	maxMessageBytes = groupBytes + ledger.MaxEntryBytes + 1<<20
	// windowBytes is set because gRPC's own estimate starts at 64 KiB.
	windowBytes = 16 << 20
	// Rough sizes in memory, which also exceed those on the wire.
	callOverheadBytes  = 256
	entryOverheadBytes = 64
)

// identityHeader names the bookie that a stream is meant for. Addresses get reused, and
// another bookie there would deny entries that the right one holds.
const identityHeader = "varve-bookie"

func entriesToWire(entries []ledger.Entry) (wire []*bookiepb.Entry, bytes int) {
	wire = make([]*bookiepb.Entry, len(entries))
	backing := make([]bookiepb.Entry, len(entries))
	for i, e := range entries {
		w := &backing[i]
		w.Ledger, w.Id, w.LastConfirmed, w.LedgerBytes = int64(e.Ledger), e.ID, e.LastConfirmed, e.LedgerBytes
		w.Checksum, w.Data = e.Checksum, e.Data
		wire[i] = w
		bytes += entryOverheadBytes + len(e.Data)
	}
	return wire, bytes
}

func entriesFromWire(wire []*bookiepb.Entry) (entries []ledger.Entry, bytes int) {
	for _, w := range wire {
		entries = append(entries, ledger.Entry{
			Ledger: entry.LedgerID(w.GetLedger()), ID: w.GetId(), LastConfirmed: w.GetLastConfirmed(),
			LedgerBytes: w.GetLedgerBytes(), Checksum: w.GetChecksum(), Data: w.GetData(),
		})
		bytes += entryOverheadBytes + len(w.GetData())
	}
	return entries, bytes
}

var definiteAnswers = map[bookiepb.Status]error{
	bookiepb.Status_STATUS_FENCED:   ledger.ErrFenced,
	bookiepb.Status_STATUS_NO_ENTRY: ledger.ErrNoEntry,
	bookiepb.Status_STATUS_CORRUPT:  ledger.ErrCorrupt,
	bookiepb.Status_STATUS_FULL:     ledger.ErrFull,
	bookiepb.Status_STATUS_LIMBO:    ledger.ErrLimbo,
	bookiepb.Status_STATUS_TORN:     ledger.ErrTorn,
	bookiepb.Status_STATUS_DELETED:  ledger.ErrDeleted,
}

func resultOf(id uint64, err error) *bookiepb.Result {
	if err == nil {
		return &bookiepb.Result{Id: id, Status: bookiepb.Status_STATUS_OK}
	}
	result := &bookiepb.Result{Id: id, Reason: err.Error()}
	for status, answer := range definiteAnswers {
		if errors.Is(err, answer) {
			result.Status = status
		}
	}
	return result
}

func errorOf(result *bookiepb.Result) error {
	if result.GetStatus() == bookiepb.Status_STATUS_OK {
		return nil
	}
	return remoteError{reason: result.GetReason(), answer: definiteAnswers[result.GetStatus()]}
}

type remoteError struct {
	reason string
	answer error // Nil when the outcome is unknown.
}

func (e remoteError) Error() string { return e.reason }
func (e remoteError) Unwrap() error { return e.answer }
