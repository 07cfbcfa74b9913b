package segment

import (
	"testing"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func recordsOf(first int64, count, bytes int) (records []Record) {
	for id := first; id < first+int64(count); id++ {
		e := ledger.Entry{Ledger: 7, ID: id, LastConfirmed: first - 1, Data: make([]byte, bytes)}
		e.Seal()
		records = append(records, Record{KindEntry, e})
	}
	return records
}

func newLog(t testing.TB, dir vfs.Dir) (Files, *Writer) {
	files, err := Create(dir, Identity{}, Limbo{})
	must(t, err)
	resumed, err := files.Resume(replay(nil))
	must(t, err)
	return files, resumed.Writer
}

func TestPaddingIsPartOfItsGroupAndHoldsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		harm    func(file vfs.File, padded Group) error
		records int
		torn    bool
	}{
		"whole": {func(vfs.File, Group) error { return nil }, 3, false},
		"rotten": {func(file vfs.File, padded Group) error {
			_, err := file.WriteAt([]byte{0xff}, padded.Records[0].At.Offset-1)
			return err
		}, 3, false},
		"cut short": {func(file vfs.File, padded Group) error { return file.Truncate(padded.End.Offset - 1) }, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := crashfs.New()
			files, w := newLog(t, dir)
			var groups []Group
			for id, bytes := range []int{10, 100_000, 10} {
				group, err := w.Append(recordsOf(int64(id), 1, bytes))
				must(t, err)
				if groups = append(groups, group); (group.End.Offset%4096 == 0) != (bytes > 10) {
					t.Fatalf("a group of %d bytes ends at %d", bytes, group.End.Offset)
				}
			}
			file, err := dir.Open(FileName(1))
			must(t, err)
			must(t, c.harm(file, groups[1]))

			records, torn := 0, false
			again := replay(func(g Group) error { records += len(g.Records); return nil })
			again.Torn = func(error) error { torn = true; return nil }
			if _, err := files.Resume(again); err != nil || records != c.records || torn != c.torn {
				t.Errorf("found %d records, torn %v, %v", records, torn, err)
			}
		})
	}
}

func TestExpectedRunsReadAsAnyOthers(t *testing.T) {
	for _, bytes := range []int{100, 70_000} {
		dir, err := vfs.OpenDir(t.TempDir())
		must(t, err)
		files, w := newLog(t, dir)
		var runs []Run
		for id := range int64(6) {
			group, err := w.Append(recordsOf(id, 1, bytes))
			must(t, err)
			runs = append(runs, Run{First: id, Count: 1, At: group.Records[0].At, Bytes: group.Records[0].Bytes})
		}
		must(t, w.Close())
		for _, expected := range [][]Run{runs, runs[1:3], {runs[0], runs[5]}, {runs[4], runs[2]}} {
			r := files.NewReader()
			r.Expect(expected)
			for _, run := range runs {
				if entries, err := r.Read(7, run, run.First); err != nil || len(entries[0].Data) != bytes {
					t.Errorf("entry %d of %d bytes, expecting %v: %v", run.First, bytes, expected, err)
				}
			}
			r.Close()
		}
	}
}
