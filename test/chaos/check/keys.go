package check

import "github.com/varve-io/varve/test/chaos/history"

// KeyOrder wants a Key_Shared subscription to deliver no message while an earlier one of its key
// has yet to reach any consumer. One that comes again is no fault.
var KeyOrder = Check{"each key is delivered in order", func(h *history.History, report reporter) {
	keyShared := map[onTopic]bool{}
	for _, client := range h.Clients {
		for _, topic := range client.Topics {
			if client.KeyShared {
				keyShared[onTopic{client.Subscription, topic}] = true
			}
		}
	}
	sends, previous := sendsByPayload(h), map[history.ID]history.ID{}
	for _, log := range logs(readings(h)) {
		latest := map[string]history.ID{}
		for _, m := range log.messages {
			if send := sends[m.Payload]; send != nil && send.Key != "" {
				if before, found := latest[send.Key]; found {
					previous[m.ID] = before
				}
				latest[send.Key] = m.ID
			}
		}
	}
	delivered := map[owed]bool{}
	for _, d := range h.Deliveries {
		if !keyShared[onTopic{d.Subscription, d.ID.Topic}] {
			continue
		}
		if before, found := previous[d.ID]; found && !delivered[owed{d.Subscription, before}] {
			report("%s delivered %v before %v, which has the same key", d.Subscription, d.ID, before)
		}
		delivered[owed{d.Subscription, d.ID}] = true
	}
}}
