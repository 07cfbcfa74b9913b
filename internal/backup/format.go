// Package backup takes backups, reads them, and keeps them in a bucket on a schedule.
package backup

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

// A backup is a mark and frames, big-endian:
//
//	mark    0  7 bytes  "VARVBAK"
//	        7  u8       format version
//
//	frame   0  u8       kind
//	        1  u32      size of the body
//	        5  ...      the body
//	       ..  u32      CRC-32C of the mark and all frames so far, less their checksums
//
//	kind  count  body
//	H     1      the Header, as JSON
//	R     any    a record of etcd: u32 size of the key, the key, the value
//	F     any    the name of a file of the bookie's log, whose bytes follow in
//	D     any    frames of their own
//	E     1      nothing. Without it the backup was cut short.
//
// A server that fails part of the way ends with a frame X, which says why.
//
// Every later format must keep the mark and the shape of the first frame: only its checksum tells a new version from a rotten one.
const (
	magic         = "VARVBAK"
	formatVersion = 1

	frameHeader, frameRecord, frameFile, frameData, frameEnd, frameFailure = 'H', 'R', 'F', 'D', 'E', 'X'

	frameOverheadBytes = 9
	// maxFrameBytes is more than etcd advises for a value.
	maxFrameBytes = 16 << 20
	dataBytes     = 1 << 20
)

// Header describes a backup.
type Header struct {
	// WithLog marks a whole standalone server. Otherwise it is metadata alone.
	WithLog   bool      `json:"withLog"`
	Cluster   string    `json:"cluster"`
	ClusterID string    `json:"clusterId"`
	Taken     time.Time `json:"taken"`
	Revision  int64     `json:"revision"`
	// ClusterFormat is the format version that the cluster used, and so that of the records and the log.
	ClusterFormat uint32 `json:"clusterFormatVersion"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encoder keeps its first error, as its buffer does.
type encoder struct {
	out *bufio.Writer
	sum uint32
}

func newEncoder(to io.Writer) *encoder {
	e := &encoder{out: bufio.NewWriterSize(to, 64<<10)}
	e.write(append([]byte(magic), formatVersion))
	return e
}

func (e *encoder) write(data []byte) {
	e.sum = crc32.Update(e.sum, castagnoli, data)
	_, _ = e.out.Write(data)
}

func (e *encoder) frame(kind byte, body ...[]byte) error {
	size := 0
	for _, part := range body {
		size += len(part)
	}
	if size > maxFrameBytes {
		return fmt.Errorf("a record has %d bytes, and a backup takes at most %d", size, maxFrameBytes)
	}
	e.write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(size)))
	for _, part := range body {
		e.write(part)
	}
	_, err := e.out.Write(binary.BigEndian.AppendUint32(nil, e.sum))
	return err
}

type decoder struct {
	in     *bufio.Reader
	sum    uint32
	offset int64
	body   bytes.Buffer
}

// newDecoder reads the mark and the first frame, which is the header.
func newDecoder(from io.Reader) (d *decoder, header []byte, err error) {
	d = &decoder{in: bufio.NewReaderSize(from, 64<<10)}
	mark, err := d.in.Peek(len(magic) + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	} else if err != nil || string(mark[:len(magic)]) != magic {
		return nil, nil, errors.New("it is not a backup that Varve made")
	}
	version := mark[len(magic)]
	if err := d.read(make([]byte, len(mark))); err != nil {
		return nil, nil, err
	}
	kind, header, err := d.next()
	switch {
	case err != nil:
	case version != formatVersion:
		err = fmt.Errorf("the backup has format version %d, and this binary knows only %d", version, formatVersion)
	case kind != frameHeader:
		err = d.damaged("it has no header")
	}
	return d, header, err
}

func (d *decoder) read(into []byte) error {
	n, err := io.ReadFull(d.in, into)
	return d.took(into[:n], err)
}

// took accounts for a read.
func (d *decoder) took(data []byte, err error) error {
	d.offset, d.sum = d.offset+int64(len(data)), crc32.Update(d.sum, castagnoli, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the backup is cut short, or damaged: it ends after %d bytes", d.offset)
	}
	return err
}

// next returns a body that is valid until its next call.
func (d *decoder) next() (kind byte, body []byte, err error) {
	var head [5]byte
	if err := d.read(head[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(head[1:]))
	if size > maxFrameBytes {
		return 0, nil, d.damaged("a frame claims %d bytes", size)
	}
	// The buffer grows with what is there, and not with what is claimed.
	d.body.Reset()
	_, err = io.CopyN(&d.body, d.in, int64(size))
	if err := d.took(d.body.Bytes(), err); err != nil {
		return 0, nil, err
	}
	sum, stored := d.sum, head[1:]
	if err := d.read(stored); err != nil {
		return 0, nil, err
	}
	if d.sum = sum; binary.BigEndian.Uint32(stored) != sum {
		return 0, nil, d.damaged("it fails its checksum")
	}
	return head[0], d.body.Bytes(), nil
}

func (d *decoder) damaged(format string, args ...any) error {
	return fmt.Errorf("the backup is damaged before byte %d: %s", d.offset, fmt.Sprintf(format, args...))
}
