package metastore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// A lane has parallelRequests under way before transactions wait to share one.
	parallelRequests = 4
	// slowRequest frees a request's place, so that a member which hangs holds up only what was sent to it.
	slowRequest = 50 * time.Millisecond

	// etcd allows 128 operations by default, counting a nested transaction's on top of the outer one's, and 1.5 MiB.
	maxSharers     = 64
	maxSharerOps   = 64
	maxSharedReads = 128
	maxSharerBytes = 32 << 10
	maxSharedBytes = 512 << 10
)

// lanes keep apart what etcd treats differently: it answers reads without its log, and takes only deletions when it is full.
type lanes struct{ reads, puts, deletions lane }

// laneOf is nil for a transaction that needs a request of its own.
func (e *Etcd) laneOf(txn *Txn) *lane {
	switch {
	case max(len(txn.If), len(txn.Writes)+len(txn.Reads)) > maxSharerOps || txn.bytes() > maxSharerBytes:
		return nil
	case slices.ContainsFunc(txn.Writes, func(w Write) bool { return w.Lease != 0 }):
		return nil // A lease that is gone fails the whole request.
	case slices.ContainsFunc(txn.Writes, func(w Write) bool { return w.Value != nil }):
		return &e.lanes.puts
	case len(txn.Writes) > 0:
		return &e.lanes.deletions
	case len(txn.If) == 0:
		return &e.lanes.reads
	}
	return nil
}

func (t *Txn) bytes() (total int) {
	for _, c := range t.If {
		total += len(c.Key)
	}
	for _, w := range t.Writes {
		total += len(w.Key) + len(w.Value)
	}
	for _, key := range t.Reads {
		total += 2 * len(key) // It is in both branches.
	}
	return total
}

func (t *Txn) timeout() time.Duration {
	if len(t.Writes) == 0 {
		return requestTimeout
	}
	return attemptTimeout
}

// lane lets transactions that come while etcd is busy share its next request, as entries share an fsync.
// Each keeps its own conditions and outcome. Its callers bound the queue, since each waits.
type lane struct {
	request func(context.Context, []Txn) ([]TxnResult, error)

	mu       sync.Mutex
	underWay int
	queue    []*sharer
}

type sharer struct {
	txn      Txn
	gaveUp   func() error
	answered chan struct{}
	result   TxnResult
	err      error
}

func (l *lane) commit(ctx context.Context, txn Txn) (TxnResult, error) {
	s := &sharer{txn: txn, gaveUp: ctx.Err, answered: make(chan struct{})}
	l.mu.Lock()
	if l.underWay < parallelRequests {
		l.underWay++
		l.mu.Unlock()
		l.send(ctx, []*sharer{s})
		return s.result, s.err
	}
	l.queue = append(l.queue, s)
	l.mu.Unlock()
	select {
	case <-s.answered:
		return s.result, s.err
	case <-ctx.Done():
		return TxnResult{}, fmt.Errorf("%w: %w", ErrUnreachable, ctx.Err())
	}
}

func (l *lane) send(ctx context.Context, group []*sharer) {
	passOn := sync.OnceFunc(l.passOn)
	slow := time.AfterFunc(slowRequest, passOn)
	txns := make([]Txn, len(group))
	for i, s := range group {
		txns[i] = s.txn
	}
	results, err := l.request(ctx, txns)
	slow.Stop()
	passOn()
	for i, s := range group {
		if s.err = err; err == nil {
			s.result = results[i]
		}
		close(s.answered)
	}
}

// passOn gives a request's place to those who wait.
func (l *lane) passOn() {
	l.mu.Lock()
	defer l.mu.Unlock()
	group := l.nextGroup()
	if len(group) == 0 {
		l.underWay--
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), group[0].txn.timeout())
		defer cancel()
		l.send(ctx, group)
	}()
}

// nextGroup ends before a transaction that depends on one in it: etcd checks all of a request's conditions before it writes anything.
func (l *lane) nextGroup() (group []*sharer) {
	var (
		keys         = keyUse{}
		bytes, reads int
	)
	for ; len(l.queue) > 0 && len(group) < maxSharers; l.queue = l.queue[1:] {
		next := l.queue[0]
		if next.gaveUp() == nil {
			if bytes, reads = bytes+next.txn.bytes(), reads+len(next.txn.Reads); bytes > maxSharedBytes || reads > maxSharedReads || !keys.admit(&next.txn) {
				break
			}
			group = append(group, next)
		}
		l.queue[0] = nil
	}
	return group
}

// keyUse is true for a key that is written, and false for one that is only looked at.
type keyUse map[string]bool

func (u keyUse) admit(txn *Txn) bool {
	isNamed := func(w Write) bool {
		_, named := u[w.Key]
		return named
	}
	if slices.ContainsFunc(txn.Writes, isNamed) || slices.ContainsFunc(txn.If, func(c Condition) bool { return u[c.Key] }) ||
		slices.ContainsFunc(txn.Reads, func(key string) bool { return u[key] }) {
		return false
	}
	for _, c := range txn.If {
		u[c.Key] = false
	}
	for _, key := range txn.Reads {
		u[key] = false
	}
	for _, w := range txn.Writes {
		u[w.Key] = true
	}
	return true
}
