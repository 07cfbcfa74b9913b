//go:build !linux

package vfs

import (
	"errors"
	"os"
)

func openDirect(string) *os.File { return nil }

func reserve(*os.File, int64) error { return errors.ErrUnsupported }

func uncache(*os.File, int64, int64) {}

func prefetch(*os.File, int64, int64) {}

func adviseHugePages([]byte) {}

// syncData relies on os.File.Sync, which on macOS is F_FULLFSYNC: a plain fsync
// there leaves the data in the drive's cache.
func syncData(file *os.File) error { return file.Sync() }

// ReserveAhead does nothing here.
func ReserveAhead(string, int64) {}
