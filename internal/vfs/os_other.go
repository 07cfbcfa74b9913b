//go:build !linux

package vfs

import "os"

func openDirect(string) *os.File { return nil }

func adviseHugePages([]byte) {}

// syncData relies on os.File.Sync, which on macOS is F_FULLFSYNC: a plain fsync
// there leaves the data in the drive's cache.
func syncData(file *os.File) error { return file.Sync() }
