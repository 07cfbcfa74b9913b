package traffic

import "time"

// Gap is a time in which a topic had no receipt.
type Gap struct {
	Topic  string
	Start  time.Time
	Length time.Duration
}

// longestGap looks at the times between consecutive receipts that overlap from..to, each
// at its full length. It is not ok unless receipts enclose that span, since a gap with
// an open end has no length yet.
func longestGap(receipts []time.Time, from, to time.Time) (longest Gap, ok bool) {
	if len(receipts) == 0 || receipts[0].After(from) || receipts[len(receipts)-1].Before(to) {
		return Gap{}, false
	}
	for i, end := range receipts[1:] {
		start := receipts[i]
		if length := end.Sub(start); end.After(from) && start.Before(to) && length > longest.Length {
			longest = Gap{Start: start, Length: length}
		}
	}
	return longest, true
}
