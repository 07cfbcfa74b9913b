package pulsar

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/batch"
)

const (
	// overtakenFor is how long after an eviction the sends from before it may still be on their way.
	overtakenFor = 5 * time.Second
	// resendWithin is how long sends are skipped for before their client is asked for them again.
	resendWithin = 2 * time.Second
	// maxUnanswered is far more than a client keeps pending, unless it is told to. Past it, nothing is skipped.
	maxUnanswered = 1 << 15
)

// resend keeps the order of a Go producer that attaches again on the same connection.
//
// Its request to attach can overtake sends that it queued earlier, which would be stored ahead of the unanswered ones
// before them. It then resends all that it has pending. So the first send that steps back to an unanswered one is where to go on.
type resend struct {
	// The reading goroutine owns these four.
	count      uint64
	unanswered []sent
	overflowed bool
	previous   fingerprint

	// answered is the place of the last send to have a receipt.
	answered atomic.Uint64
	// evicted is when the client was last told to attach again, in Unix nanoseconds; zero if it has nothing to resend.
	evicted atomic.Int64
	// drained means that skipping has gone on for long, and no send has come since, so nothing is left to overtake.
	drained atomic.Bool
	// returned is new at each attachment, and nil once its sends are in order.
	returned atomic.Pointer[comeback]
}

// fingerprint has the checksum because chunks, batches by key and applications all repeat sequence ids.
type fingerprint struct {
	sequence uint64
	checksum [batch.ChecksumBytes]byte
}

type sent struct {
	fingerprint
	place uint64
}

type comeback struct {
	mayOvertake bool
	// seen has the first place of each unanswered send, once any has come.
	seen map[fingerprint]uint64
}

func (r *resend) noteEviction() { r.evicted.Store(time.Now().UnixNano()) }

// noteAttachment comes just before the client hears of it.
func (r *resend) noteAttachment() {
	lately, drained := time.Since(time.Unix(0, r.evicted.Swap(0))) < overtakenFor, r.drained.Swap(false)
	r.returned.Store(&comeback{mayOvertake: lately && !drained})
}

// noteSend returns the send's place among all of them, and whether it must be skipped.
func (r *resend) noteSend(a *attachment, send fingerprint) (place uint64, skip bool) {
	for answered := r.answered.Load(); len(r.unanswered) > 0 && r.unanswered[0].place <= answered; {
		r.unanswered = r.unanswered[1:]
	}
	if skip = !a.isLive(); skip {
		r.drained.Store(false)
	} else if back := r.returned.Load(); back != nil {
		skip = r.isEarly(a, back, send)
	}
	if r.count, r.previous = r.count+1, send; len(r.unanswered) < maxUnanswered {
		r.unanswered = append(r.unanswered, sent{send, r.count})
	} else {
		r.overflowed = true
	}
	return r.count, skip
}

func (r *resend) isEarly(a *attachment, back *comeback, send fingerprint) bool {
	// Once a send has been skipped, only a resend can make up for it.
	awaited := back.seen != nil || back.mayOvertake && len(r.unanswered) > 0 && !r.overflowed
	if awaited && back.seen == nil {
		back.seen = map[fingerprint]uint64{}
		for _, earlier := range slices.Backward(r.unanswered) {
			back.seen[earlier.fingerprint] = earlier.place
		}
		// If all of those have timed out in the client, no resend is coming.
		time.AfterFunc(resendWithin, func() {
			if r.returned.Load() == back {
				r.drained.Store(true)
				a.recall(nil)
			}
		})
	}
	// A repeat that only follows on from the send before it is the middle of an earlier resend.
	first, repeats := back.seen[send]
	if before, known := back.seen[r.previous]; awaited && (!repeats || known && first > before) {
		if !repeats && len(back.seen) < maxUnanswered {
			back.seen[send] = r.count + 1
		}
		return true
	}
	r.returned.CompareAndSwap(back, nil)
	r.unanswered, r.overflowed = nil, false
	return false
}
