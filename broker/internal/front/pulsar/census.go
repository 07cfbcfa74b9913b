package pulsar

import "sync"

// census counts connections by a name. Its zero value is empty.
type census struct {
	mu     sync.Mutex
	counts map[string]int64
}

// enter takes a limit, of which zero is none.
func (c *census) enter(name string, limit int64) (leave func(), fits bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if limit > 0 && c.counts[name] >= limit {
		return func() {}, false
	}
	if c.counts == nil {
		c.counts = map[string]int64{}
	}
	c.counts[name]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.counts[name]--; c.counts[name] == 0 {
			delete(c.counts, name)
		}
	}, true
}
