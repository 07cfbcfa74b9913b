package bookie_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
)

func TestACutOfABusyLogHasExactlyWhatWasConfirmed(t *testing.T) {
	config := newConfig(t, storetest.StartEtcd(t))
	config.SegmentBytes = 8 << 10
	b := open(t, config)
	// Each add is made as the last is answered, so the bookie is never idle.
	var confirmed [2]atomic.Int64
	var add func(i int)
	add = func(i int) {
		b.Add(entriesOf(entry.LedgerID(i+1), confirmed[i].Load(), 1), ledger.ForMessages, func(err error) {
			if err == nil {
				confirmed[i].Add(1)
				add(i)
			}
		})
	}
	add(0)
	add(1)
	awaitProgress := func() {
		before := confirmed[0].Load()
		testkit.Eventually(t, "adds go on", func() bool { return confirmed[0].Load() > before+50 })
	}
	_, _, err := b.Cut(t.Context(), func(context.Context) error { return testkit.ErrInjected })
	testkit.WantError(t, err, "injected")
	awaitProgress()
	var seen int64
	files, release, err := b.Cut(t.Context(), func(context.Context) error {
		seen = confirmed[0].Load()
		return nil
	})
	testkit.Must(t, err)
	defer release()
	awaitProgress()
	testkit.Must(t, b.Close())

	config.Dir = t.TempDir()
	testkit.Must(t, os.Mkdir(filepath.Join(config.Dir, "log"), 0o700))
	for name, file := range files {
		data, err := io.ReadAll(file)
		testkit.Must(t, errors.Join(err, os.WriteFile(filepath.Join(config.Dir, "log", name), data, 0o600)))
	}
	b = open(t, config)
	defer func() { testkit.Must(t, b.Close()) }()
	caller{t, b}.wantEntries(1, seen)
	// One add may have shared the cut's group.
	if later, _ := (caller{t, b}).read(from(1, seen+1)); len(later) > 0 || len(files) < 4 {
		t.Fatalf("the cut has %d files, and %d later entries", len(files), len(later))
	}
}
