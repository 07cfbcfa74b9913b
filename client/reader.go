package client

import (
	"context"
	"iter"

	"github.com/varve-io/varve/client/queue"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Reader goes through a topic with no subscription, and leaves nothing behind. It gets each
// message once, and each partition in order, across reconnections.
type Reader struct{ consumer *Consumer }

// ReaderOption configures a Reader.
type ReaderOption func(*readerConfig)

type readerConfig struct {
	follow, compacted bool
	prefetchBytes     int
	schema            *varvev1.Schema
	queue             *queue.Settings
}

// Follow goes on with new messages. Without it, a reader ends where the topic did when it was opened.
func Follow() ReaderOption { return func(c *readerConfig) { c.follow = true } }

// ReadCompacted is [Compacted] for a reader. Without [Follow] it also takes in what is compacted while it reads, and so misses no key.
func ReadCompacted() ReaderOption { return func(c *readerConfig) { c.compacted = true } }

// ReadAhead bounds the bytes that are fetched ahead; by default at 16 MiB.
func ReadAhead(bytes int) ReaderOption { return func(c *readerConfig) { c.prefetchBytes = bytes } }

// Reader opens a reader at a position.
func (c *Client) Reader(ctx context.Context, topic string, from Position, options ...ReaderOption) (*Reader, error) {
	var wanted readerConfig
	for _, option := range options {
		option(&wanted)
	}
	config := consumerConfig{kind: Exclusive, start: from, bounded: !wanted.follow, compacted: wanted.compacted, schema: wanted.schema, queue: wanted.queue, prefetch: -1}
	if wanted.queue != nil && !wanted.follow {
		return nil, invalid("a reader with bindings must follow, since the last message may be one that it is never sent")
	}
	if wanted.prefetchBytes != 0 {
		PrefetchBytes(wanted.prefetchBytes)(&config)
	}
	consumer, err := c.consumer(ctx, topic, config)
	if err != nil {
		return nil, err
	}
	return &Reader{consumer}, nil
}

// Receive waits for the next message. At the end it returns [io.EOF].
func (r *Reader) Receive(ctx context.Context) (*Delivery, error) { return r.consumer.Receive(ctx) }

// Fetch is [Consumer.Fetch]. At the end it returns [io.EOF].
func (r *Reader) Fetch(ctx context.Context, most int) ([]*Delivery, error) {
	return r.consumer.Fetch(ctx, most)
}

// Messages is [Consumer.Messages]. At the end it stops with no error.
func (r *Reader) Messages(ctx context.Context) iter.Seq2[*Delivery, error] {
	return r.consumer.Messages(ctx)
}

// Close waits for nothing but its own goroutines.
func (r *Reader) Close() {
	r.consumer.end(ErrClosed)
	r.consumer.running.Wait()
}

// Read yields the messages of a [Reader], which it opens and closes. An error is the last thing that it yields.
func (c *Client) Read(ctx context.Context, topic string, from Position, options ...ReaderOption) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		r, err := c.Reader(ctx, topic, from, options...)
		if err != nil {
			yield(nil, err)
			return
		}
		defer r.Close()
		r.Messages(ctx)(yield)
	}
}

// reviseEnd needs the lock. What a bounded reader waits for may have gone, and a value that it has yet to read may have given way to a later one.
func (r *receiver) reviseEnd(before, last, lastCompacted entryID) {
	if r.config.compacted && lastCompacted.compare(r.last) > 0 {
		r.last = lastCompacted
	}
	if last.compare(r.last) < 0 {
		r.last = last
	}
	if r.ended = before.compare(r.last) >= 0 || r.reached.compare(r.last) >= 0; r.ended {
		signal(r.arrived)
	}
}

// reachEnd needs the lock. A reader of the compacted view attaches once more, to hear whether that has grown meanwhile.
func (r *receiver) reachEnd() {
	if *r.reached = r.last; r.config.compacted && !r.ended {
		r.detach(errQuiet)
	} else {
		r.ended = true
	}
}

// followOn has a bounded reader that is at its end go on from there.
func (s *Consumer) followOn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config.bounded = false
	for _, r := range s.receivers {
		r.ended = false
		r.detach(errQuiet)
	}
}

func (s *Consumer) isBounded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config.bounded
}

// checkEnds has a bounded reader that is sent nothing attach again, since what it waits for may have expired.
func (s *Consumer) checkEnds() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.receivers {
		if r.quietTicks++; !s.config.bounded || r.ended || !r.isOpen || r.queued.bytes > 0 {
			r.quietTicks = 0
		} else if r.quietTicks > r.quietLimit {
			r.quietTicks, r.quietLimit = 0, 2*r.quietLimit+1
			r.interrupt(errQuiet)
		}
	}
}
