package perf

import "time"

// schedule says when each message is due. Latency counts from then, not from the send
// itself, so a stall is charged to every message that it holds up.
type schedule struct {
	start     time.Time
	perSecond int64
}

// due works in whole seconds and a rest, so that a long run neither drifts nor overflows.
func (s schedule) due(message int64) time.Time {
	seconds, rest := time.Duration(message/s.perSecond), time.Duration(message%s.perSecond)
	return s.start.Add(seconds*time.Second + rest*time.Second/time.Duration(s.perSecond))
}

// dueWithin counts the messages that are due before so much time has passed.
func (s schedule) dueWithin(d time.Duration) int64 {
	seconds, rest := int64(d/time.Second), int64(d%time.Second)
	return seconds*s.perSecond + (rest*s.perSecond+int64(time.Second)-1)/int64(time.Second)
}
