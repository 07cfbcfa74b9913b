package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Consumer receives from one subscription. What it has not acknowledged when it closes, or loses a connection, is delivered again.
// It fails if its subscription is deleted.
type Consumer struct {
	client   *Client
	config   consumerConfig
	topic    names.Topic
	instance string
	life     context.Context
	end      context.CancelCauseFunc
	running  sync.WaitGroup
	// arrived wakes one that waits for a message.
	arrived chan struct{}
	// schemas has a Schema for each version that has been asked for since it last attached. A topic that is made again numbers them afresh.
	schemas sync.Map

	// mu also guards the receivers.
	mu        sync.Mutex
	receivers []*receiver
	// Messages are decoded an entry at a time, as they are wanted.
	queue   []arrival
	members memberReader
	decoded []Delivery
	// seeks tells the deliveries from before a seek, whose acknowledgements would skip a message.
	seeks int
	// wanted is how many messages are being waited for.
	wanted  int
	closing bool
}

type arrival struct {
	from *receiver
	*varvev1.ReceivedEntry
}

// Subscribe returns once the consumer is attached to every partition. The topic and the subscription are created if their policies allow.
func (c *Client) Subscribe(ctx context.Context, topic, subscription string, options ...ConsumerOption) (*Consumer, error) {
	config := consumerConfig{subscription: subscription, kind: Shared, prefetch: -1}
	for _, option := range options {
		option(&config)
	}
	if err := names.CheckText("subscription", subscription); err != nil {
		return nil, invalid("%v", err)
	}
	return c.consumer(ctx, topic, config)
}

func (c *Client) consumer(ctx context.Context, topic string, config consumerConfig) (*Consumer, error) {
	name, err := parseTopic(topic)
	if err != nil {
		return nil, err
	}
	if _, err := checked(config.queue); err != nil {
		return nil, err
	}
	if config.prefetch < 0 && (config.kind == Shared || config.kind == KeyShared) {
		config.prefetch = 1000
	} else if config.prefetch < 0 {
		config.prefetch = math.MaxInt32 / 2
	}
	if config.prefetchBytes == 0 {
		config.prefetchBytes = 16 << 20
	}
	ctx, cancel := c.patiently(ctx)
	defer cancel()
	shape, err := c.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	partitions := partitionsOf(name, shape.GetPartitions(), 0)
	follows := shape.GetPartitions() > 0
	if id := config.start.id; id != nil && shape.GetPartitions() > 0 {
		if id.Partition < 0 || int(id.Partition) >= len(partitions) {
			return nil, invalid("%v has no partition %d", name, id.Partition)
		} else if config.subscription == "" {
			partitions, follows = partitions[id.Partition:][:1], false
		}
	}
	s := &Consumer{client: c, config: config, topic: name, instance: rand.Text(), arrived: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancelCause(c.life)
	if err := s.awaitAttached(ctx, s.attach(partitions, config.start)); err != nil {
		s.end(err)
		s.running.Wait()
		return nil, err
	}
	c.follow(s.life, topic, func() bool { s.dropOrphans(); s.checkEnds(); return follows && !s.isBounded() }, func(shape *varvev1.LookupResponse) {
		s.attach(partitionsOf(name, shape.GetPartitions(), len(s.everyReceiver())), Earliest())
	})
	return s, nil
}

func (s *Consumer) attach(partitions []partition, start Position) (added []*receiver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < len(partitions) && !s.closing; i++ {
		r := newReceiver(s, partitions[i], start)
		if start.id != nil && len(partitions) > 1 && start.id.Partition != r.index {
			r.start = Latest()
		}
		added, s.receivers = append(added, r), append(s.receivers, r)
		s.running.Add(1)
		s.client.start(r.run)
	}
	return added
}

func (s *Consumer) awaitAttached(ctx context.Context, receivers []*receiver) error {
	for _, r := range receivers {
		select {
		case <-r.attached:
		case <-s.life.Done():
			return context.Cause(s.life)
		case <-ctx.Done():
			return r.gaveUp(ctx)
		}
	}
	return nil
}

func (s *Consumer) everyReceiver() []*receiver {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.receivers
}

// Receive waits for the next message.
func (s *Consumer) Receive(ctx context.Context) (*Delivery, error) {
	var one [1]*Delivery
	_, err := s.fetch(ctx, one[:0], 1)
	return one[0], err
}

// Fetch waits for the next message, and returns it with those that are at hand, up to a count and about a MiB.
func (s *Consumer) Fetch(ctx context.Context, most int) ([]*Delivery, error) {
	if most < 1 {
		return nil, invalid("cannot fetch %d messages", most)
	}
	return s.fetch(ctx, nil, min(most, math.MaxInt32/2))
}

// Messages yields each message. It ends with an error when ctx does or the consumer fails, and with none when that is closed.
func (s *Consumer) Messages(ctx context.Context) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		for {
			d, err := s.Receive(ctx)
			if errors.Is(err, ErrClosed) || errors.Is(err, io.EOF) || !yield(d, err) || err != nil {
				return
			}
		}
	}
}

const fetchBytes = 1 << 20

func (s *Consumer) fetch(ctx context.Context, into []*Delivery, most int) ([]*Delivery, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.closing:
			return nil, ErrClosed
		case s.life.Err() != nil:
			return nil, context.Cause(s.life)
		case ctx.Err() != nil:
			signal(s.arrived) // It may have been woken in another's place.
			return nil, context.Cause(ctx)
		}
		for bytes := 0; len(into) < most && s.decodeMore(); s.decoded = s.decoded[1:] {
			if bytes += s.decoded[0].bytes(); bytes > fetchBytes && len(into) > 0 {
				break
			}
			into = append(into, &s.decoded[0])
		}
		err := s.errAtEnd()
		if len(into) > 0 && s.hasFetched() || err != nil {
			signal(s.arrived)
		}
		if len(into) > 0 {
			return into, nil
		} else if err != nil {
			return nil, err
		}
		if s.wanted += most; s.config.prefetch == 0 {
			for _, r := range s.receivers {
				signal(r.wake)
			}
		}
		s.mu.Unlock()
		select {
		case <-s.arrived:
		case <-ctx.Done():
		case <-s.life.Done():
		}
		s.mu.Lock()
		s.wanted -= most
		for i := 0; s.wanted == 0 && s.config.prefetch == 0 && i < len(s.receivers); i++ {
			s.receivers[i].noteUnwanted()
		}
	}
}

func (d *Delivery) bytes() int {
	size := 100 + len(d.Payload) + len(d.Key) + len(d.OrderingKey) + len(d.Producer)
	if len(d.Properties) > 0 {
		for name, value := range d.Properties {
			size += len(name) + len(value)
		}
	}
	return size
}

// decodeMore needs the lock, and reports whether a message is at hand.
func (s *Consumer) decodeMore() bool {
	for len(s.decoded) == 0 && s.hasFetched() {
		if s.members.left() {
			s.decoded = s.members.next()
			continue
		}
		next := s.queue[0]
		s.queue[0] = arrival{}
		s.queue, s.decoded = s.queue[1:], next.from.decode(next.ReceivedEntry)
	}
	return len(s.decoded) > 0
}

func (s *Consumer) hasFetched() bool { return len(s.decoded)+len(s.queue) > 0 || s.members.left() }

// HasFetched reports whether a message is at hand, so that [Consumer.Receive] would not wait.
func (s *Consumer) HasFetched() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.decodeMore()
}

// Err is why the consumer has stopped for good, or nil.
func (s *Consumer) Err() error { return context.Cause(s.life) }

// errAtEnd needs the lock.
func (s *Consumer) errAtEnd() error {
	switch {
	case s.hasFetched() || slices.ContainsFunc(s.receivers, func(r *receiver) bool { return !r.ended }):
		return nil
	case s.config.subscription == "":
		return io.EOF
	}
	return newError(grpcwire.Terminated, "%v is terminated, and the subscription has acknowledged all of it", s.topic)
}

// Seek moves the subscription, for all its consumers. It ignores [Delivery.Ack] of what it received before.
func (s *Consumer) Seek(ctx context.Context, to Position) error {
	// One that arrived after the move would skip a message.
	s.mu.Lock()
	s.seeks++
	s.mu.Unlock()
	if err := s.Ack(ctx); err != nil && !errors.Is(err, errAcksLost) {
		return err
	}
	_, err := varvev1.NewMessagingServiceClient(s.client.brokers).Seek(ctx, &varvev1.SeekRequest{Topic: s.topic.String(), Subscription: s.config.subscription, To: to.Proto()})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seeks++
	for _, r := range s.receivers {
		r.soon, r.unconfirmed = settlement{}, false
		r.detach(errSought)
	}
	return nil
}

// Close makes its acknowledgements durable, and gives back what is not acknowledged. It tries until ctx or the client's patience ends.
func (s *Consumer) Close(ctx context.Context) error {
	ctx, cancel := s.client.patiently(ctx)
	defer cancel()
	s.mu.Lock()
	s.closing = true
	for _, r := range s.receivers {
		r.close()
	}
	s.mu.Unlock()
	defer context.AfterFunc(ctx, func() { s.end(ErrClosed) })()
	s.running.Wait()
	s.end(ErrClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, r := range s.receivers {
		if r.lostAcks || !r.isSettled() {
			err = errors.Join(errAcksLost, r.obstacle)
		}
		r.lostAcks, r.soon, r.urgent = false, settlement{}, nil
	}
	return err
}
