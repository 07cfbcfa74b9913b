package topic

func (t *Topic) awaitDue() {
	if at, pending := t.delays.NextDue(); pending && t.started && !t.closing {
		// Due times are by the wall clock, which may be set while a long timer runs.
		if soon := t.loop.Now().Add(clockCheckEvery); at.After(soon) {
			at = soon
		}
		t.derived.due.setBy(t.loop, at, t.releaseDue)
	}
}

func (t *Topic) releaseDue() {
	if due := t.delays.Release(t.loop.Now(), releasePerTurn); len(due) > 0 {
		for s := range t.subscriptions.all {
			s.dispatch.Due(due)
			s.wake()
		}
		t.tendSoon()
		t.upkeep.alarm.setBy(t.loop, t.loop.Now().Add(upkeepEvery), t.startUpkeep)
	}
	t.awaitDue()
}
