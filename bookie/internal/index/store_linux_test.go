package index

import (
	"log/slog"
	"path/filepath"
	"syscall"
	"testing"
)

// A write that needs a new block ends the process if the disk has filled since it was measured.
func TestATransactionTakesOnlyRoomThatWasReserved(t *testing.T) {
	files, manifest, written := interleaved(t, 3*txnItems, 2)
	config := Config{Dir: t.TempDir(), Log: files, Logger: slog.New(slog.DiscardHandler)}
	blocks := func() int64 {
		var found syscall.Stat_t
		must(t, syscall.Stat(filepath.Join(config.Dir, "00001.mem"), &found))
		return found.Blocks
	}
	var reserved []int64
	config.BeforeWrite = func() { reserved = append(reserved, blocks()) }
	x, err := Open(config, manifest)
	must(t, err)
	defer func() { must(t, x.Close()) }()
	for _, group := range written {
		x.Add(group)
		must(t, x.Flush())
		// A filesystem may take a block to describe the others.
		if grown := (blocks() - reserved[len(reserved)-1]) * 512; grown > 4096 {
			t.Fatalf("the journal took %d bytes more than it had", grown)
		}
	}
}
