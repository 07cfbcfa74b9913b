package topic

import (
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
)

func (t *Topic) onConfirmed(entries []entry.Entry) {
	messages, bytes := 0, 0
	for i := range entries {
		messages, bytes = messages+int(entries[i].Messages), bytes+len(entries[i].Payload)
	}
	t.config.Metrics.observeConfirmed(messages, bytes)
	t.countSizes(entries)
	t.in.add(messages, bytes)
	t.noteWork(messages, bytes)
	t.noteActivity()
	t.observe(entries, bytes)
	t.replicate(entries, messages, bytes)
	t.dropForOthers(entries)
	if t.dispatch.Published(messages, bytes); t.queues != nil {
		t.sieveAll(entries)
	}
	for s := range t.subscriptions.all {
		s.dispatch.Published(messages, bytes)
		s.dispatch.Wake(entries)
	}
	if t.queues != nil && !t.closing {
		t.tend(entries)
	}
	if t.name.Volatile {
		// What no consumer could take is dropped.
		t.eachCursor(true, func(c *cursor.Cursor) { c.AckBefore(t.log.End()) })
	} else if t.wanted() < t.log.End() {
		t.log.Keep(entries)
	}
}

func (t *Topic) onDelivered(messages, bytes int) {
	t.config.Metrics.deliveredMessages.Add(float64(messages))
	t.config.Metrics.deliveredBytes.Add(float64(bytes))
	t.out.add(messages, bytes)
	t.noteWork(messages, bytes)
	if t.sentSinceTidying += bytes; t.sentSinceTidying >= tidyBytes {
		t.sentSinceTidying = 0
		passed := min(t.floor(), t.wanted())
		t.log.Forget(passed)
		t.forgetOpened(passed)
	}
}

// tidyBytes is how much is delivered between two looks for cached entries that every subscription has acknowledged.
const tidyBytes = 1 << 20

// messageWork is roughly how many bytes cost as much to move as one more message does.
const messageWork = 256

func (t *Topic) noteWork(messages, bytes int) {
	if work := int64(messages*messageWork + bytes); t.work.Add(work) == work && t.config.Stirred != nil {
		t.config.Stirred()
	}
}

// TakeWork is the traffic in and out since it was last called, in bytes and their equivalent.
func (t *Topic) TakeWork() int64 { return t.work.Swap(0) }

// wanted is the earliest entry that any consumer has yet to be sent.
func (t *Topic) wanted() entry.Number {
	wanted := t.log.End()
	for s := range t.subscriptions.all {
		wanted = min(wanted, s.dispatch.Wanted())
	}
	if t.queues != nil {
		wanted = min(wanted, t.queuesWant())
	}
	for _, l := range t.links {
		if l.isAttached() {
			wanted = min(wanted, l.dispatch.Wanted())
		}
	}
	return wanted
}

// forgetSoon looks at every subscription once, however many have just moved on.
func (t *Topic) forgetSoon() {
	if !t.forgetting {
		t.forgetting = true
		t.loop.Post(func() {
			t.forgetting = false
			wanted := t.wanted()
			t.log.Forget(wanted)
			t.forgetOpened(wanted)
		})
	}
}
