package crashfs

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/varve-io/varve/internal/vfs"
)

func contents(dir *Dir, name string) ([]byte, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
}

func TestOnlySyncedThingsAreSafe(t *testing.T) {
	synced, unsynced := bytes.Repeat([]byte("s"), 700), bytes.Repeat([]byte("u"), 4000)
	dir := New()
	err := vfs.WriteFile(dir, "a", synced)
	a, _ := dir.Open("a")
	_, writeErr := a.WriteAt(unsynced, int64(len(synced)))
	unnamed, createErr := dir.Create("b")
	if err := errors.Join(err, writeErr, createErr, unnamed.Sync()); err != nil {
		t.Fatal(err)
	}

	for _, dropped := range []*Dir{dir.Reboot(DropAll, nil), dir.Reboot(KeepAll, nil).Reboot(DropAll, nil)} {
		if got, _ := contents(dropped, "a"); !bytes.Equal(got, synced) {
			t.Errorf("dropping leaves %d bytes", len(got))
		}
		if _, err := contents(dropped, "b"); err == nil {
			t.Error("a file survived though its directory was not synced")
		}
	}
	torn, _ := contents(dir.Reboot(Tear, rand.New(rand.NewPCG(1, 1))), "a")
	if !bytes.HasPrefix(torn, synced) || bytes.HasPrefix(unsynced, torn[len(synced):]) {
		t.Errorf("tearing leaves %q", torn)
	}
	if err := a.Sync(); !errors.Is(err, ErrPowerCut) {
		t.Errorf("a sync after the cut gives %v", err)
	}
}
