package pulsar

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// Waits are counted in ticks of the server's timer, a second by default, and not on the
// clock. So when this process is frozen, or the machine sleeps, no client is blamed.
const (
	keepAliveTicks = 30
	// stallTicks is how long a connection may sit on memory that others are waiting for,
	// and how long one has to answer a probe.
	stallTicks = 5
	// minFrameBytesPerTick is the slowest that a frame may arrive while others wait.
	minFrameBytesPerTick = 16 << 10
)

var errHolderPaused = errors.New("another client has that place, and is too busy to say whether it still wants it")

// health is what the server's timer watches of a connection.
type health struct {
	connected    atomic.Bool
	relayed      atomic.Bool
	paused       atomic.Bool // We are not reading, so the client's silence means nothing.
	holding      atomic.Bool // Budget is reserved for a frame that has not all come.
	pings, pongs atomic.Int64
	ticks        atomic.Int64
	expires      atomic.Pointer[time.Time] // Of its credentials.

	// Owned by the timer.
	lastBytesRead, lastWrites                         int64
	silentTicks, pausedTicks, readStalls, writeStalls int
	challenged                                        *time.Time
	expiredTicks, unansweredTicks                     int
}

func streak(ticks *int, goesOn bool) int {
	if *ticks++; !goesOn {
		*ticks = 0
	}
	return *ticks
}

func (c *conn) onTick() {
	h, config := &c.health, &c.server.config
	bytesRead, writes, paused := c.reader.BytesRead(), c.out.writes.Load(), h.paused.Load()
	heard, wrote := bytesRead-h.lastBytesRead, writes != h.lastWrites
	h.lastBytesRead, h.lastWrites = bytesRead, writes

	age := h.ticks.Add(1)
	silent := streak(&h.silentTicks, heard == 0 && !paused)
	heldBack := streak(&h.pausedTicks, heard == 0 && paused)
	readStalls := streak(&h.readStalls, h.holding.Load() && heard < minFrameBytesPerTick)
	writeStalls := streak(&h.writeStalls, c.out.queued.Load() > 0 && !wrote)

	if c.ctx.Err() == nil {
		c.checkExpiry()
	}
	switch {
	case h.relayed.Load():
	case !h.connected.Load():
		if age > keepAliveTicks {
			c.drop("it sent no CONNECT for %v", config.KeepAlive)
		}
	case silent > 2*keepAliveTicks:
		c.drop("it was silent for %v", 2*config.KeepAlive)
	case readStalls > stallTicks && config.Memory.Writes.Full():
		c.drop("it stalled inside a frame while others wait for the memory")
	case writeStalls > stallTicks && config.Memory.Deliveries.Full():
		c.drop("it is not reading while others wait for the memory")
	case silent == keepAliveTicks:
		c.ping()
	case heldBack > 0 && heldBack%stallTicks == 0 && writeStalls == 0:
		// Its own pings go unread, and it would take us for dead. It is not pinged: the Go
		// client stops reading until its answer is written, and its socket is full.
		c.pong()
	}
}

func (c *conn) pong() {
	c.out.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PONG.Enum(), Pong: &pulsarpb.Empty{}})
}

// ping returns how many pongs will have come once this one is answered.
func (c *conn) ping() int64 {
	pings := c.health.pings.Add(1)
	c.out.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PING.Enum(), Ping: &pulsarpb.Empty{}})
	return pings
}

// probe finds out whether the client is still there, and drops it if it does not answer.
func (c *conn) probe(ctx context.Context) (gone bool, err error) {
	h := &c.health
	deadline, bytesRead := h.ticks.Load()+stallTicks, c.reader.BytesRead()
	if h.paused.Load() {
		c.pong() // If the client has hung up, this brings the reset.
		return false, errHolderPaused
	}
	wanted := c.ping()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for {
		select {
		case <-c.detached:
			return true, nil
		case <-ctx.Done():
			return false, context.Cause(ctx)
		case <-poll.C:
		}
		switch {
		case c.ctx.Err() != nil:
		case h.pongs.Load() >= wanted:
			return false, nil
		case h.ticks.Load() <= deadline:
		case h.paused.Load() || c.reader.BytesRead() != bytesRead:
			return false, errHolderPaused
		default:
			c.drop("it did not answer a ping when another client wanted its place")
		}
	}
}
