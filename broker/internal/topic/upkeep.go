package topic

import (
	"context"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

const (
	// upkeepEvery is the least time between two rounds.
	upkeepEvery = time.Second
	// clockCheckEvery is the most that a topic with anything to come goes without looking at the clock.
	clockCheckEvery = time.Minute
	// quietBeforeClosing is how long an open ledger that nobody wants waits for another entry.
	quietBeforeClosing = 5 * time.Second
)

// upkeep applies the policies that act as time passes. A round runs a second after any
// change, and when the last one found that something would fall due.
type upkeep struct {
	alarm   alarm
	running bool
	waiters []func()
	// unwanted means that the topic was loaded only for this.
	unwanted bool

	// expiredBefore is how far the time to live is known to have run out, delays aside.
	expiredBefore entry.Number
	// No entry from oldestLive on is earlier than oldestMillis.
	oldestLive   entry.Number
	oldestMillis int64
	lifetime     time.Duration
	// Each is set while that waits for an object.
	expiring, evicting, measuring bool
	sizeRecorded                  time.Time
	// layoutChecked is the last ledger that was found to be as the policies want it.
	layoutChecked entry.LedgerID
}

// Attend runs a round of upkeep on a topic that was loaded for it, offloads what is due, and then unloads the
// topic unless a client has come. It returns after the round, or with wait after all that.
func (t *Topic) Attend(ctx context.Context, wait bool) {
	_ = loop.Do(ctx, t.loop, func(done func(error)) {
		if t.closing {
			done(nil)
			return
		}
		t.upkeep.unwanted = t.lastUsed.Compare(t.loadedAt) <= 0
		t.upkeep.waiters = append(t.upkeep.waiters, func() {
			if wait {
				t.offloading.settled = append(t.offloading.settled, func() { done(nil) })
			} else {
				done(nil)
			}
		})
		t.startUpkeep()
	})
}

func (t *Topic) startUpkeep() {
	t.checkQuotas(func() {}) // A round may be waiting for etcd.
	u := &t.upkeep
	if u.running {
		t.upkeepAt(t.loop.Now())
		return
	}
	u.running = true
	waiters := u.waiters
	u.waiters = nil
	steps := []step{t.expireSubscriptions, t.expireEntries, t.evictBacklog, t.closeOldLedger, t.trim, t.recordSize, t.recordSubscriptions, t.deleteIfInactive}
	for i, run := range steps {
		steps[i] = func(next func(error)) {
			// All of this destroys something, on the strength of policies that must be current.
			if t.closing || !t.policies.Understood || t.config.InDoubt() {
				next(ErrClosed)
				return
			}
			run(next)
		}
	}
	inTurn(steps, func(err error) {
		if u.running = false; err != nil && t.policies.Understood {
			t.logger.Debug("upkeep is put off", "error", err)
			t.upkeepAt(t.loop.Now())
		}
		if t.closing {
			waiters, u.waiters = append(waiters, u.waiters...), nil
		}
		for _, done := range waiters {
			done()
		}
		t.tendSoon()
		t.advanceCompaction()
		t.advanceOffload()
	})
}

func (t *Topic) upkeepAt(at time.Time) {
	if now := t.loop.Now(); !t.closing {
		t.upkeep.alarm.setBy(t.loop, now.Add(min(max(at.Sub(now), upkeepEvery), clockCheckEvery)), t.startUpkeep)
	}
}

// isDue also sees to it that there is a round when a time comes.
func (t *Topic) isDue(at time.Time) bool {
	due := !t.loop.Now().Before(at)
	if !due {
		t.upkeepAt(at)
	}
	return due
}

// aside goes on at once if a step is about to read an object, since nothing else is to wait for a store. It
// returns what the step must call when it is over, or nil if it is still waiting from the last time.
func (t *Topic) aside(reads entry.Number, waiting *bool, next func(error)) func(error) {
	if reads >= t.log.BookiesStart() {
		return next
	}
	already := *waiting
	*waiting = true
	if next(nil); already || t.closing {
		return nil
	}
	return func(error) {
		*waiting = false
		t.upkeepAt(t.loop.Now())
	}
}

// settle unloads a topic that was loaded only for its policies, once those have nothing under way.
func (t *Topic) settle() {
	if u := &t.upkeep; u.unwanted && !t.hasClients() && !t.isReplicating() && !u.running && len(u.waiters) == 0 && !u.expiring && !u.evicting && !u.measuring && !t.compaction.running {
		t.close(true)
	}
	settled := t.offloading.settled
	t.offloading.settled = nil
	for _, done := range settled {
		done()
	}
}
