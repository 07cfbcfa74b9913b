package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// busyFor is about how long a test and its server need a core. After that, most only wait.
const busyFor = 500 * time.Millisecond

// scheduler runs many tests, each in a namespace if it can.
type scheduler struct {
	options
	known   knownFailures
	scratch string
	// image is nil unless the tests that start a container are to run.
	image *labelledImage
}

func (s *scheduler) findServer() (err error) {
	if s.varve, err = filepath.Abs(s.varve); err != nil {
		return err
	}
	if _, err := os.Stat(s.varve); err != nil {
		return fmt.Errorf("there is no server to test; make build writes one: %w", err)
	}
	return nil
}

func (s *scheduler) chooseIsolation(ctx context.Context) error {
	if s.namespaces {
		_, err := runInNamespace(ctx, nil)
		if err == nil {
			return nil
		}
		fmt.Printf("network namespaces are not available, so tests run one at a time on this machine's ports: %v\n", err)
	}
	s.namespaces, s.parallel = false, 1
	wire, err := newTripwire(brokerAddresses)
	if err != nil {
		return err
	}
	_, err = wire.remove()
	return err
}

// runAll returns results by name. An error is the runner's own, never a test's.
func (s *scheduler) runAll(ctx context.Context, tests []test) (map[string]result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	queue := make(chan test, len(tests))
	for _, t := range tests {
		queue <- t
	}
	close(queue)
	var (
		workers sync.WaitGroup
		mu      sync.Mutex
		results = map[string]result{}
		// Some tests allow the server a tenth of a second, so no more start at once than there are cores.
		cores = make(chan struct{}, runtime.GOMAXPROCS(0))
	)
	for range s.parallel {
		workers.Go(func() {
			for t := range queue {
				cores <- struct{}{}
				freeCore := sync.OnceFunc(func() { <-cores })
				time.AfterFunc(busyFor, freeCore)
				r, err := s.run(ctx, t)
				if freeCore(); err != nil {
					fail(fmt.Errorf("%s: %w", t.Name, err))
				}
				if ctx.Err() != nil {
					return
				}
				if s.verbose || r.Outcome == failed && s.known[t.Name] == "" {
					fmt.Printf("%-8s %6.1fs  %s  %s\n", r.Outcome, r.Took.Seconds(), t.Name, r.Note)
				}
				mu.Lock()
				results[t.Name] = r
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return results, context.Cause(ctx)
}

func (s *scheduler) run(ctx context.Context, t test) (r result, err error) {
	if t.StartsContainers && s.image == nil {
		return result{Outcome: skipped, Note: "it starts a broker of its own in Docker; see -image"}, nil
	}
	j := &job{Test: t, Varve: s.varve, Timeout: s.timeoutOf(t), Scratch: filepath.Join(s.scratch, t.Name), Logs: filepath.Join(s.logs, t.Name)}
	if err := errors.Join(os.Mkdir(j.Scratch, 0o755), os.Mkdir(j.Logs, 0o755)); err != nil {
		return r, err
	}
	switch {
	case t.StartsContainers:
		r, err = s.image.run(ctx, j)
	case s.namespaces:
		r, err = runInNamespace(ctx, j)
	default:
		r, err = j.run(ctx)
	}
	if err == nil && r.Outcome != failed {
		err = os.RemoveAll(j.Logs)
	}
	return r, errors.Join(err, os.RemoveAll(j.Scratch))
}

func (s *scheduler) timeoutOf(t test) time.Duration {
	if s.known[t.Name] != "" {
		return min(s.knownTimeout, s.timeout)
	}
	return s.timeout
}
