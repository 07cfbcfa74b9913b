package perf

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// burstMessages is the most that share one reading of the clock, and one turn at each lock.
const burstMessages = 256

// consumer is one of a run's. Only the goroutine that receives touches it.
type consumer struct {
	run       *Consumers
	client    pulsar.Consumer
	meter     *meter
	numbering *numbering
	// foreign messages have no stamp, and early ones came before they were due.
	foreign, early int64

	burst     []pulsar.Message
	stamps    []stamp
	latencies []time.Duration
}

// receive returns once ctx ends, or the run has its count.
func (c *consumer) receive(ctx context.Context) (counted bool) {
	for incoming := c.client.Chan(); !counted && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
			return false
		case first := <-incoming:
			c.burst = append(c.burst[:0], first.Message)
		}
		for range min(len(incoming), burstMessages-1) {
			c.burst = append(c.burst, (<-incoming).Message)
		}
		counted = c.take(c.burst)
		clear(c.burst)
	}
	return counted
}

// take measures and acknowledges those of the messages that are within the run's count, and says whether that is reached.
func (c *consumer) take(messages []pulsar.Message) (counted bool) {
	if c.run.options.Count > 0 {
		messages, counted = c.measureToCount(messages)
	} else {
		c.measure(messages)
	}
	// A consumer that takes over starts after what is acknowledged, so that must have been checked first.
	for _, message := range messages {
		_ = c.client.Ack(message) // It fails only once the consumer is closed, which closeWatcher reports.
	}
	return counted
}

// measureToCount leaves repeats out of the count, or they could make up for a loss at the end.
func (c *consumer) measureToCount(messages []pulsar.Message) (measured []pulsar.Message, counted bool) {
	run := c.run
	run.counting.Lock()
	defer run.counting.Unlock()
	done := int64(0)
	for run.uncounted > 0 && done < int64(len(messages)) {
		more := min(int64(len(messages))-done, run.uncounted)
		run.uncounted -= more - c.measure(messages[done:done+more])
		done += more
	}
	return messages[:done], run.uncounted == 0
}

func (c *consumer) measure(messages []pulsar.Message) (repeats int64) {
	c.run.begin()
	now, bytes := time.Now(), 0
	c.stamps, c.latencies = c.stamps[:0], c.latencies[:0]
	for _, message := range messages {
		payload := message.Payload()
		bytes += len(payload)
		s, stamped := readStamp(payload)
		if !stamped {
			c.foreign++
			continue
		}
		latency := time.Duration(now.UnixNano() - s.dueNanos)
		if latency < 0 {
			c.early++
		}
		c.stamps, c.latencies = append(c.stamps, s), append(c.latencies, latency)
	}
	c.meter.record(now, len(messages), bytes, c.latencies...)
	return c.numbering.check(c.stamps)
}

// closeWatcher hears when the client gives up on a consumer, which would otherwise only fall silent.
type closeWatcher struct {
	topic  string
	closed chan<- error
}

func (w closeWatcher) OnConsumerClose(_ pulsar.Consumer, cause error) {
	if cause != nil {
		select {
		case w.closed <- fmt.Errorf("cannot attach to %s again: %w", w.topic, cause):
		default:
		}
	}
}

func (closeWatcher) BeforeConsume(pulsar.ConsumerMessage)                   {}
func (closeWatcher) OnAcknowledge(pulsar.Consumer, pulsar.MessageID)        {}
func (closeWatcher) OnNegativeAcksSend(pulsar.Consumer, []pulsar.MessageID) {}
