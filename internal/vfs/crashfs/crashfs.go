// Package crashfs is a vfs.Dir in memory that can lose power. It is for tests:
// killing a process proves little about durability, since the page cache survives.
package crashfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/varve-io/varve/internal/vfs"
)

// ErrPowerCut is what every operation returns once the power is gone.
var ErrPowerCut = errors.New("the power is cut")

// Loss is what a power cut does to writes that were not synced.
type Loss int

const (
	// DropAll loses all of them.
	DropAll Loss = iota
	// KeepAll keeps all of them, as when only the process dies.
	KeepAll
	// Tear keeps, loses or garbles each sector on its own, and leaves any length.
	Tear
)

func (l Loss) String() string { return [...]string{"drop", "keep", "tear"}[l] }

const sectorBytes = 512

// Dir is a directory with a power switch.
type Dir struct {
	mu      sync.Mutex
	names   map[string]*inode
	durable map[string]*inode // The names as of the last Sync.
	steps   int
	cutAt   int // Zero for never.
	cut     bool
	onCut   func()
}

type inode struct {
	data, synced []byte
	cleanBytes   int // data and synced agree below this.
}

// New returns an empty directory.
func New() *Dir { return &Dir{names: map[string]*inode{}, durable: map[string]*inode{}} }

// CutAt cuts the power in place of the nth change or sync from now, counted from 1.
// onCut, if not nil, runs at that instant and must not use the directory.
func (d *Dir) CutAt(n int, onCut func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cutAt, d.onCut = d.steps+n, onCut
}

// WasCut reports whether the power is gone.
func (d *Dir) WasCut() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cut
}

// Reboot cuts the power if it is still on, and returns the disk as the next boot finds it.
func (d *Dir) Reboot(loss Loss, random *rand.Rand) *Dir {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cut = true
	names := d.durable
	if loss == KeepAll || loss == Tear && random.IntN(2) == 0 {
		names = d.names
	}
	next := New()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		next.names[name] = names[name].afterCut(loss, random)
	}
	next.durable = maps.Clone(next.names)
	if loss == KeepAll {
		// Nothing has reached the disk that had not before.
		clear(next.durable)
		for name, file := range d.durable {
			if next.durable[name] = next.names[name]; file != d.names[name] {
				next.durable[name] = file.afterCut(loss, random)
			}
		}
	}
	return next
}

func (n *inode) afterCut(loss Loss, random *rand.Rand) *inode {
	if loss == KeepAll {
		return &inode{data: slices.Clone(n.data), synced: slices.Clone(n.synced), cleanBytes: n.cleanBytes}
	}
	data := slices.Clone(n.synced)
	if loss == Tear {
		data = n.torn(random)
	}
	return &inode{data: data, synced: slices.Clone(data), cleanBytes: len(data)}
}

func (n *inode) torn(random *rand.Rand) []byte {
	size := len(n.data)
	if random.IntN(2) == 0 {
		shorter, longer := min(len(n.data), len(n.synced)), max(len(n.data), len(n.synced))
		size = shorter + random.IntN(longer-shorter+1)
	}
	data := make([]byte, size)
	copy(data, n.synced)
	for at := n.cleanBytes; at < min(size, len(n.data)); {
		end := min((at/sectorBytes+1)*sectorBytes, size, len(n.data))
		switch random.IntN(5) {
		case 0: // The sector never left memory.
		case 1:
			for i := at; i < end; i++ {
				data[i] = byte(random.Uint32())
			}
		default:
			copy(data[at:end], n.data[at:end])
		}
		at = end
	}
	return data
}

// change runs one step that alters the disk, unless the power goes first.
func (d *Dir) change(apply func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.steps++; d.steps == d.cutAt && !d.cut {
		d.cut = true
		if d.onCut != nil {
			d.onCut()
		}
	}
	if d.cut {
		return ErrPowerCut
	}
	return apply()
}

func (d *Dir) look(read func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cut {
		return ErrPowerCut
	}
	return read()
}

// Path implements vfs.Dir.
func (*Dir) Path(name string) string { return name }

// Create implements vfs.Dir.
func (d *Dir) Create(name string) (vfs.File, error) {
	created := &inode{}
	return file{d, created}, d.change(func() error {
		d.names[name] = created
		return nil
	})
}

// Open implements vfs.Dir.
func (d *Dir) Open(name string) (vfs.File, error) {
	opened := file{dir: d}
	err := d.look(func() error {
		if opened.inode = d.names[name]; opened.inode == nil {
			return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		return nil
	})
	return opened, err
}

// Rename implements vfs.Dir.
func (d *Dir) Rename(from, to string) error {
	return d.change(func() error {
		if d.names[from] == nil {
			return &fs.PathError{Op: "rename", Path: from, Err: fs.ErrNotExist}
		}
		d.names[to] = d.names[from]
		delete(d.names, from)
		return nil
	})
}

// Remove implements vfs.Dir.
func (d *Dir) Remove(name string) error {
	return d.change(func() error {
		if d.names[name] == nil {
			return &fs.PathError{Op: "remove", Path: name, Err: fs.ErrNotExist}
		}
		delete(d.names, name)
		return nil
	})
}

// List implements vfs.Dir.
func (d *Dir) List() (names []string, err error) {
	err = d.look(func() error {
		names = slices.Sorted(maps.Keys(d.names))
		return nil
	})
	return names, err
}

// Sync implements vfs.Dir.
func (d *Dir) Sync() error {
	return d.change(func() error {
		d.durable = maps.Clone(d.names)
		return nil
	})
}

type file struct {
	dir *Dir
	*inode
}

func (f file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.dir.look(func() error {
		if n = copy(p, f.data[min(int(offset), len(f.data)):]); n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.dir.change(func() error {
		f.cleanBytes = min(f.cleanBytes, int(offset))
		f.resize(max(len(f.data), int(offset)+len(p)))
		n = copy(f.data[offset:], p)
		return nil
	})
	return n, err
}

func (f file) WriteBlocks(data []byte, offset int64) error {
	_, err := f.WriteAt(data, offset)
	return err
}

func (f file) Truncate(size int64) error {
	return f.dir.change(func() error {
		f.cleanBytes = min(f.cleanBytes, int(size))
		f.resize(int(size))
		return nil
	})
}

func (n *inode) resize(size int) {
	n.data = append(n.data[:min(size, len(n.data))], make([]byte, max(0, size-len(n.data)))...)
}

func (f file) Size() (size int64, err error) {
	err = f.dir.look(func() error {
		size = int64(len(f.data))
		return nil
	})
	return size, err
}

func (f file) Sync() error {
	return f.dir.change(func() error {
		f.synced = append(f.synced[:f.cleanBytes], f.data[f.cleanBytes:]...)
		f.cleanBytes = len(f.data)
		return nil
	})
}

func (file) Close() error { return nil }
