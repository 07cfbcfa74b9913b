package vfs

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openDirect returns nil on a file system without direct I/O.
func openDirect(path string) *os.File {
	file, _ := openPlain(path, syscall.O_DIRECT)
	return file
}

func reserve(file *os.File, size int64) error { return syscall.Fallocate(int(file.Fd()), 0, 0, size) }

func uncache(file *os.File, offset, size int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, size, unix.FADV_DONTNEED)
}

func prefetch(file *os.File, offset, size int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, size, unix.FADV_WILLNEED)
}

func adviseHugePages(memory []byte) { _ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) }

// syncData skips timestamps, which a full fsync would also write.
func syncData(file *os.File) error {
	for {
		err := syscall.Fdatasync(int(file.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &os.PathError{Op: "fdatasync", Path: file.Name(), Err: err}
		}
	}
}

// ReserveAhead allocates so many bytes of a sparse file from its first hole on, where it can. They read as zeros still.
func ReserveAhead(path string, bytes int64) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	size, _ := file.Seek(0, io.SeekEnd)
	if hole, err := file.Seek(0, unix.SEEK_HOLE); err == nil && hole < size {
		_ = syscall.Fallocate(int(file.Fd()), 0, hole, min(bytes, size-hole))
	}
}
