package store

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"time"
)

// Fault handles a request in the place of next, which it may pass it on to.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Unavailable answers 503.
func Unavailable(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = io.WriteString(w, "<Error><Code>SlowDown</Code><Message>injected</Message></Error>")
}

// Slow carries each request out late, even if its sender has died or given up by then.
func Slow(delay time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		time.Sleep(delay)
		late := r.WithContext(context.WithoutCancel(r.Context()))
		late.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, late)
	}
}

// Impose applies a fault, beside any others, to the requests that come until lift is called.
func (s *Store) Impose(fault Fault) (lift func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &fault)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(imposed *Fault) bool { return imposed == &fault })
	}
}

// Heal lifts every fault.
func (s *Store) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

func (s *Store) withFaults(handler http.Handler) http.Handler {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fault := range s.faults {
		next := handler
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*fault)(w, r, next) })
	}
	return handler
}
