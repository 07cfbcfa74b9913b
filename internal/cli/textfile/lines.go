// Package textfile reads text as people's editors and shells save it.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferBytes = 256 << 10

// ErrBareReturns is for what may be many lines, as old Mac programs save them, or one.
var ErrBareReturns = errors.New("it has carriage returns and no newline")

// ErrNotUTF16 is for input that starts with its byte-order mark, and would be changed by decoding.
var ErrNotUTF16 = errors.New("the input starts as UTF-16 does, and this line is not that, or has U+FFFD")

// Decode drops a byte-order mark, and turns UTF-16 that has one into UTF-8. Anything else stays as it is.
func Decode(content []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // What does not decode becomes U+FFFD.
	return decoded
}

// Lines reads a stream a line at a time.
type Lines struct {
	// Number is that of the line last asked for, from 1.
	Number int64

	in        *bufio.Reader
	mostBytes int
	exact     bool
	crlf      bool
	utf16     bool
}

// NewLines decodes as Decode does. If the first line ends in CRLF, that is the stream's line ending.
// Otherwise a carriage return is data. With exact, all but the newline is.
func NewLines(from io.Reader, mostBytes int, exact bool) *Lines {
	return &Lines{in: bufio.NewReaderSize(from, bufferBytes), mostBytes: mostBytes, exact: exact}
}

// Next returns a line that the caller may keep, and is never nil; or io.EOF. The last needs no newline.
func (l *Lines) Next() ([]byte, error) {
	if l.Number++; l.Number == 1 && !l.exact {
		// The decoder waits for three bytes, which a short first line would keep it from getting.
		if first, err := l.in.Peek(1); err != nil {
			return nil, err
		} else if first[0] >= 0xef {
			mark, _ := l.in.Peek(2)
			l.utf16 = string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"
			l.in = bufio.NewReaderSize(transform.NewReader(l.in, unicode.BOMOverride(transform.Nop)), bufferBytes)
		}
	}
	var line []byte
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) && len(line) <= l.mostBytes+len("\r") {
		var part []byte
		part, err = l.in.ReadSlice('\n')
		line = append(line, part...)
	}
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) && (!errors.Is(err, io.EOF) || len(line) == 0) {
		return nil, err
	}
	// The decoder hides what it cannot read, and takes UTF-32's mark for its own and a zero.
	if l.utf16 && (bytes.Contains(line, []byte("\ufffd")) || l.Number == 1 && bytes.HasPrefix(line, []byte{0})) {
		return nil, ErrNotUTF16
	}
	if l.Number == 1 && !l.exact {
		if l.crlf = bytes.HasSuffix(line, []byte("\r\n")); !bytes.HasSuffix(line, []byte("\n")) && bytes.Contains(line, []byte("\r")) {
			return nil, ErrBareReturns
		}
	}
	if line = bytes.TrimSuffix(line, []byte("\n")); l.crlf {
		line = bytes.TrimSuffix(line, []byte("\r"))
	}
	if len(line) > l.mostBytes {
		return nil, fmt.Errorf("it is longer than the limit of %d bytes", l.mostBytes)
	}
	return line, nil
}
