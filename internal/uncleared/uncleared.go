// Package uncleared allocates buffers that are about to be filled, without zeroing them first.
package uncleared

import (
	"strings"
	"unsafe"
)

// Below fromBytes, zeroing costs next to nothing.
const fromBytes = 4 << 10

// Bytes may hold anything that the process has freed. Whoever takes it must pass on only what they have written.
func Bytes(size int) []byte {
	if size < fromBytes {
		return make([]byte, size)
	}
	// This is the standard library's only way to memory that is neither zeroed nor filled.
	var memory strings.Builder
	memory.Grow(size)
	memory.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(memory.String()), size)
}
