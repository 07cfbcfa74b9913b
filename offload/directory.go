package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/varve-io/varve/internal/vfs"
)

const (
	unfinishedSuffix = ".part"
	// markName is a file in each allowed directory. Without it, a mount that is absent would pass for one that
	// has lost its objects, and new ones would go to the disk below.
	markName = "varve-offload"
)

// syncBytes keeps one large flush from holding up a bookie on the same disk.
const syncBytes = 8 << 20

// directory is a Store of files below a path.
type directory struct {
	base string
	// root is base, or above it. The mark is in one of the two, or between them.
	root string
}

func (d directory) path(key string) string { return filepath.Join(d.base, filepath.FromSlash(key)) }

func (d directory) mark() error {
	dir, err := vfs.OpenDir(d.base)
	if err != nil {
		return explainFile(err)
	}
	file, err := os.OpenFile(dir.Path(markName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return explainFile(err)
	}
	return cmp.Or(file.Close(), dir.Sync())
}

func (d directory) checkMounted() error {
	for dir := d.base; dir != "/" && len(dir) >= len(d.root); dir = filepath.Dir(dir) {
		if info, err := os.Stat(filepath.Join(dir, markName)); err == nil && !info.IsDir() {
			return nil
		}
	}
	return fmt.Errorf("%s is not mounted, or is not the directory that it was; if it is, create an empty file %s in it", d.base, markName)
}

func (d directory) Put(ctx context.Context, key string, _ int64, write func(io.Writer) error) error {
	if err := d.checkMounted(); err != nil {
		return err
	}
	dir, err := vfs.OpenDir(d.path(path.Dir(key)))
	if err != nil {
		return explainFile(err)
	}
	name := path.Base(key)
	file, err := os.OpenFile(dir.Path(name+unfinishedSuffix), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return explainFile(err)
	}
	if err = write(&syncingWriter{ctx: ctx, file: file}); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = dir.Remove(name + unfinishedSuffix) // The disk may be full.
		return err
	}
	return cmp.Or(dir.Rename(name+unfinishedSuffix, name), dir.Sync())
}

type syncingWriter struct {
	ctx      context.Context
	file     *os.File
	unsynced int
}

func (w *syncingWriter) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	if w.unsynced += n; err == nil && w.unsynced >= syncBytes {
		w.unsynced, err = 0, w.file.Sync()
	}
	return n, cmp.Or(err, w.ctx.Err())
}

func explainFile(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EROFS) {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

func (d directory) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if size, err := d.Size(ctx, key); err != nil || offset+length > size {
		return nil, cmp.Or(err, errTooShort(offset, length))
	}
	file, err := os.Open(d.path(key))
	if err != nil {
		return nil, err
	}
	return readCloser{io.NewSectionReader(file, offset, length), file.Close}, nil
}

func (d directory) Size(_ context.Context, key string) (int64, error) {
	info, err := os.Stat(d.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, cmp.Or(d.checkMounted(), ErrMissing)
	} else if err != nil {
		return 0, explainFile(err)
	}
	return info.Size(), nil
}

func (d directory) Remove(_ context.Context, key string) error {
	if err := d.checkMounted(); err != nil {
		return err
	}
	for _, name := range []string{key + unfinishedSuffix, key} {
		if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return explainFile(err)
		}
	}
	// Only folders that are empty can go. A Put that loses its own to this is retried.
	for folder := path.Dir(key); folder != "." && syscall.Rmdir(d.path(folder)) == nil; {
		folder = path.Dir(folder)
	}
	return nil
}

func (d directory) List(_ context.Context, folder string) (listed []Listed, err error) {
	files, err := os.ReadDir(d.path(folder))
	if errors.Is(err, fs.ErrNotExist) && folder != "" {
		return nil, nil
	}
	for _, file := range files {
		if file.IsDir() {
			listed = append(listed, Listed{Key: folder + file.Name() + "/"})
		} else if info, err := file.Info(); err == nil && !strings.HasSuffix(file.Name(), unfinishedSuffix) {
			listed = append(listed, Listed{folder + file.Name(), info.Size()})
		}
	}
	return listed, err
}
