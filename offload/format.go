package offload

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sort"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/objectpb"
)

// An object is a mark, blocks, an index and a trailer, big-endian.
//
//	mark      0  7 bytes  "VARVOBJ"
//	          7  u8       format version
//	          8  u32      CRC-32C of those 8 bytes
//
//	block     0  u32      CRC-32C of the rest of the block
//	          4  u32      codec; 0: none, 1: zstd
//	          8  u32      size of the body as it is stored
//	         12  u32      entry count
//	         16  i64      ledger
//	         24  i64      id of the first entry
//	         32  ...      the body: for each entry a u32 size and the entry as bookies keep it
//
//	index        ...      varve.object.v1.Index
//
//	trailer   0  u32      size of the index
//	          4  u32      CRC-32C of the index and its size
//	          8  12 bytes the mark again
//
// Every later version ends with such a mark too. It has a checksum of its own, so a reader tells a newer
// version from a damaged one with nothing else to go by. The first mark only says what the file is, and is not read.
const (
	magic            = "VARVOBJ"
	markBytes        = len(magic) + 1 + 4
	blockHeaderBytes = 32
	trailerBytes     = 8 + markBytes

	codecNone, codecZstd = 0, 1
)

// FormatVersion is that of the objects which this binary writes.
const FormatVersion = 1

// A block ends with the entry that brings it to either of the first two.
const (
	blockBytes    = 1 << 20
	blockEntries  = 4096
	maxPlainBytes = blockBytes + 4 + ledger.MaxEntryBytes
	maxIndexBytes = 128 << 20
	// maxStart is beyond any topic, and leaves room to count on from.
	maxStart = 1 << 62
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Neither holds state between calls, and both are costly to make. Their options cannot be refused.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(blockBytes), zstd.WithEncoderConcurrency(parallelUploads))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(maxPlainBytes))
		return decoder
	})
)

func appendMark(to []byte, version byte) []byte {
	to = append(append(to, magic...), version)
	return binary.BigEndian.AppendUint32(to, crc32.Checksum(to[len(to)-len(magic)-1:], castagnoli))
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ledger.ErrCorrupt, fmt.Sprintf(format, args...))
}

// encoder writes the same bytes for the same entries, however they are handed to it. So an
// upload that timed out, and lands after all, cannot spoil the one that replaced it.
type encoder struct {
	to       io.Writer
	index    *objectpb.Index
	compress bool

	block, packed  []byte
	last           []byte // The envelope of the last entry.
	first, entries int64  // Of the block.
}

func newEncoder(to io.Writer, about *objectpb.Index, compress bool) (*encoder, error) {
	_, err := to.Write(appendMark(nil, FormatVersion))
	return &encoder{to: to, index: about, compress: compress, block: make([]byte, blockHeaderBytes)}, err
}

func (e *encoder) add(data []byte) error {
	_, payload, err := entry.Parse(data)
	if err != nil {
		return fmt.Errorf("entry %d: %w", e.first+e.entries, err)
	}
	if e.last = data[:len(data)-len(payload)]; e.index.FirstEnvelope == nil {
		e.index.FirstEnvelope = slices.Clone(e.last)
	}
	e.block = append(binary.BigEndian.AppendUint32(e.block, uint32(len(data))), data...)
	if e.entries++; e.entries == blockEntries || len(e.block)-blockHeaderBytes >= blockBytes {
		return e.flush()
	}
	return nil
}

func (e *encoder) flush() error {
	if e.entries == 0 {
		return nil
	}
	block, plain, codec := e.block, e.block[blockHeaderBytes:], uint32(codecNone)
	if e.compress {
		if e.packed = compressor().EncodeAll(plain, append(e.packed[:0], block[:blockHeaderBytes]...)); len(e.packed) < len(block) {
			block, codec = e.packed, codecZstd
		}
	}
	binary.BigEndian.PutUint32(block[4:], codec)
	binary.BigEndian.PutUint32(block[8:], uint32(len(block)-blockHeaderBytes))
	binary.BigEndian.PutUint32(block[12:], uint32(e.entries))
	binary.BigEndian.PutUint64(block[16:], uint64(e.index.GetLedger()))
	binary.BigEndian.PutUint64(block[24:], uint64(e.first))
	binary.BigEndian.PutUint32(block, crc32.Checksum(block[4:], castagnoli))
	e.index.Blocks = append(e.index.Blocks, &objectpb.Block{
		StoredBytes: uint32(len(block)), PlainBytes: uint32(len(plain)), Entries: uint32(e.entries), LastEnvelope: slices.Clone(e.last),
	})
	e.block, e.first, e.entries = e.block[:blockHeaderBytes], e.first+e.entries, 0
	_, err := e.to.Write(block)
	return err
}

// finish returns the tail that it wrote: the index and the trailer.
func (e *encoder) finish() ([]byte, error) {
	if err := e.flush(); err != nil {
		return nil, err
	}
	tail, err := e.index.MarshalVT()
	if err != nil || len(tail) > maxIndexBytes {
		return nil, cmp.Or(err, errors.New("the ledger is too large to index"))
	}
	tail = binary.BigEndian.AppendUint32(tail, uint32(len(tail)))
	tail = appendMark(binary.BigEndian.AppendUint32(tail, crc32.Checksum(tail, castagnoli)), FormatVersion)
	_, err = e.to.Write(tail)
	return tail, err
}

// Index is what an object says of itself.
type Index struct {
	Cluster, ClusterID, Topic string
	TopicCreatedMillis        int64
	Ledger                    entry.LedgerID
	// Start and End are in the topic's entry numbers.
	Start, End  entry.Number
	First, Last entry.Envelope
	// Bytes is the size of the entries, and Size that of the object.
	Bytes, Size int64
	Blocks      []Block

	tailBytes    int64
	lastEnvelope []byte
}

// Block is where some consecutive entries are.
type Block struct {
	Offset, StoredBytes, PlainBytes int64
	Start, End                      entry.Number
	Last                            entry.Envelope
}

// tailSize takes any of an object's last bytes that include the trailer.
func tailSize(end []byte) (int64, error) {
	if len(end) < trailerBytes {
		return 0, damaged("it has only %d bytes", len(end))
	}
	mark := end[len(end)-markBytes:]
	if version := mark[len(magic)]; !bytes.Equal(mark, appendMark(nil, version)) {
		return 0, damaged("it does not end as an offloaded ledger does")
	} else if version != FormatVersion {
		return 0, fmt.Errorf("it has format version %d, and this binary knows only %d", version, FormatVersion)
	}
	size := int64(binary.BigEndian.Uint32(end[len(end)-trailerBytes:]))
	if size > maxIndexBytes {
		return 0, damaged("it claims an index of %d bytes", size)
	}
	return size + int64(trailerBytes), nil
}

// decodeIndex takes the tail of an object of some size.
func decodeIndex(tail []byte, size int64) (*Index, error) {
	if claimed, err := tailSize(tail); err != nil || claimed != int64(len(tail)) {
		return nil, cmp.Or(err, damaged("its index is not of the size expected"))
	}
	encoded, stored := tail[:len(tail)-trailerBytes], &objectpb.Index{}
	if crc32.Checksum(tail[:len(encoded)+4], castagnoli) != binary.BigEndian.Uint32(tail[len(encoded)+4:]) || stored.UnmarshalVT(encoded) != nil {
		return nil, damaged("its index fails its checksum")
	}
	start := entry.Number(stored.GetEntriesBefore())
	if start < 0 || start > maxStart {
		return nil, damaged("its index starts at entry %d", start)
	}
	x := &Index{
		Cluster: stored.GetCluster(), ClusterID: stored.GetClusterId(), Topic: stored.GetTopic(), TopicCreatedMillis: stored.GetTopicCreatedUnixMillis(),
		Ledger: entry.LedgerID(stored.GetLedger()), Start: start, End: start, Size: size, tailBytes: int64(len(tail)),
	}
	var err error
	if x.First, _, err = entry.Parse(stored.GetFirstEnvelope()); err != nil {
		return nil, err
	}
	offset := int64(markBytes)
	for i, b := range stored.GetBlocks() {
		block := Block{Offset: offset, StoredBytes: int64(b.GetStoredBytes()), PlainBytes: int64(b.GetPlainBytes()), Start: x.End, End: x.End + entry.Number(b.GetEntries())}
		if b.GetEntries() == 0 || b.GetEntries() > blockEntries || block.PlainBytes > maxPlainBytes ||
			block.StoredBytes <= blockHeaderBytes || block.StoredBytes > blockHeaderBytes+block.PlainBytes {
			return nil, damaged("its index gives block %d impossible sizes", i)
		}
		if block.Last, _, err = entry.Parse(b.GetLastEnvelope()); err != nil {
			return nil, err
		}
		x.Blocks, x.End, x.Last, x.lastEnvelope = append(x.Blocks, block), block.End, block.Last, b.GetLastEnvelope()
		offset, x.Bytes = offset+block.StoredBytes, x.Bytes+block.PlainBytes-4*int64(b.GetEntries())
	}
	if len(x.Blocks) == 0 || offset+x.tailBytes != size {
		return nil, damaged("it has %d bytes, and its index accounts for %d", size, offset+x.tailBytes)
	}
	return x, nil
}

// blockOf is the first block that ends after an entry.
func (x *Index) blockOf(n entry.Number) int {
	return sort.Search(len(x.Blocks), func(i int) bool { return x.Blocks[i].End > n })
}

// decodeBlock takes exactly a block's bytes, which the entries may alias.
func (x *Index) decodeBlock(i int, stored []byte) ([]entry.Entry, error) {
	block, body := x.Blocks[i], stored[blockHeaderBytes:]
	firstID := int64(block.Start - x.Start)
	if crc32.Checksum(stored[4:], castagnoli) != binary.BigEndian.Uint32(stored) {
		return nil, damaged("block %d, from entry %d, fails its checksum", i, firstID)
	}
	if binary.BigEndian.Uint64(stored[16:]) != uint64(x.Ledger) || binary.BigEndian.Uint64(stored[24:]) != uint64(firstID) {
		return nil, damaged("block %d belongs elsewhere", i)
	}
	var err error
	switch codec := binary.BigEndian.Uint32(stored[4:]); codec {
	case codecNone:
	case codecZstd:
		if body, err = decompressor().DecodeAll(body, make([]byte, 0, block.PlainBytes)); err != nil {
			return nil, damaged("block %d cannot be decompressed: %v", i, err)
		}
	default:
		return nil, fmt.Errorf("block %d has codec %d, which this binary does not know", i, codec)
	}
	if int64(len(body)) != block.PlainBytes || int64(binary.BigEndian.Uint32(stored[12:])) != int64(block.End-block.Start) {
		return nil, damaged("block %d is not of the size that the index gives", i)
	}
	entries := make([]entry.Entry, block.End-block.Start)
	for n := range entries {
		if len(body) < 4 || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-4) {
			return nil, damaged("block %d ends inside an entry", i)
		}
		e, end := &entries[n], 4+binary.BigEndian.Uint32(body)
		e.ID, e.Number, e.InBlock = entry.ID{Ledger: x.Ledger, Entry: firstID + int64(n)}, block.Start+entry.Number(n), true
		if e.Envelope, e.Payload, err = entry.Parse(body[4:end:end]); err != nil {
			return nil, fmt.Errorf("entry %v: %w", e.ID, err)
		}
		body = body[end:]
	}
	if len(body) > 0 {
		return nil, damaged("block %d has more than its entries", i)
	}
	return entries, nil
}
