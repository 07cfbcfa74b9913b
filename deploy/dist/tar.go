package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"time"
)

// file is an entry of an archive. Nothing of it comes from a file system, whose times, owners and modes vary.
type file struct {
	header  tar.Header
	content []byte
}

func directory(path string) file {
	return file{header: tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: 0o755}}
}

func regular(path string, content []byte) file {
	return file{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: 0o644, Size: int64(len(content))}, content}
}

func executable(path string, content []byte) file {
	f := regular(path, content)
	f.header.Mode = 0o755
	return f
}

// writeTar dates every file alike. The zero time is written as the start of 1970.
func writeTar(to io.Writer, date time.Time, files []file) error {
	archive := tar.NewWriter(to)
	for _, f := range files {
		f.header.ModTime = date
		if err := archive.WriteHeader(&f.header); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func tarGzip(date time.Time, files []file) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if err := writeTar(zipper, date, files); err != nil {
		return nil, err
	}
	err := zipper.Close()
	return packed.Bytes(), err
}
