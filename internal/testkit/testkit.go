// Package testkit is what tests of several packages share.
package testkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/metastore/embedded"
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
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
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

// Etcd is a real etcd that lasts as long as a test.
type Etcd struct {
	member *embedded.Etcd
	spaces atomic.Int64
}

// StartEtcd starts one.
func StartEtcd(t testing.TB) *Etcd {
	t.Helper()
	member, err := embedded.Start(Context(t), embedded.Config{Dir: t.TempDir(), Logger: NewLog(t).Logger()})
	Must(t, err)
	t.Cleanup(member.Close)
	return &Etcd{member: member}
}

// NewKV returns an empty key space.
func (e *Etcd) NewKV() metastore.KV {
	return metastore.NewEtcd(e.member.Client(), fmt.Sprintf("/%d/", e.spaces.Add(1)))
}

// ErrInjected is the failure that a test brings about.
var ErrInjected = errors.New("injected failure")

// TxnFunc stands in for a KV's Txn.
type TxnFunc func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error)

// Intercept returns a KV through which a test can fail, delay or watch transactions.
func Intercept(kv metastore.KV, txn TxnFunc) metastore.KV { return intercepted{kv, txn} }

type intercepted struct {
	metastore.KV
	txn TxnFunc
}

func (i intercepted) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	return i.txn(ctx, txn)
}

// LoseFirstReplies applies every transaction, but reports each one that changes a
// record as failed, so that its caller is left not knowing.
func LoseFirstReplies(kv metastore.KV) metastore.KV {
	return Intercept(kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
		result, err := kv.Txn(ctx, txn)
		// A block of ids whose reservation is in doubt is abandoned, not asked for again.
		if result.Applied && len(txn.Writes) > 0 && txn.Writes[0].Key != "ledger-ids" {
			return metastore.TxnResult{}, ErrInjected
		}
		return result, err
	})
}
