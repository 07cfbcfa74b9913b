// Package history keeps a broker's traffic of the last quarter of an hour, so that the console has charts with nothing else installed.
package history

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// Every is a period's length. Periods end at multiples of it, so that several brokers' can be added up.
	Every = 2 * time.Second
	kept  = int(15 * time.Minute / Every)
)

// Counts is traffic, either since the start or in one period.
type Counts struct {
	MessagesIn  float64 `json:"messagesIn"`
	BytesIn     float64 `json:"bytesIn"`
	MessagesOut float64 `json:"messagesOut"`
	BytesOut    float64 `json:"bytesOut"`
	// Confirms has the times that confirmations took, in order. A period leaves out those that are empty.
	Confirms []Bucket `json:"confirms,omitempty"`
}

// Bucket counts the times above one number of seconds, and up to another.
type Bucket struct {
	Above float64 `json:"above"`
	UpTo  float64 `json:"upTo"`
	Count uint64  `json:"count"`
}

// Period is the traffic up to a time.
type Period struct {
	EndMillis int64 `json:"endMillis"`
	Counts
}

// Add takes another broker's.
func (c *Counts) Add(more Counts) {
	c.MessagesIn, c.BytesIn, c.MessagesOut, c.BytesOut = c.MessagesIn+more.MessagesIn, c.BytesIn+more.BytesIn, c.MessagesOut+more.MessagesOut, c.BytesOut+more.BytesOut
	c.Confirms = slices.Clone(c.Confirms)
	for _, b := range more.Confirms {
		if at := slices.IndexFunc(c.Confirms, func(own Bucket) bool { return own.UpTo >= b.UpTo }); at < 0 {
			c.Confirms = append(c.Confirms, b)
		} else if c.Confirms[at].UpTo == b.UpTo {
			c.Confirms[at].Count += b.Count
		} else {
			c.Confirms = slices.Insert(c.Confirms, at, b)
		}
	}
}

// Quantile takes the times in a bucket to be spread evenly. It is nil if there are none.
func (c *Counts) Quantile(q float64) *float64 {
	var total uint64
	for _, b := range c.Confirms {
		total += b.Count
	}
	rank := q * float64(total)
	for _, b := range c.Confirms {
		if b.Count > 0 && rank <= float64(b.Count) {
			return new(b.Above + (b.UpTo-b.Above)*rank/float64(b.Count))
		}
		rank -= float64(b.Count)
	}
	return nil
}

// since is scaled to one period, as a broker that stalls may have missed some.
func (c Counts) since(before Counts, elapsed time.Duration) Counts {
	share := float64(Every) / float64(max(elapsed, Every))
	change := Counts{
		MessagesIn: share * (c.MessagesIn - before.MessagesIn), BytesIn: share * (c.BytesIn - before.BytesIn),
		MessagesOut: share * (c.MessagesOut - before.MessagesOut), BytesOut: share * (c.BytesOut - before.BytesOut),
	}
	for i, b := range c.Confirms {
		if b.Count -= before.Confirms[i].Count; b.Count > 0 {
			change.Confirms = append(change.Confirms, b)
		}
	}
	return change
}

// History is safe for concurrent use.
type History struct {
	mu      sync.Mutex
	periods []Period
}

// Keep reads the totals until ctx ends. They always have the same buckets.
func Keep(ctx context.Context, totals func() Counts) *History {
	h := &History{}
	go func() {
		for before, then := totals(), time.Now(); ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(time.Now().Truncate(Every).Add(Every))):
			}
			counts, now := totals(), time.Now()
			h.add(Period{now.Round(Every).UnixMilli(), counts.since(before, now.Sub(then))})
			before, then = counts, now
		}
	}()
	return h
}

func (h *History) add(p Period) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// The clock may have been set back.
	h.periods = slices.DeleteFunc(h.periods, func(earlier Period) bool { return earlier.EndMillis >= p.EndMillis })
	h.periods = append(h.periods[max(len(h.periods)+1-kept, 0):], p)
}

// After gives the periods that ended after a time, oldest first.
func (h *History) After(unixMillis int64) []Period {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(append([]Period{}, h.periods...), func(p Period) bool { return p.EndMillis <= unixMillis })
}
