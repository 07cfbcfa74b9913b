package tenant

import (
	"context"
	"sync"
	"time"
)

// Flood is all the producers of a tenant.
type Flood []*Producer

// Start offers them messages in turn, at a steady rate, until stop is called.
func (f Flood) Start(ctx context.Context, perSecond float64) (stop func()) {
	offering, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for start, n := time.Now(), 0; offering.Err() == nil; time.Sleep(time.Millisecond) {
			for due := int(time.Since(start).Seconds() * perSecond); n < due; n++ {
				f[n%len(f)].Offer(ctx, nil)
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// Count is a flood's messages up to some time.
type Count struct {
	At                 time.Time
	Offered, Confirmed int64
}

// Count may be called while the flood runs.
func (f Flood) Count() Count {
	c := Count{At: time.Now()}
	for _, p := range f {
		c.Offered += p.offered.Load()
		c.Confirmed += p.confirmed.Load()
	}
	return c
}
