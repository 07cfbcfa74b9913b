package offload

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// troubledFor is how long a store that failed, or was slow, is spared the work that has another way.
	troubledFor = 5 * time.Second
	// checkWithin is the most that a store can delay a broker's start.
	checkWithin = 3 * time.Second
	probeName   = "probe"
	probeText   = "A broker wrote this to see that it can. It may be deleted.\n"
)

// health is by bucket, with one entry for all directories.
type health struct {
	mu       sync.Mutex
	failing  map[string]bool
	troubled map[string]time.Time
}

// note reports whether that is a change.
func (h *health) note(bucket string, failed bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	was := h.failing[bucket]
	if delete(h.failing, bucket); failed {
		h.failing[bucket], h.troubled[bucket] = true, time.Now()
	} else if was {
		delete(h.troubled, bucket)
	}
	return was != failed
}

func (h *health) isFailing(bucket string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failing[bucket]
}

func (h *health) countFailing() float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return float64(len(h.failing))
}

func bucketOf(destination string) string {
	at, _ := ParseDestination(destination) // One that cannot be parsed fails elsewhere.
	return at.Bucket
}

// IsTroubled reports whether a destination has lately failed, or been slow.
func (t *Tier) IsTroubled(destination string) bool {
	bucket := bucketOf(destination)
	t.health.mu.Lock()
	defer t.health.mu.Unlock()
	return time.Since(t.health.troubled[bucket]) < troubledFor
}

// NoteSlow says that somebody has given up waiting for a destination.
func (t *Tier) NoteSlow(destination string) {
	bucket := bucketOf(destination)
	t.health.mu.Lock()
	defer t.health.mu.Unlock()
	t.health.troubled[bucket] = time.Now()
}

// watched is a Store whose every call is counted, and tells of its health.
type watched struct {
	Store
	tier *Tier
	at   Destination
}

// sourceError is the failure of what feeds an upload, which says nothing of the store.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (w watched) note(operation string, began time.Time, err error) {
	if _, fed := errors.AsType[sourceError](err); fed || errors.Is(err, context.Canceled) {
		return
	}
	failed := err != nil && !errors.Is(err, ErrMissing) && !errors.Is(err, ledger.ErrCorrupt)
	w.tier.metrics.observe(operation, time.Since(began), failed)
	if changed := w.tier.health.note(w.at.Bucket, failed); changed && failed {
		w.tier.config.Logger.Error("the offload store is failing; publishing goes on, and it will be tried again", "destination", w.at.String(), "error", err)
	} else if changed {
		w.tier.config.Logger.Info("the offload store answers again", "destination", w.at.String())
	}
}

func (w watched) Put(ctx context.Context, key string, size int64, write func(io.Writer) error) error {
	began := time.Now()
	err := w.Store.Put(ctx, key, size, write)
	w.note("put", began, err)
	return err
}

func (w watched) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	began := time.Now()
	body, err := w.Store.Read(ctx, key, offset, length)
	if w.note("read", began, err); err == nil {
		w.tier.metrics.readBytes.Add(float64(length))
	}
	return body, err
}

func (w watched) Size(ctx context.Context, key string) (int64, error) {
	began := time.Now()
	size, err := w.Store.Size(ctx, key)
	w.note("size", began, err)
	return size, err
}

func (w watched) Remove(ctx context.Context, key string) error {
	began := time.Now()
	err := w.Store.Remove(ctx, key)
	w.note("remove", began, err)
	return err
}

// probe needs every right that offloading does, and leaves nothing. Brokers share its key, so that
// the next probe clears up after one that was cut short.
func (t *Tier) probe(ctx context.Context, at Destination) error {
	store, err := t.StoreAt(at)
	if err != nil {
		return err
	}
	key := clusterFolder(t.config.Cluster, t.config.ClusterID) + probeName
	err = store.Put(ctx, key, int64(len(probeText)), func(w io.Writer) error {
		_, err := io.WriteString(w, probeText)
		return err
	})
	if err != nil {
		return err
	}
	if _, err := readAll(ctx, store, key, 0, int64(len(probeText))); err != nil && !errors.Is(err, ErrMissing) {
		return err
	}
	return store.Remove(ctx, key)
}

// Check tries every allowed destination, and logs those that fail. It fails only if one refuses settings that
// have never worked for this cluster: a store that is down, or has changed its mind, must not keep a broker from starting.
func (t *Tier) Check(ctx context.Context, kv metastore.KV) error {
	if !t.IsSetUp() {
		return nil
	}
	within, cancel := context.WithTimeout(ctx, checkWithin)
	defer cancel()
	failures := make([]error, len(t.allowed()))
	var checks sync.WaitGroup
	for i, at := range t.allowed() {
		checks.Go(func() {
			settings := sha256.Sum256(fmt.Appendf(nil, "%q", []string{at.String(), t.config.S3.Endpoint, t.config.S3.AccessKey}))
			key := metastore.Destinations.Of(fmt.Sprintf("%x", settings[:8]))
			if err := t.probe(within, at); err == nil {
				_, _, _ = metastore.Ensure(ctx, kv, key, &metapb.Destination{}) // The next start tries again.
			} else if errors.Is(err, ErrRefused) {
				if _, unknown := metastore.Get(ctx, kv, key); errors.Is(unknown, metastore.ErrNotFound) {
					failures[i] = fmt.Errorf("cannot offload to %v: %w", at, err)
				}
			}
		})
	}
	checks.Wait()
	return errors.Join(failures...)
}

// Recheck tries the failing destinations again, so that their health is current even if nothing needs them.
func (t *Tier) Recheck(ctx context.Context) {
	for _, at := range t.allowed() {
		if t.health.isFailing(at.Bucket) {
			_ = t.probe(ctx, at) // It is noted.
		}
	}
}
