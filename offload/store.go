package offload

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
)

// A store's definite answers. Any other error is worth a retry.
var (
	// ErrMissing means that the store has no such object.
	ErrMissing = errors.New("the object is missing")
	// ErrRefused means that the bucket, the directory or the credentials are wrong.
	ErrRefused = errors.New("the store refuses")
)

// Store is one destination. Its calls block, for a bounded time, and keys are relative to it.
type Store interface {
	// Put stores what write writes, which is about size bytes: all of it or none. After a failure, pieces
	// may be left until the key is put again or removed.
	Put(ctx context.Context, key string, size int64, write func(io.Writer) error) error
	// Read gives exactly the bytes asked for. An object that lacks them is damaged.
	Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	Size(ctx context.Context, key string) (int64, error)
	// Remove also takes the pieces of unfinished uploads. That there is nothing is no error.
	Remove(ctx context.Context, key string) error
	// List gives what is directly in a folder, which is empty or ends with a slash.
	List(ctx context.Context, folder string) ([]Listed, error)
}

// Listed is an object, or a folder if its key ends with a slash.
type Listed struct {
	Key  string
	Size int64
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// untilWhole asks again when a body breaks off, which minio-go leaves to its caller.
func untilWhole(read func() error) (err error) {
	for range attempts {
		if err = read(); !errors.Is(err, io.ErrUnexpectedEOF) {
			break
		}
	}
	return err
}

func readAll(ctx context.Context, store Store, key string, offset, length int64) ([]byte, error) {
	data := make([]byte, length)
	return data, untilWhole(func() error {
		body, err := store.Read(ctx, key, offset, length)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		_, err = io.ReadFull(body, data)
		return err
	})
}

func errTooShort(offset, length int64) error {
	return damaged("it lacks some of bytes %d to %d", offset, offset+length)
}

func objectsIn(ctx context.Context, store Store, folder string) ([]Listed, error) {
	listed, err := store.List(ctx, folder)
	return slices.DeleteFunc(listed, func(found Listed) bool { return !strings.HasSuffix(found.Key, keySuffix) }), err
}

func foldersIn(ctx context.Context, store Store, folder string) (folders []string, err error) {
	listed, err := store.List(ctx, folder)
	for _, found := range listed {
		if strings.HasSuffix(found.Key, "/") && found.Key != folder {
			folders = append(folders, found.Key)
		}
	}
	slices.Sort(folders)
	return folders, err
}

func foldersBelow(ctx context.Context, store Store, folders []string) (below []string, err error) {
	for _, folder := range folders {
		found, err := foldersIn(ctx, store, folder)
		if below = append(below, found...); err != nil {
			return nil, err
		}
	}
	return below, nil
}
