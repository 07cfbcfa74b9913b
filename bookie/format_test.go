package bookie_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/bookie/directory"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

// contentsOf is every file under a directory.
func contentsOf(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	testkit.Must(t, filepath.WalkDir(dir, func(path string, found fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !found.IsDir() {
			data, err = os.ReadFile(path)
		}
		contents[path] = string(data)
		return err
	}))
	return contents
}

func TestBookieCanBeRolledBackUntilTheClusterIsFinalized(t *testing.T) {
	ctx, older := testkit.Context(t), newConfig(t, storetest.StartEtcd(t))
	older.Formats = metastore.Formats{Oldest: 1, Newest: 1}
	newer := older
	newer.Formats.Newest = 2
	_, err := older.Formats.JoinCluster(ctx, older.KV, "", older.ClusterID)
	testkit.Must(t, err)
	written := int64(0)
	// run has the bookie serve for a while, and finalizes both then and once it has stopped.
	run := func(config bookie.Config) (whileUp, whileDown error) {
		b := open(t, config)
		testkit.Must(t, caller{t, b}.add(entriesOf(1, written, 1), false))
		written++
		caller{t, b}.wantEntries(1, written)
		announcement := directory.Announcement{KV: config.KV, ID: b.ID(), Address: "b:3181", Condition: b.Condition, Logger: config.Logger, Formats: config.Formats}
		testkit.Must(t, announcement.RecordPlace(ctx))
		serving, stop := context.WithCancel(ctx)
		announcement.StayLive(serving, func() {
			_, _, whileUp = metastore.Finalize(ctx, config.KV, newer.Formats)
			stop()
		})
		testkit.Must(t, b.Close())
		_, _, whileDown = metastore.Finalize(ctx, config.KV, newer.Formats)
		return whileUp, whileDown
	}

	testkit.Must(t, open(t, newer).Close())
	whileUp, whileDown := run(older)
	testkit.WantError(t, whileUp, "bookie b (b:3181)")
	testkit.WantError(t, whileDown, "bookie b (b:3181, down)")
	testkit.Must(t, errors.Join(run(newer)))

	empty := older
	empty.ID, empty.Dir = "", t.TempDir()
	for _, config := range []bookie.Config{older, empty} {
		before := contentsOf(t, config.Dir)
		_, err = bookie.Open(ctx, config)
		if testkit.WantError(t, err, "the cluster uses format version 2"); !maps.Equal(before, contentsOf(t, config.Dir)) {
			t.Fatal("the directory was changed")
		}
	}
}
