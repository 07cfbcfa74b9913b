package vfs

import (
	"errors"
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
