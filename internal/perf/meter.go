package perf

import (
	"sync"
	"time"
)

// tally is the messages that were confirmed, or that arrived, in some stretch of time.
type tally struct {
	messages, bytes int64
	last            time.Time
	latency         histogram
}

func (t *tally) add(other *tally) {
	t.messages += other.messages
	t.bytes += other.bytes
	if other.last.After(t.last) {
		t.last = other.last
	}
	t.latency.add(&other.latency)
}

// meter is where a few of a run's goroutines count, so that they seldom meet at a lock.
type meter struct {
	mu     sync.Mutex
	recent tally // Since the last collect.
	total  int64
}

// record takes the latencies of those of the messages that have one.
func (m *meter) record(now time.Time, messages, bytes int, latencies ...time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total += int64(messages)
	m.recent.messages += int64(messages)
	m.recent.bytes += int64(bytes)
	m.recent.last = now
	for _, latency := range latencies {
		m.recent.latency.record(latency)
	}
}

// meters are few, so that memory does not grow with producers and consumers.
type meters [32]meter

func (ms *meters) pick(n int) *meter { return &ms[n%len(ms)] }

// collect moves what was recorded since the last call.
func (ms *meters) collect(into *tally) {
	for i := range ms {
		m := &ms[i]
		m.mu.Lock()
		if m.recent.messages > 0 {
			into.add(&m.recent)
			m.recent = tally{}
		}
		m.mu.Unlock()
	}
}

func (ms *meters) total() (messages int64) {
	for i := range ms {
		m := &ms[i]
		m.mu.Lock()
		messages += m.total
		m.mu.Unlock()
	}
	return messages
}
