package topic

import (
	"sync"
)

// maxLabelValues is as many clusters as may send to one topic.
const maxLabelValues = 256

// labelCap bounds the values of a label that clients choose. It is safe for concurrent use.
type labelCap struct {
	known sync.Map

	mu    sync.Mutex
	count int
}

// admit gives the value, or if there is no room for it the empty one, which the rest share.
func (c *labelCap) admit(value string) string {
	if _, known := c.known.Load(value); known {
		return value
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count == maxLabelValues {
		return ""
	} else if _, known := c.known.LoadOrStore(value, true); !known {
		c.count++
	}
	return value
}
