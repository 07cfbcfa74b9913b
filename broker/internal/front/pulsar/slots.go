package pulsar

import (
	"maps"
	"sync/atomic"

	"github.com/varve-io/varve/internal/loop"
)

// maxSlots bounds a connection's producers, and likewise its consumers.
const maxSlots = 100_000

// slots is a connection's producers, or its consumers, by the ids that the client chose.
// It belongs to the reading goroutine.
type slots struct {
	byID    map[uint64]*slot
	sweepAt int
}

// slot runs the requests about one id in the order that they came. So a close that
// follows a timeout undoes the open before it, and nothing is left attached.
type slot struct {
	idle     chan struct{} // Closed once the latest request is done.
	attached atomic.Pointer[attachment]
	resend   resend
}

// current is the id's latest attachment, live or not, or nil.
func (s *slots) current(id uint64) *attachment {
	if found := s.byID[id]; found != nil {
		return found.attached.Load()
	}
	return nil
}

// inTurn runs a request, which may block, after the earlier ones about the same id.
func (s *slots) inTurn(c *conn, id uint64, release func(), request func(*slot)) {
	found := s.byID[id]
	if found == nil {
		if s.makeRoom(); len(s.byID) >= maxSlots {
			c.drop("it has %d producers or consumers, which is the limit", maxSlots)
			release()
			return
		}
		found = &slot{}
		s.byID[id] = found
	}
	previous, done := found.idle, make(chan struct{})
	found.idle = done
	go func() {
		loop.GrowStack()
		if previous != nil {
			<-previous
		}
		request(found)
		release()
		close(done)
	}()
}

// makeRoom forgets unused ids only now and then, so that the sends which follow an
// eviction are known for what they are.
func (s *slots) makeRoom() {
	if s.byID == nil {
		s.byID = map[uint64]*slot{}
	}
	if len(s.byID) < max(s.sweepAt, 1024) {
		return
	}
	maps.DeleteFunc(s.byID, func(_ uint64, found *slot) bool {
		select {
		case <-found.idle:
			return !found.attached.Load().isLive()
		default:
			return false
		}
	})
	s.sweepAt = min(2*len(s.byID), maxSlots)
}

func (s *slots) closeAll(c *conn) {
	for id := range s.byID {
		s.inTurn(c, id, func() {}, func(found *slot) { found.close(false) })
	}
}

func (s *slots) wait() {
	for _, found := range s.byID {
		<-found.idle
	}
}

// close detaches whatever is attached. With flush it waits for receipts, or for acks to be stored.
func (s *slot) close(flush bool) {
	a := s.attached.Load()
	if a == nil {
		return
	}
	if flush {
		a.awaitHeld()
	}
	s.attached.Store(nil)
	a.end(nil)
	closed := make(chan struct{})
	if done := func() { close(closed) }; a.producer != nil {
		a.producer.Close(flush, done)
	} else {
		a.consumer.Close(flush, done)
	}
	<-closed
}
