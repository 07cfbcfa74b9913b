package client

import (
	"context"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// A request takes no further batch once it has frameBytes.
	frameBytes = 256 << 10
	// batchOverheadBytes is about what a batch holds apart from its buffer.
	batchOverheadBytes = 512
)

// pending is a batch, from its first message until each has had its outcome.
type pending struct {
	batch.Builder
	callbacks []func(ID, error)
	began     time.Time
	charged   int64
	// flushed is closed after the callbacks, if anybody waits for that.
	flushed chan struct{}
	// txn is that of all its messages, or nil.
	txn *Transaction
	// refused is set between streams, if its transaction is known to take no more. It then only keeps its place, and gets no numbers.
	refused error

	// wire has its payload from the first sending on.
	wire varvev1.AppendEntry
	// inDoubt means that it has been sent under wire's numbers, and may be stored.
	inDoubt bool
}

// appender sends one partition's batches. It has goroutines only while it has a stream or something to send.
//
// Batches are numbered as they are sent. A new stream learns the last number that is stored, and ends any
// earlier one, so each batch in doubt is then known to be stored or not. The rest are numbered afresh, and one that has failed leaves no gap.
type appender struct {
	*Producer
	partition
	wake    chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// queue is the batches that take no more, oldest first. So many have gone on the present stream.
	queue     []*pending
	sent      int
	filling   *pending
	isRunning bool
	// watchdog is set while it is running, and interrupts the attempt when the oldest batch is overdue.
	watchdog  *time.Timer
	interrupt context.CancelCauseFunc

	// Owned by whichever of its goroutines sends or receives.
	compressor batch.Compressor
	attempts   uint64
	next       int64
	// schemaVersion is what the present stream was told, or nil.
	schemaVersion *int64
	// confirmed is the last number that is known to be stored.
	confirmed int64
}

func newAppender(p *Producer, to partition) *appender {
	return &appender{
		Producer: p, partition: to, wake: make(chan struct{}, 1), confirmed: -1,
		compressor: batch.Compressor{Codec: pulsarpb.Metadata_Compression(p.config.compression)},
	}
}

func (a *appender) add(m *batch.Message, batchBytes int, txn *Transaction, done func(ID, error)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closing.Load() || a.life.Err() != nil {
		return ErrClosed
	}
	if a.filling != nil && a.filling.txn != txn {
		a.endBatch(false)
	} else if a.filling != nil && !a.filling.Takes(m, batchBytes) {
		a.endBatch(true)
	}
	b := a.filling
	if b == nil {
		if b, _ = a.spare.Get().(*pending); b == nil {
			b = a.newBatch()
		}
		if a.filling, b.began, b.txn = b, time.Now(), txn; txn != nil {
			txn.noteBatch(a, len(a.queue) > 0)
		}
		if signal(a.wake); !a.isRunning {
			a.isRunning = true
			a.running.Add(1)
			a.client.start(a.run)
		}
	}
	b.Add(m)
	b.callbacks = append(b.callbacks, done)
	if holds := int64(batchOverheadBytes + b.Capacity() + 8*cap(b.callbacks)); holds > b.charged {
		a.client.memory.Charge(holds - b.charged)
		b.charged = holds
	}
	return nil
}

// endBatch needs the lock.
func (a *appender) endBatch(full bool) {
	if a.filling != nil {
		a.queue, a.filling = append(a.queue, a.filling), nil
		a.moveOn(full)
	}
}

// flush is nil if there is nothing to wait for.
func (a *appender) flush() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.endBatch(false); len(a.queue) == 0 {
		return nil
	}
	last := a.queue[len(a.queue)-1]
	if signal(a.wake); last.flushed == nil {
		last.flushed = make(chan struct{})
	}
	return last.flushed
}

// hurry spares a transaction's last batch its lingering.
func (a *appender) hurry(txn *Transaction) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.filling != nil && a.filling.txn == txn {
		a.endBatch(false)
		signal(a.wake)
	}
}

// oldest needs the lock.
func (a *appender) oldest() *pending {
	if len(a.queue) > 0 {
		return a.queue[0]
	}
	return a.filling
}

// finishWhile gives the oldest batches an outcome, for as long as there is one for them. Those that are refused have theirs.
func (a *appender) finishWhile(outcomeOf func(*pending) (stored entryID, failure error, finished bool)) {
	for {
		a.mu.Lock()
		b := a.oldest()
		var stored entryID
		var failure error
		finished := false
		if b != nil && b.refused != nil {
			failure, finished = b.refused, true
		} else if b != nil {
			stored, failure, finished = outcomeOf(b)
		}
		if finished && b == a.filling {
			a.endBatch(false)
		}
		if a.mu.Unlock(); !finished {
			return
		}
		a.finish(b, stored, failure)
	}
}

// finish takes the oldest batch, which stays in the queue until its callbacks have run so that Flush waits for them.
func (a *appender) finish(b *pending, stored entryID, failure error) (nextIsRefused bool) {
	a.client.memory.Release(b.charged)
	id := ID{Ledger: stored.ledger, Entry: stored.entry, Partition: a.index, BatchSize: int32(len(b.callbacks))}
	if failure == nil {
		a.confirmed = b.wire.GetLastSequence()
	} else if id = (ID{}); b.inDoubt {
		failure = unknownOutcome(failure)
	}
	for _, done := range b.callbacks {
		if done != nil {
			done(id, failure)
		} else if failure != nil {
			a.unheard.CompareAndSwap(nil, new(failure))
		}
		if failure == nil {
			id.Index++
		}
	}
	a.mu.Lock()
	a.queue[0] = nil
	if a.queue, a.sent = a.queue[1:], max(a.sent-1, 0); len(a.queue) == 0 {
		signal(a.wake)
	}
	nextIsRefused = len(a.queue) > 0 && a.queue[0].refused != nil
	a.mu.Unlock()
	if b.flushed != nil {
		close(b.flushed)
	}
	b.Reset()
	clear(b.callbacks)
	b.callbacks, b.charged, b.flushed, b.wire.Payload, b.inDoubt = b.callbacks[:0], 0, nil, nil, false
	b.txn, b.refused, b.wire.Transaction = nil, nil, ""
	a.spare.Put(b)
	return nextIsRefused
}

func (a *appender) newBatch() *pending {
	return &pending{Builder: batch.Builder{Producer: a.config.name, MixesKeys: a.config.mixesKeys}}
}
