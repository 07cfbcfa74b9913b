package host

import (
	"math"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// CPUSeconds is known only on Linux.
func CPUSeconds(int) float64 { return math.NaN() }

// PeakResidentBytes is known only on Linux.
func PeakResidentBytes(int) float64 { return math.NaN() }

// ResidentBytes is known only on Linux.
func ResidentBytes(int) float64 { return math.NaN() }

// RecountedBytes is known only on Linux.
func RecountedBytes(int) float64 { return math.NaN() }

// WrittenBytes is known only on Linux.
func WrittenBytes(int) float64 { return math.NaN() }

// ReadBytes is known only on Linux.
func ReadBytes(int) float64 { return math.NaN() }

// LoadAverage is known only on Linux.
func LoadAverage() float64 { return math.NaN() }

func evict(*os.File) error { return nil }

// DeviceWrittenBytes is known only on Linux.
func DeviceWrittenBytes(string) float64 { return math.NaN() }

// MemoryBytes is the machine's memory.
func MemoryBytes() float64 {
	size, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.NaN()
	}
	return float64(size)
}

// CPUModel names the processor.
func CPUModel() string {
	model, err := unix.Sysctl("machdep.cpu.brand_string")
	if err != nil {
		return "unknown CPU"
	}
	return model
}

// FileSystem is the type of the file system of dir.
func FileSystem(dir string) string {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return "an unknown file system"
	}
	return unix.ByteSliceToString(fs.Fstypename[:])
}

// SettleDisk starts pending writes and deletions.
func SettleDisk() { _ = unix.Sync() }

// SleepUntil relies on Go's timers, which kqueue makes precise.
func SleepUntil(deadline time.Time) { time.Sleep(time.Until(deadline)) }

// DieWithParent has no equivalent on macOS.
func DieWithParent() *syscall.SysProcAttr { return nil }
