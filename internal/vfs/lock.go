package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// LockDir creates a data directory if need be, and keeps other servers out of it
// until the result is closed or the process ends.
func LockDir(path string) (io.Closer, error) {
	if _, err := OpenDir(path); err != nil {
		return nil, notWritable(path, err)
	}
	file, err := os.OpenFile(filepath.Join(path, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, notWritable(path, err)
	}
	if err := claim(file); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("data directory %s %w", path, err)
	}
	return file, nil
}

func claim(lock *os.File) error {
	err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		holder := ""
		text, _ := io.ReadAll(io.LimitReader(lock, 32))
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			holder = fmt.Sprintf(" (process %d)", pid)
		}
		return fmt.Errorf("is locked by another server%s; stop it, or choose another with --data-dir", holder)
	}
	if err != nil {
		return fmt.Errorf("cannot be locked: %w", err)
	}
	if _, err := lock.WriteAt(fmt.Appendf(nil, "%-10d\n", os.Getpid()), 0); err != nil {
		return fmt.Errorf("is not writable: %w", err)
	}
	return nil
}

func notWritable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("data directory %s is not writable: %w", path, err)
}
