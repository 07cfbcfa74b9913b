package offload

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/varve-io/varve/metastore"
)

const (
	// catchUp is how many times the rate of publishing is allowed on top: an upload and its check both have to outrun that.
	catchUp = 3
	// sampleEvery is the least time over which publishing is measured.
	sampleEvery = 100 * time.Millisecond
	// burstFor is how much unused allowance is saved up. It lets a seek go at full speed.
	burstFor = 50 * time.Millisecond
	// stepBytes keeps the work between two waits short.
	stepBytes = 128 << 10
)

// pacer has transfers yield to live traffic. At full speed they take every core, and a disk that the store shares.
type pacer struct {
	// rate is in bytes a second. Zero is no limit.
	rate int64
	// published counts the bytes that the broker has confirmed.
	published func() int64

	mu          sync.Mutex
	sampled     time.Time
	countThen   int64
	publishRate float64
	paidUntil   time.Time
}

func (p *pacer) delay(moved int, now time.Time) time.Duration {
	if p.rate == 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if since := now.Sub(p.sampled); since >= sampleEvery {
		count := p.published()
		if p.publishRate = float64(count-p.countThen) / since.Seconds(); p.sampled.IsZero() {
			p.publishRate = 0
		}
		p.sampled, p.countThen = now, count
	}
	if p.publishRate == 0 && p.published() == p.countThen {
		return 0
	}
	if earliest := now.Add(-burstFor); p.paidUntil.Before(earliest) {
		p.paidUntil = earliest
	}
	p.paidUntil = p.paidUntil.Add(time.Duration(float64(moved) / (float64(p.rate) + catchUp*p.publishRate) * float64(time.Second)))
	return p.paidUntil.Sub(now)
}

// step moves some of data, and then waits for as long as that is due to take.
func (p *pacer) step(ctx context.Context, data []byte, move func([]byte) (int, error)) (int, error) {
	n, err := move(data[:min(len(data), stepBytes)])
	if wait := p.delay(n, time.Now()); wait > 0 {
		metastore.Sleep(ctx, wait)
	}
	return n, err
}

// paced is a Store whose bytes go at a pacer's speed.
type paced struct {
	Store
	pacer *pacer
}

func (p paced) Put(ctx context.Context, key string, size int64, write func(io.Writer) error) error {
	return p.Store.Put(ctx, key, size, func(w io.Writer) error { return write(pacedWriter{ctx, w, p.pacer}) })
}

func (p paced) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body, err := p.Store.Read(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	return readCloser{pacedReader{ctx, body, p.pacer}, body.Close}, nil
}

// body can seek, or minio-go would not send it again.
func (p *pacer) body(ctx context.Context, data []byte) io.ReadSeeker {
	whole := bytes.NewReader(data)
	return struct {
		io.Reader
		io.Seeker
	}{pacedReader{ctx, whole, p}, whole}
}

type pacedReader struct {
	ctx context.Context
	io.Reader
	pacer *pacer
}

func (r pacedReader) Read(data []byte) (int, error) {
	return r.pacer.step(r.ctx, data, r.Reader.Read)
}

type pacedWriter struct {
	ctx context.Context
	io.Writer
	pacer *pacer
}

func (w pacedWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		n, err = w.pacer.step(w.ctx, data[written:], w.Writer.Write)
		written += n
	}
	return written, err
}
