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
		var wanted int
		wanted, counted = c.run.admit(len(c.burst))
		c.take(c.burst[:wanted])
		clear(c.burst)
	}
	return counted
}

func (c *consumer) take(messages []pulsar.Message) {
	if len(messages) == 0 {
		return
	}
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
	// A consumer that takes over starts after what is acknowledged, so that must have been checked first.
	c.numbering.check(c.stamps)
	for _, message := range messages {
		_ = c.client.Ack(message) // It fails only once the consumer is closed, which closeWatcher reports.
	}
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
