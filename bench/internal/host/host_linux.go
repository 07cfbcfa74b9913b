package host

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// CPUSeconds is the user and system time that a process has used.
func CPUSeconds(pid int) float64 {
	const userField, systemField, ticksPerSecond = 11, 12, 100
	// Fields are counted from after the process's name, which may hold spaces.
	stat := read("/proc/%d/stat", pid)
	stat = stat[strings.LastIndexByte(stat, ')')+1:]
	return (number(stat, userField) + number(stat, systemField)) / ticksPerSecond
}

// ResidentBytes is a process's resident memory.
func ResidentBytes(pid int) float64 {
	return number(labelled(read("/proc/%d/status", pid), "VmRSS"), 0) * 1024
}

// PeakResidentBytes is the most resident memory that a process has had.
func PeakResidentBytes(pid int) float64 {
	return number(labelled(read("/proc/%d/status", pid), "VmHWM"), 0) * 1024
}

// RecountedBytes is how much of a process's resident memory is counted again for being mapped again.
// Java's ZGC maps its heap three times before version 21.
func RecountedBytes(pid int) float64 {
	counted := number(labelled(read("/proc/%d/status", pid), "RssShmem"), 0)
	if counted == 0 {
		return 0
	}
	return max(0, counted-number(labelled(read("/proc/%d/smaps_rollup", pid), "Pss_Shmem"), 0)) * 1024
}

// WrittenBytes is what a process has caused to be written to storage.
func WrittenBytes(pid int) float64 {
	return number(labelled(read("/proc/%d/io", pid), "write_bytes"), 0)
}

// ReadBytes is what a process has caused to be read from storage, and so not from the page cache.
func ReadBytes(pid int) float64 {
	return number(labelled(read("/proc/%d/io", pid), "read_bytes"), 0)
}

// LoadAverage is that of the last minute.
func LoadAverage() float64 { return number(read("/proc/loadavg"), 0) }

func evict(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

// DeviceWrittenBytes is what all processes have written to the block device under dir.
func DeviceWrittenBytes(dir string) float64 {
	const sectorsWrittenField, sectorBytes = 6, 512
	return number(read("/sys/dev/block/%s/stat", deviceOf(dir)), sectorsWrittenField) * sectorBytes
}

// MemoryBytes is the machine's memory.
func MemoryBytes() float64 { return number(labelled(read("/proc/meminfo"), "MemTotal"), 0) * 1024 }

// CPUModel names the processor.
func CPUModel() string { return cmp.Or(labelled(read("/proc/cpuinfo"), "model name"), "unknown CPU") }

// FileSystem is the type of the file system of dir.
func FileSystem(dir string) string {
	device := deviceOf(dir)
	for line := range strings.Lines(read("/proc/self/mountinfo")) {
		mount, source, _ := strings.Cut(line, " - ")
		if fields := strings.Fields(mount); len(fields) > 2 && fields[2] == device {
			kind, _, _ := strings.Cut(source, " ")
			return kind
		}
	}
	return "an unknown file system"
}

// SettleDisk finishes pending writes and deletions, which would otherwise slow down
// whatever is measured next.
func SettleDisk() { unix.Sync() }

// SleepUntil is precise to tens of microseconds. An idle Go program's timers are up
// to a millisecond late, which would count as a server's latency.
func SleepUntil(deadline time.Time) {
	for left := time.Until(deadline); left > 0; left = time.Until(deadline) {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(left.Nanoseconds())), nil)
	}
}

// DieWithParent has the kernel end a child even if its parent is killed outright.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

func deviceOf(dir string) string {
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))
}

// read is empty for a file that cannot be read, which ends as NaN.
func read(pathFormat string, args ...any) string {
	data, _ := os.ReadFile(fmt.Sprintf(pathFormat, args...))
	return string(data)
}

// labelled finds the value in a line of the form "label: value".
func labelled(text, label string) string {
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == label {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func number(text string, field int) float64 {
	if fields := strings.Fields(text); field < len(fields) {
		if value, err := strconv.ParseFloat(fields[field], 64); err == nil {
			return value
		}
	}
	return math.NaN()
}
