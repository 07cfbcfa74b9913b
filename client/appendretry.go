package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/grpcwire"
)

func (a *appender) run() {
	defer a.running.Done()
	var obstacle error
	for retry := 0; ; retry++ {
		ctx, interrupt := context.WithCancelCause(a.life)
		if !a.beginAttempt(interrupt) {
			interrupt(nil)
			return
		}
		confirmedBefore := a.confirmed
		opened, err := a.attempt(ctx, interrupt)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if interrupt(nil); a.confirmed != confirmedBefore {
			retry, obstacle = 0, nil
		}
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			obstacle = err
		}
		a.failAfter(err, opened, obstacle)
		if isRetryable(err) {
			a.client.config.logger.Warn("a producer is reconnecting", "topic", a.path, "error", err)
			pause(a.life, retry)
		}
	}
}

// beginAttempt reports whether there is anything to send.
func (a *appender) beginAttempt(interrupt context.CancelCauseFunc) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.watchdog != nil {
		a.watchdog.Stop()
	}
	if a.sent, a.interrupt, a.watchdog, a.isRunning = 0, interrupt, nil, a.oldest() != nil; a.isRunning {
		a.watchdog = time.AfterFunc(a.config.timeout-time.Since(a.oldest().began), a.checkOverdue)
	}
	return a.isRunning
}

func (a *appender) checkOverdue() {
	a.mu.Lock()
	defer a.mu.Unlock()
	left := a.config.timeout
	if b := a.oldest(); b != nil {
		left -= time.Since(b.began)
	}
	if a.watchdog != nil && left > 0 {
		a.watchdog.Reset(left)
	} else if a.watchdog != nil {
		a.interrupt(context.DeadlineExceeded)
	}
}

// failAfter fails what the end of an attempt leaves no hope for.
func (a *appender) failAfter(err error, opened bool, obstacle error) {
	failed, _ := errors.AsType[*Error](err)
	refusesOne := opened && failed != nil && slices.Contains([]string{grpcwire.Invalid.Reason, grpcwire.TooLarge.Reason, grpcwire.OutOfSequence.Reason}, failed.Reason)
	refusesAll := !opened && failed != nil && !isRetryable(err)
	if refusesOne && failed.Reason == grpcwire.TooLarge.Reason && a.splitOldest() {
		return
	} else if opened && failed != nil && slices.Contains(refusalsOfTransactions, failed.Reason) {
		a.refuseTransaction(err)
	}
	a.finishWhile(func(b *pending) (entryID, error, bool) {
		switch {
		case refusesOne:
			refusesOne, b.inDoubt = false, false
			return entryID{}, err, true
		case refusesAll:
			return entryID{}, err, true
		case a.life.Err() != nil:
			return entryID{}, context.Cause(a.life), true
		case time.Since(b.began) < a.config.timeout:
			return entryID{}, nil, false
		}
		obstacle = cmp.Or(obstacle, newError(grpcwire.Unavailable, "%s is not confirming: it is over a quota, or cannot write", a.path))
		return entryID{}, errors.Join(context.DeadlineExceeded, obstacle), true
	})
}

// refusalsOfTransactions end a stream at an entry whose transaction the partition cannot take part in.
var refusalsOfTransactions = []string{
	grpcwire.TransactionEnded.Reason, grpcwire.TransactionUnknown.Reason, grpcwire.Forbidden.Reason, grpcwire.Unsupported.Reason, grpcwire.OverQuota.Reason,
}

// refuseTransaction marks every batch of the oldest one's transaction, each of which would otherwise end a stream of its own.
func (a *appender) refuseTransaction(cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.endBatch(false); a.sent == 0 || a.queue[0].txn == nil {
		return
	}
	for _, b := range a.queue {
		if b.txn == a.queue[0].txn {
			b.refused, b.inDoubt = cause, false
		}
	}
}

// splitOldest gives each message of a batch that is too large its own, since the topic's limit has been lowered.
func (a *appender) splitOldest() (split bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	whole := a.oldest()
	if whole == nil || !whole.inDoubt || whole.Count() == 1 {
		return false
	}
	metadata, body, _ := batch.Unpack(whole.wire.GetPayload()) // It was built here.
	parts := make([]*pending, whole.Count())
	for i := range parts {
		var m batch.Message
		body = batch.NextMember(body, &m)
		m.DueMillis, m.Clusters = metadata.GetDeliverAtMillis(), metadata.GetReplicateTo()
		parts[i] = a.newBatch()
		parts[i].Add(&m)
		parts[i].began, parts[i].txn, parts[i].callbacks = whole.began, whole.txn, append(parts[i].callbacks, whole.callbacks[i])
	}
	last := parts[len(parts)-1]
	last.charged, last.flushed = whole.charged, whole.flushed
	a.queue = append(parts, a.queue[1:]...)
	return true
}
