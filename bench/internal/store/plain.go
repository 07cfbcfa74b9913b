package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/varve-io/varve/internal/vfs"
)

func (e Endpoint) connect() (*minio.Client, error) {
	return minio.New(string(e), &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region})
}

// Plain is a file of random bytes, and the object that plain minio-go makes of it.
type Plain struct {
	Dir, Name string
	Bytes     int64
}

// WriteFile goes through the bookie's file layer, so that the file is no more in the page cache than a ledger is.
func (p Plain) WriteFile() error {
	dir, err := vfs.OpenDir(p.Dir)
	if err != nil {
		return err
	}
	file, err := dir.Create(p.Name)
	if err != nil {
		return err
	}
	// Repeats are further apart than a compressor looks.
	data := make([]byte, 16<<20)
	_, _ = rand.Read(data) // It never fails.
	var out vfs.Appender
	out.Reset(file, 0)
	for left := p.Bytes; left > 0; left -= int64(len(data)) {
		out.Append(data[:min(left, int64(len(data)))])
	}
	return errors.Join(out.Sync(), file.Close())
}

// RemoveFile leaves the object.
func (p Plain) RemoveFile() error { return os.Remove(filepath.Join(p.Dir, p.Name)) }

// Put has minio-go's defaults, which without TLS include signing every byte with SHA-256.
func (p Plain) Put(ctx context.Context, to Endpoint) error {
	return p.put(ctx, to, minio.PutObjectOptions{})
}

// PutUnsigned leaves that out, as Varve does.
func (p Plain) PutUnsigned(ctx context.Context, to Endpoint) error {
	return p.put(ctx, to, minio.PutObjectOptions{DisableContentSha256: true})
}

func (p Plain) put(ctx context.Context, to Endpoint, options minio.PutObjectOptions) error {
	client, err := to.connect()
	if err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(p.Dir, p.Name))
	if err != nil {
		return err
	}
	_, err = client.PutObject(ctx, bucket, p.Name, file, p.Bytes, options)
	return errors.Join(err, file.Close())
}

// Get reads the object to its end.
func (p Plain) Get(ctx context.Context, from Endpoint) error {
	client, err := from.connect()
	if err != nil {
		return err
	}
	object, err := client.GetObject(ctx, bucket, p.Name, minio.GetObjectOptions{})
	if err != nil {
		return err
	}
	// Left to itself, io.Discard reads 8 KiB at a time, which would slow minio-go and flatter Varve.
	read, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, object, make([]byte, 1<<20))
	if err == nil && read != p.Bytes {
		err = fmt.Errorf("the object %s has %d bytes instead of %d", p.Name, read, p.Bytes)
	}
	return errors.Join(err, object.Close())
}
