package offload

import (
	"context"
	"errors"
	"io"
	"maps"
	"sync"
	"time"
)

const (
	// slowFor is how long a destination that failed, or that somebody gave up waiting for, is spared the work that has another way.
	slowFor = 5 * time.Second
	// trialEvery is how often background work may try a destination that is failing.
	trialEvery = time.Second
	// forgetAfter ends the failure of a destination that nothing uses.
	forgetAfter = 5 * time.Minute
)

// health is by destination, so that one tenant's prefix says nothing of another's. It has only those that are unwell.
type health struct {
	mu      sync.Mutex
	failing map[string]*failure
	slow    map[string]time.Time
}

type failure struct {
	err     error
	at      time.Time
	onTrial bool
	// inUse is false if the last call was only to delete something.
	inUse bool
}

// note takes nil for a success, and reports whether that is a change.
func (h *health) note(destination string, inUse bool, err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.failing[destination]
	switch {
	case err == nil:
		delete(h.failing, destination)
	case known == nil:
		h.failing[destination] = &failure{err: err, at: time.Now(), inUse: inUse}
	default:
		known.err, known.at, known.inUse = err, time.Now(), inUse
	}
	return (known == nil) != (err == nil)
}

// attempt runs background work. While its destination is failing, it runs one now and then, and gives the rest the last error.
func (h *health) attempt(destination string, work func() error) error {
	h.mu.Lock()
	known := h.failing[destination]
	if known != nil && (known.onTrial || time.Since(known.at) < trialEvery) {
		defer h.mu.Unlock()
		return known.err
	} else if known != nil {
		known.onTrial = true
		defer func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			known.onTrial = false
		}()
	}
	h.mu.Unlock()
	return work()
}

func (h *health) isFailing(destination string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failing[destination] != nil
}

func (h *health) countFailing() (count float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.failing {
		if f.inUse {
			count++
		}
	}
	return count
}

func (h *health) forgetOld() {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.failing, func(_ string, f *failure) bool { return time.Since(f.at) > forgetAfter })
	maps.DeleteFunc(h.slow, func(_ string, at time.Time) bool { return time.Since(at) > slowFor })
}

// IsTroubled reports whether a destination has lately failed or been slow, or is being tried again.
func (t *Tier) IsTroubled(destination string) bool {
	t.health.mu.Lock()
	defer t.health.mu.Unlock()
	failed := t.health.failing[destination]
	return failed != nil && (failed.onTrial || time.Since(failed.at) < slowFor) || time.Since(t.health.slow[destination]) < slowFor
}

// NoteSlow says that somebody has given up waiting for a destination.
func (t *Tier) NoteSlow(destination string) {
	t.health.mu.Lock()
	defer t.health.mu.Unlock()
	t.health.slow[destination] = time.Now()
}

// watched is a Store whose every call is counted, and tells of its health.
type watched struct {
	Store
	tier        *Tier
	destination string
}

// sourceError is the failure of what feeds an upload, which says nothing of the store.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (w watched) note(operation string, began time.Time, err error) {
	if _, fed := errors.AsType[sourceError](err); fed || errors.Is(err, context.Canceled) {
		return
	} else if IsLost(err) {
		err = nil // The store did answer.
	}
	w.tier.metrics.observe(operation, time.Since(began), err != nil)
	if changed := w.tier.health.note(w.destination, operation != "remove", err); changed && err != nil {
		w.tier.config.Logger.Error("the offload store is failing", "destination", w.destination, "error", err)
	} else if changed {
		w.tier.config.Logger.Info("the offload store answers again", "destination", w.destination)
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
