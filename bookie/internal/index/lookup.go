package index

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// LastConfirmed is the highest that any of a ledger's entries here carries.
func (x *Index) LastConfirmed(id entry.LedgerID) (int64, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.memory.manifest.IsDeleted(id) {
		return ledger.None, ledger.ErrDeleted
	}
	highest := ledger.None
	for _, s := range x.memory.shares[id] {
		highest = max(highest, s.lastConfirmed)
	}
	return highest, nil
}

// Runs returns, oldest first, the runs near an entry. At least one holds it, or the error
// is ledger.ErrDeleted, or it is ledger.ErrNoEntry, which has been checked against the ledger's totals.
func (x *Index) Runs(id entry.LedgerID, entryID int64) ([]segment.Run, error) {
	return x.lookUp(func() ([]segment.Run, error) { return x.runsNear(id, entryID) })
}

// RunsIn returns all of a ledger's runs in one segment, by their first entries.
func (x *Index) RunsIn(id entry.LedgerID, number uint32) ([]segment.Run, error) {
	runs, err := x.lookUp(func() ([]segment.Run, error) {
		return x.checkedRuns(id, func(s share) bool { return s.segment == number })
	})
	slices.SortFunc(runs, func(a, b segment.Run) int {
		return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.At.Offset, b.At.Offset))
	})
	return runs, err
}

// lookUp rebuilds the store if it gives no answer that can be trusted.
func (x *Index) lookUp(find func() ([]segment.Run, error)) ([]segment.Run, error) {
	answered := func(err error) bool {
		return err == nil || errors.Is(err, ledger.ErrNoEntry) || errors.Is(err, ledger.ErrDeleted)
	}
	x.storeMu.RLock()
	runs, err := find()
	x.storeMu.RUnlock()
	if answered(err) {
		return runs, err
	}

	x.storeMu.Lock()
	defer x.storeMu.Unlock()
	// Another reader may have rebuilt it meanwhile.
	if runs, err = find(); answered(err) {
		return runs, err
	}
	if err := x.rebuild(err); err != nil {
		return nil, err
	}
	return find()
}

func (x *Index) runsNear(id entry.LedgerID, entryID int64) (runs []segment.Run, err error) {
	block := blockOf(id, entryID)
	x.mu.Lock()
	manifest, recent := x.memory.manifest, x.memory.unflushedRuns(id, func(run segment.Run) bool { return blockOf(id, run.First) == block })
	mayHold := func(s share) bool { return s.first <= entryID && entryID <= s.last }
	inRange := slices.ContainsFunc(x.memory.shares[id], mayHold)
	x.mu.Unlock()
	if manifest.IsDeleted(id) {
		return nil, ledger.ErrDeleted
	} else if !inRange {
		return nil, ledger.ErrNoEntry // The shares were checked against the totals when they were loaded.
	}
	if !x.inMemory() {
		if runs, err = x.store.runs(block); err != nil {
			return nil, err
		}
	}
	// A segment's keys are deleted some time after it is given up.
	runs = slices.DeleteFunc(runs, func(run segment.Run) bool { return manifest.IsDead(id, run.At.Segment) })
	holds := func(run segment.Run) bool { return run.Holds(entryID) }
	if runs = append(runs, recent...); slices.ContainsFunc(runs, holds) {
		return runs, nil
	}

	if runs, err = x.checkedRuns(id, mayHold); err != nil {
		return nil, err
	}
	// The entry may have been added since the first look.
	if runs = slices.DeleteFunc(runs, func(run segment.Run) bool { return !holds(run) }); len(runs) == 0 {
		return nil, ledger.ErrNoEntry
	}
	return runs, nil
}

// checkedRuns returns the runs of some of a ledger's shares, and fails unless they add up.
func (x *Index) checkedRuns(id entry.LedgerID, wanted func(share) bool) (runs []segment.Run, err error) {
	var (
		shares       []share
		want, listed int64
	)
	x.mu.Lock()
	for _, s := range x.memory.shares[id] {
		if wanted(s) {
			shares, want = append(shares, s), want+s.entries
			runs = append(runs, x.memory.unflushedRuns(id, func(run segment.Run) bool { return run.At.Segment == s.segment })...)
		}
	}
	x.mu.Unlock()
	for i := 0; i < len(shares) && !x.inMemory(); i++ {
		if runs, err = x.store.appendRunsOf(runs, ledgerShare{id, shares[i]}); err != nil {
			return nil, err
		}
	}
	for _, run := range runs {
		listed += int64(run.Count)
	}
	if listed != want {
		return nil, fmt.Errorf("it lists %d entries of ledger %d where it should list %d", listed, id, want)
	}
	return runs, nil
}
