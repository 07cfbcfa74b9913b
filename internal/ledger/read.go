package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// hedgeAfter is how long a read waits for one copy before it also asks the next.
const hedgeAfter = 100 * time.Millisecond

// Read returns consecutive entries from first: at least one, none past last, and
// about maxBytes at most. The caller must know that they are confirmed, since
// bookies may also hold entries that recovery will drop.
func (c *Client) Read(l loop.Loop, ledger Ledger, first, last int64, maxBytes int, done func([]Entry, error)) {
	ensemble, fragmentLast := ledger.ensembleOf(first)
	quorum := ledger.quorum()
	copies := make([]BookieID, quorum.Write)
	for nth := range copies {
		copies[nth] = ensemble[quorum.slot(first, nth)]
	}
	c.health.putSuspectsLast(copies, l.Now())
	r := &hedgedRead{
		client: c, loop: l, copies: copies, done: done,
		request: ReadRequest{Ledger: ledger.ID, First: first, Last: min(last, fragmentLast), MaxBytes: maxBytes},
	}
	r.askNext()
}

type hedgedRead struct {
	client  *Client
	loop    loop.Loop
	copies  []BookieID // In the order to ask.
	request ReadRequest
	done    func([]Entry, error) // Nil once called.

	asked    int
	hedge    loop.Timer
	failures []error
}

func (r *hedgedRead) askNext() {
	r.stopHedge()
	bookie := r.copies[r.asked]
	if r.asked++; r.asked < len(r.copies) {
		r.hedge = r.loop.After(hedgeAfter, func() {
			r.client.health.suspect(bookie, r.loop.Now())
			r.askNext()
		})
	}
	r.client.readCopy(r.loop, bookie, r.request, r.onAnswer)
}

func (r *hedgedRead) onAnswer(entries []Entry, err error) {
	if r.done == nil {
		return
	}
	if err != nil {
		if r.failures = append(r.failures, err); len(r.failures) < len(r.copies) {
			if r.asked < len(r.copies) {
				r.askNext()
			}
			return
		}
		err = fmt.Errorf("cannot read entry %d of ledger %d: %w", r.request.First, r.request.Ledger, errors.Join(r.failures...))
	}
	r.stopHedge()
	done := r.done
	r.done = nil
	done(entries, err)
}

func (r *hedgedRead) stopHedge() {
	if r.hedge != nil {
		r.hedge.Stop()
		r.hedge = nil
	}
}

// readCopy reads from one bookie, and passes on only what checks out.
func (c *Client) readCopy(l loop.Loop, bookie BookieID, request ReadRequest, done func([]Entry, error)) {
	from := c.config.Cluster.Bookie(bookie)
	from.Read(request, func(entries []Entry, err error) {
		if err == nil {
			entries, err = verified(from, entries, request)
		}
		if err != nil {
			err = fmt.Errorf("bookie %s: %w", bookie, err)
		}
		l.Post(func() { done(entries, err) })
	})
}

// Fetch reads from one bookie and waits for what checks out.
func Fetch(ctx context.Context, from Bookie, request ReadRequest) ([]Entry, error) {
	var entries []Entry
	answered := make(chan error, 1)
	from.Read(request, func(found []Entry, err error) {
		entries = found
		answered <- err
	})
	select {
	case err := <-answered:
		if err != nil {
			return nil, err
		}
		return verified(from, entries, request)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func verified(from Bookie, entries []Entry, request ReadRequest) ([]Entry, error) {
	_, checked := from.(Checked)
	good := 0
	for good < len(entries) {
		e := &entries[good]
		if e.Ledger != request.Ledger || e.ID != request.First+int64(good) || e.ID > request.Last || !checked && !e.Intact() {
			break
		}
		good++
	}
	if good == 0 {
		return nil, fmt.Errorf("%w: the entry is not the one asked for, or fails its checksum", ErrCorrupt)
	}
	return entries[:good], nil
}
