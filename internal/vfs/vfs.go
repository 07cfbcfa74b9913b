// Package vfs is the file layer under a bookie's log, narrow enough that a test
// can replace it with one that loses power.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Dir is one flat directory. A file's bytes are durable after its Sync, and its
// name after the directory's.
type Dir interface {
	// Create makes an empty file, replacing any of that name.
	Create(name string) (File, error)
	Open(name string) (File, error)
	Rename(from, to string) error
	// Remove leaves the file readable to whoever has it open.
	Remove(name string) error
	// List returns the names in order.
	List() ([]string, error)
	Sync() error
	// Path names a file for people.
	Path(name string) string
}

// File is an open file of a Dir.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// WriteBlocks is WriteAt for data whose offset, size and address are all multiples of
	// 4 KiB. Where it can, it goes around the page cache. It needs Sync all the same.
	WriteBlocks(data []byte, offset int64) error
	Sync() error
}

// WriteFile durably replaces a file: after a crash it is whole, or as it was.
func WriteFile(dir Dir, name string, data []byte) error {
	temporary := name + ".tmp"
	file, err := dir.Create(temporary)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := dir.Rename(temporary, name); err != nil {
		return err
	}
	return dir.Sync()
}

// Uncache drops a part of a file from the page cache, where that can be done.
func Uncache(file File, offset, size int64) {
	if onDisk, ok := file.(*osFile); ok && size > 0 {
		uncache(onDisk.File, offset, size)
	}
}

// OpenDir returns a real directory, durably creating it and its parents if need be.
func OpenDir(path string) (Dir, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		if _, err := OpenDir(filepath.Dir(path)); err != nil {
			return nil, err
		}
		if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		return osDir(path), osDir(filepath.Dir(path)).Sync()
	} else if err != nil {
		return nil, err
	}
	return osDir(path), nil
}

type osDir string

func (d osDir) Path(name string) string { return filepath.Join(string(d), name) }

func (d osDir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_TRUNC) }

func (d osDir) Open(name string) (File, error) { return d.open(name, 0) }

func (d osDir) open(name string, flags int) (File, error) {
	file, err := openPlain(d.Path(name), flags)
	if err != nil {
		return nil, err
	}
	return &osFile{File: file}, nil
}

// openPlain is os.OpenFile without its four system calls to find out that a file cannot be polled.
func openPlain(path string, flags int) (*os.File, error) {
	for {
		fd, err := syscall.Open(path, os.O_RDWR|syscall.O_CLOEXEC|flags, 0o600)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if !errors.Is(err, syscall.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func (d osDir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }

func (d osDir) Remove(name string) error { return os.Remove(d.Path(name)) }

func (d osDir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (d osDir) Sync() error {
	file, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

type osFile struct {
	*os.File
	direct      *os.File
	triedDirect bool
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// directly is nil where there is no direct I/O.
func (f *osFile) directly() *os.File {
	if !f.triedDirect {
		f.direct, f.triedDirect = openDirect(f.Name()), true
	}
	return f.direct
}

func (f *osFile) WriteBlocks(data []byte, offset int64) error {
	if f.directly() != nil {
		if _, err := f.direct.WriteAt(data, offset); !errors.Is(err, syscall.EINVAL) {
			return err
		}
		// This file system wants larger blocks.
		f.closeDirect()
	}
	_, err := f.WriteAt(data, offset)
	return err
}

func (f *osFile) closeDirect() {
	if f.direct != nil {
		_ = f.direct.Close() // It buffers nothing.
		f.direct = nil
	}
}

func (f *osFile) Sync() error { return syncData(f.File) }

func (f *osFile) Close() error {
	f.closeDirect()
	return f.File.Close()
}
