// Package testkit is what tests of several packages share. What takes long to link is in the packages below it.
package testkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = 60 * time.Second

// ClusterID is a valid one.
const ClusterID = "00112233445566778899aabbccddeeff"

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err mentions every one of the parts.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one that mentions %q", parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Fatalf("error %q does not mention %q", err, part)
		}
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	began := time.Now()
	for looked := began; !holds(); looked = time.Now() {
		if time.Since(began) > Patience {
			t.Fatalf("timed out waiting until %s", what)
		}
		// A look may start a process, and a long wait must not take a core from the other tests.
		time.Sleep(min(max(3*time.Since(looked), time.Since(began)/20, 2*time.Millisecond), 150*time.Millisecond))
	}
}

// Receive waits for a value.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("timed out waiting for %s", what)
	}
	return value
}

// Context ends with the test, or when patience does.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Log collects output from any goroutine, and shows it if the test fails.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// NewLog returns an empty log.
func NewLog(t testing.TB) *Log {
	l := &Log{}
	t.Cleanup(func() {
		if text := l.String(); t.Failed() && text != "" {
			t.Logf("log:\n%s", text[max(0, len(text)-8000):])
		}
	})
	return l
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Logger writes to the log.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Await waits until the log has the text.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("the log says %q", text), func() bool { return strings.Contains(l.String(), text) })
}

// ErrInjected is the failure that a test brings about.
var ErrInjected = errors.New("injected failure")

// Numbered returns the decimal numbers from first up to, and not including, end.
func Numbered(first, end int) (payloads []string) {
	for n := first; n < end; n++ {
		payloads = append(payloads, fmt.Sprint(n))
	}
	return payloads
}
