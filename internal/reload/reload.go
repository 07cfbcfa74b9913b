// Package reload keeps values that are read from files up to date while a server runs.
package reload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/internal/units"
)

const (
	// Interval is how often a server reads its files. A change counts once it has been read twice.
	Interval     = 500 * time.Millisecond
	maxFileBytes = 1 << 20
)

// Watcher runs the reloads of one process.
type Watcher struct {
	logger   *slog.Logger
	interval time.Duration
	failures *prometheus.CounterVec
	ctx      context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// NewWatcher returns one that the caller closes.
func NewWatcher(interval time.Duration, logger *slog.Logger, metrics prometheus.Registerer) *Watcher {
	w := &Watcher{logger: logger, interval: interval, failures: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "varve_reload_failures_total", Help: "Times that new certificates, keys or passwords were unusable, and the last good ones were kept.",
	}, []string{"kind"})}
	metrics.MustRegister(w.failures)
	w.ctx, w.stop = context.WithCancel(context.Background())
	return w
}

// Close stops the reloads. Values keep what they last had.
func (w *Watcher) Close() error {
	w.stop()
	w.workers.Wait()
	return nil
}

// Context ends when the Watcher is closed.
func (w *Watcher) Context() context.Context { return w.ctx }

// Every repeats work until the Watcher is closed.
func (w *Watcher) Every(interval time.Duration, work func()) {
	w.workers.Go(func() {
		for {
			select {
			case <-w.ctx.Done():
				return
			case <-time.After(interval):
				work()
			}
		}
	})
}

// Reporter returns a function that takes the outcome of each reload, one at a time. It counts
// every failure, and warns of the first in a row.
func (w *Watcher) Reporter(what string) func(error) {
	failures, failing := w.failures.WithLabelValues(what), false
	return func(err error) {
		if err != nil {
			failures.Inc()
		}
		if err != nil && !failing {
			w.logger.Warn("cannot reload; keeping what was last good", "what", what, "error", err)
		} else if err == nil {
			w.logger.Info("reloaded", "what", what)
		}
		failing = err != nil
	}
}

// Value is the last good thing that some files held.
type Value[T any] struct{ current atomic.Pointer[T] }

// Get is safe for concurrent use.
func (v *Value[T]) Get() T { return *v.current.Load() }

// Files parses files now, and again when they change. parse gets their contents in the order of paths.
func Files[T any](w *Watcher, what string, parse func(contents [][]byte) (T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{}
	load := func(r reading) error {
		if r.err != nil {
			return r.err
		}
		parsed, err := parse(r.contents)
		if err == nil {
			v.current.Store(&parsed)
		}
		return err
	}
	last := read(paths)
	if err := load(last); err != nil {
		return nil, err
	}
	report, judged, failing := w.Reporter(what), last, false
	w.Every(w.interval, func() {
		previous := last
		// Waiting for a second reading lets a writer finish.
		if last = read(paths); !last.equal(previous) {
			return
		}
		// What failed is tried again, since a certificate may only have been early.
		if changed := !last.equal(judged); changed || failing {
			err := load(last)
			if changed || err == nil {
				report(err)
			}
			judged, failing = last, err != nil
		}
	})
	return v, nil
}

// reading holds contents, not times: those miss a swapped link and a quick second write.
type reading struct {
	contents [][]byte
	err      error
}

func read(paths []string) (r reading) {
	for _, path := range paths {
		content, err := ReadFile(path)
		if err != nil {
			return reading{err: err}
		}
		r.contents = append(r.contents, content)
	}
	return r
}

func (r reading) equal(other reading) bool {
	return slices.EqualFunc(r.contents, other.contents, bytes.Equal)
}

// ReadFile reads a small file.
func ReadFile(path string) (content []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer func() { _ = file.Close() }()
		content, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", path, pathErr.Err)
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %v", path, units.Size(maxFileBytes))
	}
	return content, err
}
