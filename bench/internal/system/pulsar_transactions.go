package system

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/message"
)

const (
	// GroupMessages is how many a producer sends before it waits, and so the size of a transaction.
	GroupMessages = 100
	// producerAt is where a payload has its producer's number, after its own.
	producerAt = 8
)

// Team is producers of one client on one topic. Each sends a group, flushes, and waits for the receipts before its next.
type Team struct {
	owner        pulsarClient
	client       pulsar.Client
	members      []*member
	payloadBytes int
}

// Waits are in milliseconds, with one for each group.
type Waits struct {
	// Whole includes the beginning and the commit of a transaction.
	Whole, Commit []float64
}

type member struct {
	client        pulsar.Client
	producer      pulsar.Producer
	transactional bool
	// messages are used again, as the client is done with them once they have receipts.
	messages [GroupMessages]pulsar.ProducerMessage
	answered sync.WaitGroup
	receipts message.Receipts
	sent     int64
	waits    Waits
}

// NewTeam takes a server that has a PulsarURL. With transactional, each group is a transaction.
func (s *Server) NewTeam(producers, payloadBytes int, transactional bool) (*Team, error) {
	c := s.Client.(pulsarClient)
	options := c.options()
	options.EnableTransaction = transactional
	client, err := pulsar.NewClient(options)
	if err != nil {
		return nil, err
	}
	t := &Team{owner: c, client: client, payloadBytes: payloadBytes}
	for number := range producers {
		m := &member{client: client, transactional: transactional}
		if m.producer, err = client.CreateProducer(c.producerOptions(PulsarBatched)); err != nil {
			t.Close()
			return nil, fmt.Errorf("cannot open a producer: %w", err)
		}
		for i := range m.messages {
			m.messages[i].Payload = make([]byte, payloadBytes)
			_, _ = rand.Read(m.messages[i].Payload) // It never fails.
			binary.BigEndian.PutUint16(m.messages[i].Payload[producerAt:], uint16(number))
		}
		t.members = append(t.members, m)
	}
	return t, nil
}

// Close ends the client.
func (t *Team) Close() { CloseSoon(t.client) }

// Publish has each producer send at least one group, and more until either bound is reached.
func (t *Team) Publish(ctx context.Context, maxTime time.Duration, maxMessages int64) (messages int64, err error) {
	var (
		sent       atomic.Int64
		publishing sync.WaitGroup
	)
	start, failures := time.Now(), make([]error, len(t.members))
	for i, m := range t.members {
		publishing.Go(func() {
			for more := true; more; {
				failures[i] = m.sendGroup(ctx)
				more = sent.Add(GroupMessages) < maxMessages && failures[i] == nil && time.Since(start) < maxTime
			}
		})
	}
	publishing.Wait()
	return sent.Load(), errors.Join(failures...)
}

func (m *member) sendGroup(ctx context.Context) (err error) {
	var txn pulsar.Transaction
	start := time.Now()
	if m.transactional {
		if txn, err = m.client.NewTransaction(time.Minute); err != nil {
			return fmt.Errorf("cannot begin a transaction: %w", err)
		}
	}
	onReceipt := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		m.receipts.Record(err)
		m.answered.Done()
	}
	m.answered.Add(GroupMessages)
	for i := range m.messages {
		next := &m.messages[i]
		*next = pulsar.ProducerMessage{Payload: next.Payload, Transaction: txn}
		binary.BigEndian.PutUint64(next.Payload, uint64(m.sent))
		m.sent++
		m.producer.SendAsync(ctx, next, onReceipt)
	}
	if err := m.producer.FlushWithCtx(ctx); err != nil {
		return err
	}
	if m.answered.Wait(); m.receipts.Err() != nil {
		return m.receipts.Err()
	}
	if m.transactional {
		asked := time.Now()
		if err := txn.Commit(ctx); err != nil {
			return fmt.Errorf("cannot commit: %w", err)
		}
		m.waits.Commit = append(m.waits.Commit, millisSince(asked))
	}
	m.waits.Whole = append(m.waits.Whole, millisSince(start))
	return nil
}

func millisSince(start time.Time) float64 { return time.Since(start).Seconds() * 1000 }

// TakeWaits gives those since its last call.
func (t *Team) TakeWaits() (all Waits) {
	for _, m := range t.members {
		all.Whole, all.Commit = append(all.Whole, m.waits.Whole...), append(all.Commit, m.waits.Commit...)
		m.waits = Waits{}
	}
	return all
}

// ReadBack returns nil once every message has arrived once, and in its producer's order.
func (t *Team) ReadBack(ctx context.Context) error {
	var arrivals byProducer
	for range t.members {
		arrivals = append(arrivals, message.NewArrivals(t.payloadBytes, nil))
	}
	stop, err := t.owner.subscribe(ctx, "bench", pulsar.Exclusive, arrivals)
	if err != nil {
		return err
	}
	defer stop()
	for i, m := range t.members {
		if err := arrivals[i].Wait(ctx, m.sent); err != nil {
			return fmt.Errorf("of producer %d: %w", i, err)
		}
	}
	return nil
}

// byProducer is a Recorder.
type byProducer []*message.Arrivals

func (b byProducer) Record(payload []byte) {
	if len(payload) < producerAt+2 || int(binary.BigEndian.Uint16(payload[producerAt:])) >= len(b) {
		b.Fail(errors.New("a message arrived that no producer sent"))
		return
	}
	b[binary.BigEndian.Uint16(payload[producerAt:])].Record(payload)
}

func (b byProducer) Fail(err error) {
	for _, arrivals := range b {
		arrivals.Fail(err)
	}
}

// Lone is an unbatched producer that waits for each receipt.
type Lone struct {
	client   pulsar.Client
	producer pulsar.Producer
	payloads *message.Payloads
}

// NewLone takes a server that has a PulsarURL.
func (s *Server) NewLone(payloadBytes int) (*Lone, error) {
	c := s.Client.(pulsarClient)
	client, producer, err := c.openProducer(PulsarUnbatched)
	if err != nil {
		return nil, err
	}
	return &Lone{client, producer, message.NewPayloads(payloadBytes, 1)}, nil
}

// Close ends the client.
func (l *Lone) Close() { CloseSoon(l.client) }

// Publish sends one message after another for a time, and gives the milliseconds of each.
func (l *Lone) Publish(ctx context.Context, span time.Duration) (waits []float64, err error) {
	for start := time.Now(); time.Since(start) < span; {
		next, asked := &pulsar.ProducerMessage{Payload: l.payloads.Next()}, time.Now()
		if _, err := l.producer.Send(ctx, next); err != nil {
			return nil, err
		}
		waits = append(waits, millisSince(asked))
	}
	return waits, nil
}
