// Package rate paces messages and bytes. It has no clock or timer of its own.
package rate

import "time"

// shortestWait keeps a high rate from waking its users for each message.
const shortestWait = 5 * time.Millisecond

// Amount is messages and bytes, or so many in a period.
type Amount struct {
	Messages float64 `json:"m"`
	Bytes    float64 `json:"b"`
}

// Limit is what may pass in a period. A zero in it is no limit.
type Limit struct {
	Amount
	Per time.Duration
}

// Of is a Limit.
func Of(messages, bytes int64, per time.Duration) Limit {
	return Limit{Amount{float64(messages), float64(bytes)}, per}
}

// Limiter saves up to one period's allowance, which its zero value has. A batch of any size may
// pass while there is some left, and is paid for afterwards. It is not safe for concurrent use.
type Limiter struct {
	spent Amount
	at    time.Time
}

// Wait is how long until the next entry may pass, or zero. The limit may differ at each call.
func (l *Limiter) Wait(limit Limit, now time.Time) time.Duration {
	periods := max(float64(now.Sub(l.at)), 0) / float64(limit.Per)
	l.at = now
	owed := max(repay(&l.spent.Messages, limit.Messages, periods), repay(&l.spent.Bytes, limit.Bytes, periods))
	if owed <= 0 {
		return 0
	}
	return max(time.Duration(min(owed*float64(limit.Per), float64(time.Hour))), shortestWait)
}

// repay returns the periods that have yet to pass.
func repay(spent *float64, allowed, periods float64) float64 {
	if allowed == 0 {
		*spent = 0
		return 0
	}
	*spent = max(*spent-allowed*periods, 0)
	return (*spent + min(1, allowed) - allowed) / allowed
}

// Take charges for what has passed.
func (l *Limiter) Take(messages, bytes int) {
	l.spent.Messages += float64(messages)
	l.spent.Bytes += float64(bytes)
}

// Credit lets that much more pass, if it does so at once.
func (l *Limiter) Credit(messages, bytes int) {
	l.spent.Messages = max(l.spent.Messages-float64(messages), 0)
	l.spent.Bytes = max(l.spent.Bytes-float64(bytes), 0)
}
