package grpcwire

import (
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"
)

// Buffers has a size for each power of two, and does not clear them: whoever takes one fills it.
// gRPC's own pool clears every one, and a whole MiB for anything over 32 KiB.
var Buffers mem.BufferPool = new(bufferPool)

type bufferPool [bits.UintSize]sync.Pool

func (p *bufferPool) Get(size int) *[]byte {
	class := bits.Len(uint(max(size, 1) - 1))
	buffer, _ := p[class].Get().(*[]byte)
	if buffer == nil {
		return new(make([]byte, size, 1<<class))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) {
	if size := cap(*buffer); size > 0 {
		p[bits.Len(uint(size))-1].Put(buffer)
	}
}
