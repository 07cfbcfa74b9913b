package pulsar

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A producer may hold heldShare times what is left for the others.
	heldShare = 3
	// resendPause lets a producer for which there was no room earn something to send before it is called back.
	resendPause = 500 * time.Millisecond
)

// held is the messages of a producer that a quota keeps waiting.
//
// The protocol can slow only a whole connection, which other producers, acks and pings share. So it is
// read on, and the receipts come late: the client stops by itself once it has its fill of them pending.
// If that is more than there is room for, the rest is dropped unread. The producer is evicted when
// its turn comes, and sends that again.
type held struct {
	// While active, later messages queue too. While dropping, they are skipped.
	active, dropping atomic.Bool

	mu    sync.Mutex
	queue []pendingSend
	bytes int64
}

// hold runs on the reading goroutine.
func (a *attachment) hold(send pendingSend) {
	h, pool := &a.held, a.conn.server.config.Memory.Held
	if send.refused != nil {
		send.cost = commandOverheadBytes
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bytes < heldShare*pool.Free() && pool.TryAcquire(send.cost) {
		h.queue, h.bytes = append(h.queue, send), h.bytes+send.cost
		// Only Java's client goes on after an error. Another's later messages must not pass the one that it sends again.
		h.dropping.Store(send.refused != nil && !a.conn.java)
	} else {
		a.conn.server.overflows.Inc()
		h.dropping.Store(true)
	}
	if !h.active.Swap(true) {
		a.conn.requests.Go(a.releaseHeld)
	}
}

// next says, at the end of the queue, whether more came and was dropped.
func (h *held) next() (send pendingSend, found, dropped bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.queue) == 0 {
		h.queue, dropped = nil, h.dropping.Load()
		h.active.Store(dropped)
		return send, false, dropped
	}
	send, h.queue[0] = h.queue[0], pendingSend{}
	h.queue, h.bytes = h.queue[1:], h.bytes-send.cost
	return send, true, false
}

func (a *attachment) releaseHeld() {
	c, memory, began := a.conn, a.conn.server.config.Memory, time.Now()
	for {
		send, found, dropped := a.held.next()
		switch {
		case !found && dropped && a.sleep(resendPause-time.Since(began)):
			a.producer.Close(true, func() { a.Evicted("") })
			return
		case !found:
			return
		case send.refused != nil:
			c.logger.Warn("refusing a message", "topic", a.topic.String(), "producer", a.producer.Name(), "reason", send.refused.Error())
			a.producer.Then(func(error) {
				a.tell(sendError(a.id, send.sequence, send.refused))
				memory.Held.Release(send.cost)
			})
		case a.awaitTurn(send) && memory.Lag.Acquire(c.ctx, 0) == nil && memory.Writes.Acquire(c.ctx, send.cost) == nil:
			a.publish(send, memory.Held)
		default:
			memory.Held.Release(send.cost)
		}
	}
}

// awaitTurn fails once the producer has gone, and so for all that follow.
func (a *attachment) awaitTurn(send pendingSend) bool {
	for wait := time.Duration(0); a.sleep(wait); {
		if wait = a.producer.Pace(send.messages, int(send.cost-commandOverheadBytes)); wait == 0 {
			return true
		}
	}
	return false
}

// sleep reports whether the producer is still there.
func (a *attachment) sleep(d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-a.conn.ctx.Done():
		}
	}
	return a.isLive() && a.conn.ctx.Err() == nil
}
