package vfs

import "syscall"

// FreeBytes is what a user who is not root may still write under a path, or zero if that is unknown.
func FreeBytes(path string) int64 {
	var stats syscall.Statfs_t
	if syscall.Statfs(path, &stats) != nil {
		return 0
	}
	return int64(stats.Bavail * uint64(stats.Bsize))
}
