// Package host reads what the operating system knows about the machine and its
// processes. A figure that it cannot give is NaN.
package host

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// FreeBytes is the space left on the file system of dir.
func FreeBytes(dir string) (int64, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return 0, fmt.Errorf("cannot find the free space of %s: %w", dir, err)
	}
	return int64(fs.Bavail * uint64(fs.Bsize)), nil
}

// Kernel names the operating system, its release and the architecture.
func Kernel() string {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return "unknown system"
	}
	text := unix.ByteSliceToString
	return text(name.Sysname[:]) + " " + text(name.Release[:]) + " " + text(name.Machine[:])
}
