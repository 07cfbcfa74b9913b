package offload

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/budget"
)

const (
	// partBytes is the least that S3 takes. It is more only where maxParts would not do.
	partBytes = 5 << 20
	// maxParts leaves room, under S3's 10,000, for an object that is larger than expected.
	maxParts = 8000
	// completeWithin is long because some servers copy every part before they answer.
	completeWithin = 10 * time.Minute
)

// partBuffers is the memory of all uploads together.
type partBuffers struct {
	memory *budget.Pool
	spare  sync.Pool // Of *[partBytes]byte.
}

func (p *partBuffers) take(ctx context.Context, size int64) ([]byte, error) {
	if err := p.memory.Acquire(ctx, size); err != nil {
		return nil, err
	}
	if size == partBytes {
		if spare, found := p.spare.Get().(*[partBytes]byte); found {
			return spare[:0], nil
		}
	}
	return make([]byte, 0, size), nil
}

// give does not reuse the buffer of a failed request, which net/http may still be reading.
func (p *partBuffers) give(buffer []byte, failure error) {
	if p.memory.Release(int64(cap(buffer))); cap(buffer) == partBytes && failure == nil {
		p.spare.Put((*[partBytes]byte)(buffer[:partBytes]))
	}
}

// Put hashes nothing. Blocks have their own checksums, and are all read back before the bookies' copy goes.
func (b bucket) Put(ctx context.Context, key string, size int64, write func(io.Writer) error) error {
	if size < partBytes {
		return b.putWhole(ctx, key, size, write)
	}
	if err := b.abortUploads(ctx, key); err != nil {
		return err
	}
	begin, cancel := timeFor(ctx, 0)
	defer cancel()
	id, err := b.client.NewMultipartUpload(begin, b.name, b.prefix+key, minio.PutObjectOptions{})
	if err != nil {
		return b.explain(err)
	}
	w := &partWriter{bucket: b, key: b.prefix + key, id: id, partBytes: max(partBytes, size/maxParts)}
	w.sending, w.ctx = errgroup.WithContext(ctx)
	w.sending.Go(func() error {
		err := write(w)
		if err == nil {
			w.send()
		} else if w.part != nil {
			b.parts.give(w.part, nil)
		}
		return err
	})
	if err := w.sending.Wait(); err != nil {
		return err
	}
	parts := make([]minio.CompletePart, len(w.sent))
	for i, part := range w.sent {
		parts[i] = *part
	}
	ctx, cancel = context.WithTimeout(ctx, completeWithin)
	defer cancel()
	_, err = b.client.CompleteMultipartUpload(ctx, b.name, w.key, id, parts, minio.PutObjectOptions{})
	return b.explain(err)
}

func (b bucket) putWhole(ctx context.Context, key string, size int64, write func(io.Writer) error) error {
	if err := b.parts.memory.Acquire(ctx, size); err != nil {
		return err
	}
	defer b.parts.memory.Release(size)
	whole := bytes.NewBuffer(make([]byte, 0, size))
	if err := write(whole); err != nil {
		return err
	}
	ctx, cancel := timeFor(ctx, size)
	defer cancel()
	_, err := b.client.PutObject(ctx, b.name, b.prefix+key, b.pacer.body(ctx, whole.Bytes()), int64(whole.Len()), "", "", minio.PutObjectOptions{DisableContentSha256: true})
	return b.explain(err)
}

// partWriter sends each part as it fills, with as many under way as there is memory for.
type partWriter struct {
	bucket
	ctx       context.Context
	sending   *errgroup.Group
	key, id   string
	partBytes int64
	part      []byte
	sent      []*minio.CompletePart
}

func (w *partWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		if w.part == nil {
			if w.part, err = w.parts.take(w.ctx, w.partBytes); cmp.Or(err, w.ctx.Err()) != nil {
				return written, context.Cause(w.ctx)
			}
		}
		n := min(len(data)-written, cap(w.part)-len(w.part))
		if w.part, written = append(w.part, data[written:written+n]...), written+n; len(w.part) == cap(w.part) {
			w.send()
		}
	}
	return written, nil
}

func (w *partWriter) send() {
	if w.part == nil {
		return
	}
	data, part := w.part, &minio.CompletePart{PartNumber: len(w.sent) + 1}
	w.part, w.sent = nil, append(w.sent, part)
	w.sending.Go(func() error {
		ctx, cancel := timeFor(w.ctx, int64(len(data)))
		defer cancel()
		stored, err := w.client.PutObjectPart(ctx, w.name, w.key, w.id, part.PartNumber, w.pacer.body(ctx, data), int64(len(data)),
			minio.PutObjectPartOptions{DisableContentSha256: true})
		part.ETag = stored.ETag
		w.parts.give(data, err)
		return w.explain(err)
	})
}
