package perf

import "time"

// Figures are of the messages that were confirmed, or that arrived, in a stretch of time.
type Figures struct {
	Elapsed         time.Duration
	Messages, Bytes int64
	// Latency is nil if no message had one.
	Latency *Latency
}

// MessagesPerSecond is zero if no time elapsed.
func (f Figures) MessagesPerSecond() float64 { return f.perSecond(f.Messages) }

// BytesPerSecond counts payloads, before compression.
func (f Figures) BytesPerSecond() float64 { return f.perSecond(f.Bytes) }

func (f Figures) perSecond(n int64) float64 {
	if f.Elapsed <= 0 {
		return 0
	}
	return float64(n) / f.Elapsed.Seconds()
}

func (t *tally) figures(from, to time.Time) Figures {
	return Figures{Elapsed: max(to.Sub(from), 0), Messages: t.messages, Bytes: t.bytes, Latency: t.latency.latency()}
}

// Interval is one line of live figures.
type Interval struct {
	Figures
	// End counts from the start of the run.
	End    time.Duration
	WarmUp bool
}

// Summary is of the time from the end of the warm-up to the last message.
type Summary struct {
	Figures
	// WarmUp is how much was left out. It is zero if no message came after the warm-up, which is then all that there is to sum up.
	WarmUp time.Duration
}

// report calls live after each interval, until finished is closed.
func (ms *meters) report(start time.Time, span Span, live func(Interval), finished <-chan struct{}) Summary {
	warm, measured, recent := new(tally), new(tally), new(tally)
	from, measuredFrom := start, start
	for warming, over := span.WarmUp > 0, false; !over; {
		end := from.Sub(start).Truncate(span.Interval) + span.Interval
		into := measured
		if warming {
			end, into = min(end, span.WarmUp), warm
		}
		select {
		case <-time.After(time.Until(start.Add(end))):
		case <-finished:
			over = true
		}
		now := time.Now()
		*recent = tally{}
		ms.collect(recent)
		into.add(recent)
		if !over {
			live(Interval{recent.figures(from, now), now.Sub(start), warming})
		}
		if from = now; warming && now.Sub(start) >= span.WarmUp {
			warming, measuredFrom = false, now
		}
	}
	if measured.messages == 0 {
		return Summary{Figures: warm.figures(start, warm.last)}
	}
	return Summary{measured.figures(measuredFrom, measured.last), span.WarmUp}
}
