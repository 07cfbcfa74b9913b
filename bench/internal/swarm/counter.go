package swarm

import (
	"fmt"
	"sync/atomic"
	"time"
)

// counter is added to by any goroutine, and waited for by one.
type counter struct {
	value atomic.Int64
	// awaited is zero while nobody waits.
	awaited atomic.Int64
	wake    chan struct{}
}

func newCounter() *counter { return &counter{wake: make(chan struct{}, 1)} }

func (n *counter) add(count int64) {
	if value, awaited := n.value.Add(count), n.awaited.Load(); awaited > 0 && value >= awaited {
		signal(n.wake)
	}
}

// await fails the client if the count stands still. what completes "only 1 of 2 messages".
func (c *Client) await(n *counter, wanted int64, what string) error {
	n.awaited.Store(wanted)
	defer n.awaited.Store(0)
	check := time.NewTicker(c.config.Patience)
	defer check.Stop()
	for atLastCheck := n.value.Load(); c.Err() == nil && n.value.Load() < wanted; {
		select {
		case <-n.wake:
		case <-c.ctx.Done():
		case <-check.C:
			value := n.value.Load()
			if value == atLastCheck {
				c.fail(fmt.Errorf("only %d of %d messages %s, and none for %v", value, wanted, what, c.config.Patience))
			}
			atLastCheck = value
		}
	}
	return c.Err()
}
