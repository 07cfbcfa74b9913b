package batch

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

const (
	// leastCompressedBytes is the smallest batch that is worth trying.
	leastCompressedBytes = 512
	// mostSkipped is how many batches are left as they are, after several in a row have not shrunk.
	mostSkipped = 64
	// mostScratchBytes keeps one large message from pinning its size.
	mostScratchBytes = 512 << 10
)

// Compressor shrinks batches with LZ4, ZSTD or SNAPPY, and tries less often while that gains under an eighth. It is for one goroutine.
type Compressor struct {
	Codec pulsarpb.Metadata_Compression

	scratch       []byte
	skip, backoff int
}

// An encoder holds no state between calls, and is costly to make.
var zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false)) // The options are valid.
	return encoder
})

func (c *Compressor) compress(plain []byte) (smaller []byte) {
	if c == nil || c.Codec == pulsarpb.Metadata_NONE || len(plain) < leastCompressedBytes {
		return nil
	} else if c.skip > 0 {
		c.skip--
		return nil
	}
	room := slices.Grow(c.scratch[:0], s2.MaxEncodedLen(len(plain)))
	if smaller = encode(c.Codec, room, plain); cap(room) <= mostScratchBytes {
		c.scratch = room
	}
	if len(smaller) == 0 || len(smaller) > len(plain)-len(plain)/8 {
		c.backoff = min(2*c.backoff+1, mostSkipped)
		c.skip = c.backoff
		return nil
	}
	c.backoff = 0
	return smaller
}

// encode uses room if that is large enough. It may give nothing for what does not shrink.
func encode(codec pulsarpb.Metadata_Compression, room, plain []byte) []byte {
	switch room = slices.Grow(room, s2.MaxEncodedLen(len(plain))); codec {
	case pulsarpb.Metadata_LZ4:
		size, _ := lz4.CompressBlock(plain, room[:len(plain)], nil) // Zero means that it does not fit.
		return room[:size]
	case pulsarpb.Metadata_ZSTD:
		return zstdEncoder().EncodeAll(plain, room)
	case pulsarpb.Metadata_SNAPPY:
		return s2.EncodeSnappy(room, plain)
	}
	return nil
}
