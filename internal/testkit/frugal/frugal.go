// Package frugal checks that a parser allocates in proportion to its input. It imports nothing of
// ours, so that the tests of any package can use it.
package frugal

import (
	"runtime"
	"testing"
)

const (
	// bytesPerByte allows for an empty message of two bytes on the wire that becomes a large struct in a growing slice.
	bytesPerByte = 512
	// slack allows for buffers of a fixed size, and for the fuzzer's own goroutines.
	slack = 1 << 20
)

// Check fails the test if parse allocates more than an input of that size can account for. The allowance
// is added, for a parser that may take a stated amount whatever its input. The whole process is
// counted, so the test must not be parallel.
func Check(t testing.TB, inputBytes, allowance int, parse func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	parse()
	runtime.ReadMemStats(&after)
	if taken, most := after.TotalAlloc-before.TotalAlloc, uint64(inputBytes*bytesPerByte+allowance+slack); taken > most {
		t.Fatalf("%d bytes of input took %d bytes of memory, and at most %d are in proportion", inputBytes, taken, most)
	}
}
