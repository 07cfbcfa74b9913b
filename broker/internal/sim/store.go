package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/offload"
)

// store is a bucket. A request that fails may have been carried out, may be later, or never, and
// the first upload to a key may arrive damaged.
type store struct {
	objects   map[string][]byte
	written   map[string]bool
	loss      float64
	downUntil time.Duration
}

// remoteStore is a node's path to it.
type remoteStore struct{ *node }

func visitStore[T any](ctx context.Context, r remoteStore, key string, offset int64, request func(*store) (T, error)) (T, error) {
	s := r.site
	if r.isKilled() { // An upload has a context of its own.
		return *new(T), r.ctx.Err()
	}
	return askOver(ctx, r.process, wire{s.world, s.store.loss}, origin{what: key, number: offset}, func(answer func(T, error)) {
		if s.now >= s.store.downUntil {
			answer(request(&s.store))
		}
	})
}

func (r remoteStore) Put(ctx context.Context, key string, _ int64, write func(io.Writer) error) error {
	var whole bytes.Buffer
	if err := write(&whole); err != nil {
		return err
	}
	_, err := visitStore(ctx, r, key, 0, func(s *store) (any, error) {
		if w := r.site.world; w.faulty && !s.written[key] && w.chance(s.loss) {
			w.tracef("object %s is damaged", key)
			whole.Bytes()[w.random.IntN(whole.Len())] ^= 1 << w.random.IntN(8)
		}
		s.objects[key], s.written[key] = whole.Bytes(), true
		return nil, nil
	})
	return err
}

func (r remoteStore) get(ctx context.Context, key string, offset int64) ([]byte, error) {
	return visitStore(ctx, r, key, offset, func(s *store) ([]byte, error) {
		if s.objects[key] == nil {
			return nil, offload.ErrMissing
		}
		return s.objects[key], nil
	})
}

func (r remoteStore) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	object, err := r.get(ctx, key, offset)
	if err != nil {
		return nil, err
	} else if offset+length > int64(len(object)) {
		return nil, fmt.Errorf("%w: the object is too short", ledger.ErrCorrupt)
	}
	return io.NopCloser(bytes.NewReader(object[offset : offset+length])), nil
}

func (r remoteStore) Size(ctx context.Context, key string) (int64, error) {
	object, err := r.get(ctx, key, 0)
	return int64(len(object)), err
}

func (r remoteStore) Remove(ctx context.Context, key string) error {
	_, err := visitStore(ctx, r, key, 0, func(s *store) (any, error) {
		delete(s.objects, key)
		return nil, nil
	})
	return err
}

func (remoteStore) List(context.Context, string) ([]offload.Listed, error) {
	return nil, errors.New("a broker never lists its store")
}
