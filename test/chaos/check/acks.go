package check

import (
	"time"

	"github.com/varve-io/varve/test/chaos/history"
)

// owed is a message as one subscription has it.
type owed struct {
	subscription string
	id           history.ID
}

// AcksHold excuses a consumer that subscribed before the receipt: its copy may have been on the way.
var AcksHold = Check{"no confirmed ack is undone", func(h *history.History, report reporter) {
	receipts := map[owed]time.Duration{}
	for _, ack := range h.Acks {
		key := owed{ack.Subscription, ack.ID}
		if earliest, found := receipts[key]; ack.Outcome == history.Confirmed && (!found || ack.Ended < earliest) {
			receipts[key] = ack.Ended
		}
	}
	for _, d := range h.Deliveries {
		if receipt, found := receipts[owed{d.Subscription, d.ID}]; found && receipt < d.Subscribed {
			report("%s confirmed an ack of %v at %v, and delivered it to a consumer that subscribed at %v", d.Subscription, d.ID, receipt, d.Subscribed)
		}
	}
}}

// UnackedRemain wants each subscription's final consumer to get every confirmed message that no ack may have covered.
var UnackedRemain = Check{"what was never acknowledged is still delivered", func(h *history.History, report reporter) {
	settled := map[owed]bool{}
	for _, ack := range h.Acks {
		if ack.Outcome != history.Failed {
			settled[owed{ack.Subscription, ack.ID}] = true
		}
	}
	for _, d := range h.Deliveries {
		if d.Final {
			settled[owed{d.Subscription, d.ID}] = true
		}
	}
	placed, _ := placedSends(h)
	for _, s := range subscriptions(h) {
		for _, send := range placed {
			if send.ID.Topic == s.topic && !settled[owed{s.name, send.ID}] {
				report("%v is gone from %s, and nobody acknowledged it", send.ID, s.name)
			}
		}
	}
}}
