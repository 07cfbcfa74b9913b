package vfs

import (
	"slices"
	"unsafe"
)

const (
	blockBytes    = 4 << 10
	hugePageBytes = 2 << 20
	bufferBytes   = 2 * hugePageBytes
	// Below directFromBytes the page cache costs little, and keeps the data at hand for readers.
	directFromBytes = 64 << 10
)

// Appender writes to the end of a file and syncs it. A large write goes around the page
// cache, since filling that costs more CPU than all else that a server does with a byte.
type Appender struct {
	file File
	// buffer is for the file from start, a block boundary. Its first held bytes are there already.
	// It is a huge one from the first large write on.
	buffer []byte
	start  int64
	held   int
	err    error
}

// Padding is how many bytes to add to a write of size bytes at offset, so that it ends with a block.
// A large write is then one transfer, and so is the next. A small one gets none.
func Padding(offset int64, size int) int {
	if size < directFromBytes {
		return 0
	}
	return int(-(offset + int64(size)) & (blockBytes - 1))
}

var zeroes [blockBytes]byte

// Pad appends less than a block of zeroes.
func (a *Appender) Pad(size int) { a.Append(zeroes[:size]) }

// Reset appends to a file from the given offset.
func (a *Appender) Reset(file File, offset int64) {
	held := int(offset % blockBytes)
	*a = Appender{file: file, buffer: slices.Grow(a.buffer[:0], held)[:held], start: offset - int64(held), held: held}
}

// newHugeBuffer is contiguous in physical memory if the kernel agrees, which makes a
// direct write a few large transfers and not a thousand small ones.
func newHugeBuffer() []byte {
	memory := make([]byte, bufferBytes+hugePageBytes)
	skip := -uintptr(unsafe.Pointer(&memory[0])) % hugePageBytes
	memory = memory[skip : skip+bufferBytes : skip+bufferBytes]
	adviseHugePages(memory)
	return memory
}

// Append leaves any error for Sync to report.
func (a *Appender) Append(data []byte) {
	if len(a.buffer)+len(data) >= directFromBytes && cap(a.buffer) != bufferBytes {
		a.buffer = append(newHugeBuffer()[:0], a.buffer...)
	}
	for len(data) > 0 {
		taken := min(bufferBytes-len(a.buffer), len(data))
		if a.buffer, data = append(a.buffer, data[:taken]...), data[taken:]; len(a.buffer) == bufferBytes {
			a.writeBlocks()
		}
	}
}

// writeBlocks leaves less than a block in the buffer.
func (a *Appender) writeBlocks() {
	first, whole := 0, len(a.buffer)-len(a.buffer)%blockBytes
	if a.err == nil && a.held > 0 {
		// Bytes that are synced already are never written again.
		first = blockBytes
		_, a.err = a.file.WriteAt(a.buffer[a.held:first], a.start+int64(a.held))
	}
	if a.err == nil {
		a.err = a.file.WriteBlocks(a.buffer[first:whole], a.start+int64(first))
	}
	a.buffer, a.start, a.held = append(a.buffer[:0], a.buffer[whole:]...), a.start+int64(whole), 0
}

// Sync makes everything appended durable. After an error it never succeeds.
func (a *Appender) Sync() error {
	if len(a.buffer) >= directFromBytes {
		a.writeBlocks()
	}
	if a.err == nil && len(a.buffer) > a.held {
		_, a.err = a.file.WriteAt(a.buffer[a.held:], a.start+int64(a.held))
		a.held = len(a.buffer)
	}
	if a.err == nil {
		a.err = a.file.Sync()
	}
	return a.err
}
