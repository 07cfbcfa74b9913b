package vfs

import (
	"errors"
	"io"
	"unsafe"

	"github.com/varve-io/varve/internal/uncleared"
)

// Prefetch starts reading a part of a file into the page cache, where that can be done, and does not wait.
func Prefetch(file File, offset int64, size int) {
	if onDisk, ok := file.(*osFile); ok && size > 0 {
		prefetch(onDisk.File, offset, int64(size))
	}
}

// Read returns less than size only at the file's end, or with an error.
func Read(file File, offset int64, size int) ([]byte, error) {
	data := uncleared.Bytes(size)
	n, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n:n], err
}

// ReadUncached is Read for what is large and unlikely to be in the page cache. Where it can, it
// goes around that, which spares a copy and evicts nothing.
func ReadUncached(file File, offset int64, size int) ([]byte, error) {
	onDisk, ok := file.(*osFile)
	if !ok || size < directFromBytes || onDisk.directly() == nil {
		return Read(file, offset, size)
	}
	before := int(offset % blockBytes)
	blocks := uncleared.Bytes((before + size + blockBytes - 1) / blockBytes * blockBytes)
	// Go aligns so large an allocation, but does not promise to.
	if uintptr(unsafe.Pointer(&blocks[0]))%blockBytes == 0 {
		// A read that meets the file's end goes on from an odd offset, which may fail.
		if n, _ := onDisk.direct.ReadAt(blocks, offset-int64(before)); n >= before+size {
			return blocks[before : before+size : before+size], nil
		}
	}
	return Read(file, offset, size)
}
