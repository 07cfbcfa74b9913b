package batch

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// maxPlainBytes bounds what a payload may decompress to.
const maxPlainBytes = 32 << 20

// The decoder holds no state between calls, and is costly to make.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(maxPlainBytes))
})

// greatestRatios is the most that each codec can shrink anything by, so that a false claim of size costs no memory.
var greatestRatios = map[pulsarpb.Metadata_Compression]uint64{
	pulsarpb.Metadata_LZ4: 256, pulsarpb.Metadata_ZLIB: 1040, pulsarpb.Metadata_ZSTD: 32 << 10, pulsarpb.Metadata_SNAPPY: 32,
}

func decompress(codec pulsarpb.Metadata_Compression, body []byte, plainBytes uint64) (plain []byte, err error) {
	if codec == pulsarpb.Metadata_NONE {
		return body, nil
	}
	if plainBytes > maxPlainBytes {
		return nil, fmt.Errorf("the message decompresses to %d bytes; the limit is %d", plainBytes, maxPlainBytes)
	}
	if ratio, known := greatestRatios[codec]; !known {
		return nil, fmt.Errorf("cannot decompress the message (%v): the codec is unknown", codec)
	} else if plainBytes > ratio*uint64(len(body)) {
		return nil, fmt.Errorf("cannot decompress the message (%v): %d bytes cannot hold the %d that it claims", codec, len(body), plainBytes)
	}
	plain = make([]byte, plainBytes)
	size := 0
	switch codec {
	case pulsarpb.Metadata_LZ4:
		size, err = lz4.UncompressBlock(body, plain)
	case pulsarpb.Metadata_ZLIB:
		var reader io.Reader
		if reader, err = zlib.NewReader(bytes.NewReader(body)); err == nil {
			size, err = io.ReadFull(reader, plain)
		}
	case pulsarpb.Metadata_ZSTD:
		var decoder *zstd.Decoder
		if decoder, err = zstdDecoder(); err == nil {
			plain, err = decoder.DecodeAll(body, plain[:0])
			size = len(plain)
		}
	case pulsarpb.Metadata_SNAPPY:
		if size, err = snappy.DecodedLen(body); err == nil && size == len(plain) {
			plain, err = snappy.Decode(plain, body)
		}

	}
	if err == nil && uint64(size) != plainBytes {
		err = fmt.Errorf("it has %d bytes, and claims %d", size, plainBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot decompress the message (%v): %w", codec, err)
	}
	return plain, nil
}
