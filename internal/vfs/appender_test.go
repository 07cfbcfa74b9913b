package vfs

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

// Reads in between fill the page cache, which the direct writes must not leave stale.
func TestAppendsOfEverySizeReadBack(t *testing.T) {
	dir, err := OpenDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	file, err := dir.Create("f")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()

	var (
		out    Appender
		want   []byte
		source = rand.NewChaCha8([32]byte{})
	)
	for _, size := range []int{
		0, 60, directFromBytes, blockBytes - 60, directFromBytes, 1, bufferBytes - 1, bufferBytes, 7, 2*bufferBytes + 5000, directFromBytes - 1, 100,
	} {
		data := make([]byte, size)
		_, _ = source.Read(data)
		out.Reset(file, int64(len(want)))
		out.Append(data[:size/3])
		out.Append(data[size/3:])
		if err := out.Sync(); err != nil {
			t.Fatal(err)
		}
		want = append(want, data...)
		if got, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<40)); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("after appending %d bytes the file has %d, %v; want %d, the same", size, len(got), err, len(want))
		}
	}
}
