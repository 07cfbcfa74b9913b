package certs

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"
)

// A peer that is refused retries many times a second, and a stranger can fail at will.
const (
	failureWindow      = time.Minute
	failuresEachWindow = 100
)

type failureLog struct {
	logger *slog.Logger

	mu    sync.Mutex
	since time.Time
	seen  map[[2]string]bool
}

// HandshakeFailed logs each cause once a minute for each host.
func (s *Store) HandshakeFailed(peer string, err error) {
	if failure, ok := errors.AsType[*net.OpError](err); ok && !IsAlert(err) {
		err = failure.Err // Without the ports, which differ each time.
	}
	host, _, _ := net.SplitHostPort(peer)
	if s.failures.isNews([2]string{host, err.Error()}) {
		s.failures.logger.Warn("a TLS handshake failed", "peer", peer, "error", err)
	}
}

func (l *failureLog) isNews(failure [2]string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > failureWindow {
		l.since, l.seen = time.Now(), map[[2]string]bool{}
	}
	if l.seen[failure] || len(l.seen) >= failuresEachWindow {
		return false
	}
	l.seen[failure] = true
	return true
}
