package relay

import (
	"context"
	"net"
	"sync"
	"time"
)

const (
	// lineBytes is the most that a delay line holds, for one direction of one connection. Its sender then waits.
	lineBytes = 128 << 20
	// Reads are packed into slabs, so that small ones take no more of that than their size.
	slabBytes = 1 << 20
	// lineReads bounds their count too.
	lineReads = 1 << 16
)

type slab [slabBytes]byte

var slabs = sync.Pool{New: func() any { return new(slab) }}

// piece is one read on its way.
type piece struct {
	data []byte
	due  time.Time
	// fills is the slab that it is the last of, if any.
	fills *slab
}

// line goes on reading while earlier reads wait, so its delay does not limit its rate.
type line struct {
	*Relay
	delay  time.Duration
	pieces chan piece
	// held has a token for each slab in use.
	held chan struct{}
}

// StartDelayed is Start with a delay line in each direction. A delay of zero takes the same path.
func StartDelayed(target string, delay time.Duration) (*Relay, error) {
	return start(target, func(r *Relay, ctx context.Context, from, to net.Conn) {
		l := line{r, delay, make(chan piece, lineReads), make(chan struct{}, lineBytes/slabBytes)}
		r.workers.Go(func() { l.fill(ctx, from) })
		l.empty(ctx, to)
	})
}

// Carried is the bytes that have left its delay lines.
func (r *Relay) Carried() int64 { return r.carried.Load() }

func (l line) fill(ctx context.Context, from net.Conn) {
	defer close(l.pieces)
	for {
		select {
		case l.held <- struct{}{}:
		case <-ctx.Done():
			return
		}
		s := slabs.Get().(*slab)
		for free := s[:]; len(free) > 0; {
			size, err := from.Read(free)
			// A cut must back up into the sender, and not be soaked up here.
			if !l.awaitPassage(ctx) {
				return
			}
			p := piece{data: free[:size], due: time.Now().Add(l.delay)}
			if free = free[size:]; len(free) == 0 {
				p.fills = s
			}
			select {
			case l.pieces <- p:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}
}

func (l line) empty(ctx context.Context, to net.Conn) {
	for p := range l.pieces {
		if early := time.Until(p.due); early > 0 {
			select {
			case <-time.After(early):
			case <-ctx.Done():
				return
			}
		}
		if !l.awaitPassage(ctx) {
			return
		}
		l.carried.Add(int64(len(p.data)))
		if _, err := to.Write(p.data); err != nil {
			return
		}
		if p.fills != nil {
			slabs.Put(p.fills)
			<-l.held
		}
	}
}
