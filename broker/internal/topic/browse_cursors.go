package topic

import (
	"context"
	"slices"

	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
)

// CursorPlace is a subscription's first unacknowledged entry, and the next that it is to be sent.
type CursorPlace struct {
	Subscription string
	Mark, Next   entry.Number
}

// Places gives the ledgers and the durable subscriptions as of one moment.
func (t *Topic) Places(ctx context.Context) (ledgers []log.Segment, cursors []CursorPlace, err error) {
	type both struct {
		ledgers []log.Segment
		cursors []CursorPlace
	}
	found, err := awaitWithin(ctx, t, func(done func(both, error)) {
		found := both{ledgers: slices.Collect(t.log.Segments)}
		for name, c := range t.cursors.All() {
			place := CursorPlace{name, c.Mark(), c.Mark()}
			if s := t.subscriptions.named(name); s != nil {
				place.Next = max(s.dispatch.Unsent(), c.Mark())
			}
			found.cursors = append(found.cursors, place)
		}
		done(found, nil)
	})
	return found.ledgers, found.cursors, err
}
