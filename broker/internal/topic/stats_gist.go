package topic

import (
	"context"

	"github.com/varve-io/varve/internal/loop"
)

// Gist is the little of a topic that is cheap enough to take from every one.
type Gist struct {
	In, Out                             Traffic
	StoredBytes, BacklogBytes           int64
	Producers, Consumers, Subscriptions int
}

// Gist is nil for a topic that is closing.
func (t *Topic) Gist(ctx context.Context) (*Gist, error) {
	return loop.Await(ctx, t.loop, func(done func(*Gist, error)) {
		if t.closing {
			done(nil, nil)
			return
		}
		now := t.loop.Now()
		gist := &Gist{
			In: t.in.read(t.loadedAt, now), Out: t.out.read(t.loadedAt, now), StoredBytes: t.storedBytes(), BacklogBytes: t.log.BytesFrom(t.backlogStart()),
			Producers: len(t.producers), Subscriptions: t.cursors.Len(),
		}
		for s := range t.subscriptions.all {
			gist.Consumers += len(s.consumers)
		}
		done(gist, nil)
	})
}
