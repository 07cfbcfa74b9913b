package flow

import "time"

// Schedule says when each message is due to be sent. Latency counts from then, not
// from the send itself, so a stall is charged to every message that it holds up.
type Schedule struct {
	Start     time.Time
	PerSecond int
}

// Due is Start for message zero.
func (s Schedule) Due(sequence int) time.Time {
	return s.Start.Add(time.Duration(sequence) * time.Second / time.Duration(s.PerSecond))
}

// LatencyMillis takes the time of each message's arrival, from message zero on.
func (s Schedule) LatencyMillis(arrived []time.Time) []float64 {
	latencies := make([]float64, len(arrived))
	for sequence, at := range arrived {
		latencies[sequence] = at.Sub(s.Due(sequence)).Seconds() * 1000
	}
	return latencies
}
