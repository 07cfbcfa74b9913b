package rpc

import (
	"cmp"
	"container/heap"
	"sync"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// maxRetryWords bounds a stream's nacks that wait: 100,000 of them, in batches of the usual size.
const (
	maxRetries    = 100_000
	maxRetryWords = 17 * maxRetries
)

type retry struct {
	*varvev1.EntryNack
	due time.Time
	// order keeps a message's chunks together.
	order uint64
}

type byDue []retry

func (q byDue) Len() int { return len(q) }
func (q byDue) Less(i, j int) bool {
	return cmp.Or(q[i].due.Compare(q[j].due), cmp.Compare(q[i].order, q[j].order)) < 0
}
func (q byDue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *byDue) Push(r any)   { *q = append(*q, r.(retry)) }
func (q *byDue) Pop() (r any) {
	last := len(*q) - 1
	r, (*q)[last], *q = (*q)[last], retry{}, (*q)[:last]
	return r
}

// retries is the nacks whose delay has yet to pass. They are only in memory: when the stream ends, all that it held comes again at once.
type retries struct {
	mu      sync.Mutex
	waiting byDue
	words   int
	count   uint64
	// sooner is nil until there is a goroutine to wake.
	sooner chan struct{}
}

func (r *receiver) retryLater(nacks []*varvev1.EntryNack) error {
	delays := map[entry.ID]time.Duration{}
	for _, nack := range nacks {
		delays[idOf(nack.GetId())] = max(delays[idOf(nack.GetId())], time.Duration(nack.GetDelayMillis())*time.Millisecond)
	}
	r.consumer.ExpectRetries(delays)
	q, now := &r.retries, time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, nack := range nacks {
		if q.words += len(nack.GetWanted()); len(nack.GetWanted()) > batch.MaxMessages/64 {
			return invalid("a nack names more messages than any batch has")
		} else if len(q.waiting) >= maxRetries || q.words > maxRetryWords {
			return refusal.New(refusal.TooOften, "%d nacks are waiting, which is the limit", len(q.waiting))
		}
		q.count++
		heap.Push(&q.waiting, retry{nack, now.Add(time.Duration(nack.GetDelayMillis()) * time.Millisecond), q.count})
	}
	if q.sooner == nil {
		q.sooner = make(chan struct{}, 1)
		go r.retryInTurn()
	}
	signal(q.sooner)
	return nil
}

// next is nil until one is due.
func (q *retries) next() (nack *varvev1.EntryNack, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil, time.Hour
	} else if wait := time.Until(q.waiting[0].due); wait > 0 {
		return nil, wait
	}
	nack = heap.Pop(&q.waiting).(retry).EntryNack
	q.words -= len(nack.GetWanted())
	return nack, 0
}

func (r *receiver) retryInTurn() {
	for r.ctx.Err() == nil {
		var nack *varvev1.EntryNack
		wait := time.Hour
		if r.Ready() {
			nack, wait = r.retries.next()
		}
		if nack != nil {
			if err := r.await(func(done func(error)) { r.consumer.Retry(idOf(nack.GetId()), nack.GetWanted(), done) }); err != nil {
				r.end(err)
			}
			continue
		}
		select {
		case <-time.After(wait):
		case <-r.retries.sooner:
		case <-r.room:
		case <-r.ctx.Done():
		}
	}
}
