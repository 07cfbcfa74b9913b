package topic

import (
	"context"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// A step calls next once, when it is over.
type step func(next func(error))

// inTurn stops at the first step that fails.
func inTurn(steps []step, done func(error)) {
	if len(steps) == 0 {
		done(nil)
		return
	}
	steps[0](func(err error) {
		if err != nil {
			done(err)
			return
		}
		inTurn(steps[1:], done)
	})
}

// edit is a step that changes the topic's record. If it fails, the topic is given up.
func (t *Topic) edit(change func(*metapb.Topic)) step {
	return func(next func(error)) {
		t.claim.Update(func(record *metapb.Topic) []metastore.Write {
			change(record)
			return nil
		}, func(_ int64, err error) {
			if err != nil {
				t.fail(err)
			}
			next(err)
		})
	}
}

// await runs a request on the loop. It has no deadline, so that nothing attaches
// after its caller has gone; ending the topic answers every request.
func await[T any](t *Topic, request func(done func(T, error))) (T, error) {
	return awaitWithin(context.Background(), t, request)
}

// awaitWithin is await for a request that may go on after its caller has gone.
func awaitWithin[T any](ctx context.Context, t *Topic, request func(done func(T, error))) (T, error) {
	return loop.Await(ctx, t.loop, func(done func(T, error)) {
		t.whenSure(func() {
			if t.closing {
				var zero T
				done(zero, ErrClosed)
				return
			}
			request(done)
		})
	})
}

// do is await for a request with no result.
func (t *Topic) do(request step) error {
	_, err := await(t, func(done func(struct{}, error)) { request(func(err error) { done(struct{}{}, err) }) })
	return err
}
