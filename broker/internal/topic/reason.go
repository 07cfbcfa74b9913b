package topic

import "strings"

// stalls turns the sentences of dispatch into words that can be a label. None of the phrases can come from a consumer's
// name, which is quoted in the middle of a sentence.
var stalls = []struct{ begins, ends, reason string }{
	{"an entry cannot be read", "", "unreadable"},
	{"its consumers hold", "", "unacked-limit"},
	{"a key ", "", "key-held"},
	{"no consumer has asked for key", "", "key-held"},
	{"consumer ", "its receive queue is full", "slow-consumer"},
	{"consumer ", "is not reading from its connection", "slow-consumer"},
	{"consumer ", "", "unacked-limit"},
	{"it is being sent as fast as", "", "dispatch-rate"},
	{"the broker's memory", "", "broker-memory"},
	{"messages that have failed", "", "backoff"},
	{"the rest of its backlog is delayed", "", "delayed"},
	{"all of its backlog has been sent", "", "awaiting-acks"},
}

// reasonOf takes a subscription with a backlog. s is nil if it is not in use.
func (t *Topic) reasonOf(r *SubscriptionReading, s *subscription, stalled string) string {
	settings, visible := t.settingsOf(r.Name), t.visibleEnd()
	switch {
	case t.moveStats(r.Name).Problem != "":
		return "move-failing"
	case r.Delayed == r.Entries && r.Unacked == 0:
		return "delayed"
	case settings != nil && settings.Forward != "":
		return "catching-up"
	case r.Consumers == 0:
		return "no-consumer"
	case visible < t.log.End() && s.dispatch.Wanted() >= visible:
		return "transaction"
	case stalled == "":
		return "catching-up"
	}
	for _, stall := range stalls {
		if strings.HasPrefix(stalled, stall.begins) && strings.HasSuffix(stalled, stall.ends) {
			return stall.reason
		}
	}
	return "other"
}
