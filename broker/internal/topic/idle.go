package topic

import (
	"time"

	"github.com/varve-io/varve/internal/loop"
)

const (
	// With more than crowd topics loaded, one that has no clients stays for at most crowdedIdleAfter.
	crowd            = 10_000
	crowdedIdleAfter = 10 * time.Second
	// RestsAtOnce is how many idle topics close their ledgers at a time. One that takes slowRest no longer counts.
	RestsAtOnce = 128
	slowRest    = 5 * time.Second
)

// idleness is how a topic comes to rest.
type idleness struct {
	alarm
	// inLine is set while it waits for its turn, and turn while it has that.
	inLine bool
	turn   loop.Timer
}

func (t *Topic) idleAt() time.Time {
	if !t.hasClients() && t.config.Metrics.loaded.Load() > crowd {
		return t.lastActive.Add(min(t.config.IdleAfter, crowdedIdleAfter))
	}
	return t.lastActive.Add(t.config.IdleAfter)
}

// isIdle also sees to it that the topic looks again when it may be.
func (t *Topic) isIdle() bool {
	at := t.idleAt()
	if t.loop.Now().Before(at) {
		t.idle.setBy(t.loop, at, t.checkIdle)
		return false
	}
	return true
}

// checkIdle waits for a turn, since very many topics may fall idle together and etcd must go on serving the others.
func (t *Topic) checkIdle() {
	if !t.isIdle() || t.idle.inLine {
		return
	}
	t.endTurn()
	t.idle.inLine = true
	t.config.Rests.AcquireThen(1, func() {
		t.loop.Post(func() {
			t.idle.inLine, t.idle.turn = false, t.loop.After(slowRest, t.endTurn)
			if t.closing || !t.isIdle() {
				t.endTurn()
				return
			}
			t.comeToRest()
		})
	})
}

func (t *Topic) endTurn() {
	if t.idle.turn != nil {
		t.idle.turn.Stop()
		t.idle.turn = nil
		t.config.Rests.Release(1)
	}
}

// comeToRest leaves an idle topic with no open ledger or buffer, and no timer but for what falls due.
func (t *Topic) comeToRest() {
	t.restLinks()
	switch {
	case t.isReplicating() || len(t.transactions.open) > 0:
		t.idle.setBy(t.loop, t.loop.Now().Add(t.config.IdleAfter), t.checkIdle)
	case !t.hasClients() && (t.offloading.needsThisLoad() || t.compaction.running):
		t.idle.setBy(t.loop, t.loop.Now().Add(t.config.IdleAfter), t.checkIdle)
		t.endTurn()
		return
	case !t.hasClients():
		t.close(true)
		return
	}
	t.log.Forget(t.log.End())
	t.forgetOpened(t.log.End())
	t.batchSizes = nil
	// A failure of either also comes to t.fail.
	parking := 2
	parked := func(error) {
		if parking--; parking == 0 {
			t.endTurn()
		}
	}
	t.log.Park(parked)
	t.checkpoint()
	t.state.Park(parked)
}

func (t *Topic) noteActivity() {
	if t.lastActive = t.loop.Now(); !t.started || t.closing {
		return
	}
	// Naming a method allocates, so the usual case does not.
	if at := t.idleAt(); !t.idle.ringsBy(at) {
		t.idle.setBy(t.loop, at, t.checkIdle)
	}
	if at := t.lastActive.Add(upkeepEvery); !t.upkeep.alarm.ringsBy(at) {
		t.upkeep.alarm.setBy(t.loop, at, t.startUpkeep)
	}
}
