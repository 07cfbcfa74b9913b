package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func sdk(t *testing.T, addresses string, options ...client.Option) *client.Client {
	c, err := client.New(addresses, options...)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, c.Close()) })
	return c
}

func unbatched(topic string) pulsar.ProducerOptions {
	return pulsar.ProducerOptions{Topic: topic, DisableBatching: true}
}

func inBatchesOf(size uint, topic string) pulsar.ProducerOptions {
	return pulsar.ProducerOptions{Topic: topic, BatchingMaxMessages: size, BatchingMaxPublishDelay: time.Hour}
}

func chunking(c pulsartest.Client, bytes uint) pulsar.Producer {
	return c.Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: bytes})
}

func receipted(kind pulsar.SubscriptionType) pulsar.ConsumerOptions {
	return pulsar.ConsumerOptions{
		Topic: "t", SubscriptionName: "s", Type: kind, AckWithResponse: true, EnableBatchIndexAcknowledgment: true,
		NackRedeliveryDelay: 10 * time.Millisecond,
	}
}

func lines(first, end int) string { return strings.Join(testkit.Numbered(first, end), "\n") + "\n" }

func labelled(label string, first, end int) (payloads []string) {
	for _, n := range testkit.Numbered(first, end) {
		payloads = append(payloads, label+n)
	}
	return payloads
}

func padded(count, bytes int) (payloads []string) {
	for i := range count {
		payloads = append(payloads, fmt.Sprintf("%*d", bytes, i))
	}
	return payloads
}

func numberOf(message pulsar.Message) int {
	n, _ := strconv.Atoi(strings.TrimSpace(string(message.Payload())))
	return n
}

func idsOf(messages []pulsar.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, fmt.Sprint(m.ID().LedgerID(), m.ID().EntryID(), m.ID().BatchIdx(), m.PublishTime(), m.Key()))
	}
	return ids
}

// nextMillisecond returns a time after everything confirmed so far.
func nextMillisecond(t *testing.T) time.Time {
	next := time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	testkit.Eventually(t, "the clock moves", func() bool { return time.Now().After(next) })
	return next
}

func send(t *testing.T, producer pulsar.Producer, message *pulsar.ProducerMessage) pulsar.MessageID {
	t.Helper()
	id, err := producer.Send(testkit.Context(t), message)
	testkit.Must(t, err)
	return id
}

// sendAll does not wait. The result says how many have been confirmed, and waits for the rest.
func sendAll(t *testing.T, producer pulsar.Producer, payloads []string) (confirmed *atomic.Int64, wait func() error) {
	confirmed, results := new(atomic.Int64), make(chan error, len(payloads))
	for _, payload := range payloads {
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Payload: []byte(payload)}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			if err == nil {
				confirmed.Add(1)
			}
			results <- err
		})
	}
	return confirmed, func() (err error) {
		for range payloads {
			err = errors.Join(err, testkit.Receive(t, "a receipt", results))
		}
		return err
	}
}

// sendIDs has each message carry its sequence id, and returns how many were repeats.
func sendIDs(t *testing.T, client pulsartest.Client, options pulsar.ProducerOptions, first, end int64) (repeats int) {
	t.Helper()
	options.Name = "p"
	producer := client.Producer(options)
	defer producer.Close()
	var sends sync.WaitGroup
	for id := first; id < end; id++ {
		sends.Add(1)
		message := &pulsar.ProducerMessage{SequenceID: &id, Key: fmt.Sprint(id % 3), Payload: fmt.Appendf(nil, "%3000d", id)}
		producer.SendAsync(t.Context(), message, func(stored pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			defer sends.Done()
			if err != nil {
				t.Error(err)
			} else if stored.LedgerID() == -1 {
				repeats++
			}
		})
	}
	testkit.Must(t, producer.FlushWithCtx(testkit.Context(t)))
	sends.Wait()
	return repeats
}

func (s *server) publish(topic string, payloads ...string) {
	s.t.Helper()
	producer := s.client().Producer(unbatched(topic))
	defer producer.Close()
	pulsartest.Publish(s.t, producer, payloads...)
}

func publishEach(t *testing.T, client pulsartest.Client, topic string, first, end int) {
	t.Helper()
	producer := client.Producer(unbatched(topic))
	pulsartest.Publish(t, producer, testkit.Numbered(first, end)...)
	producer.Close()
}

func wantOne(t *testing.T, consumer pulsar.Consumer, payload string) pulsar.Message {
	t.Helper()
	messages := pulsartest.Take(t, consumer, 1)
	pulsartest.WantPayloads(t, messages, payload)
	return messages[0]
}

// untilQuiet takes messages until none has come for a while.
func untilQuiet(t *testing.T, next func(context.Context) (pulsar.Message, error)) (messages []pulsar.Message) {
	for {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		message, err := next(ctx)
		if cancel(); err != nil {
			return messages
		}
		messages = append(messages, message)
	}
}

func ackAll(t *testing.T, consumer pulsar.Consumer, messages []pulsar.Message, but ...string) {
	t.Helper()
	for _, message := range messages {
		if !slices.Contains(but, string(message.Payload())) {
			testkit.Must(t, consumer.Ack(message))
		}
	}
}

// sealer stands in for a cipher. The broker cannot tell, since it has no key for either.
type sealer struct{}

func (sealer) AddPublicKeyCipher([]string, crypto.KeyReader) error { return nil }

func (sealer) RemoveKeyCipher(string) bool { return true }

func (sealer) PublicKey(string, map[string]string) (*crypto.EncryptionKeyInfo, error) {
	return crypto.NewEncryptionKeyInfo("k", []byte("k"), nil), nil
}

func (s sealer) PrivateKey(name string, meta map[string]string) (*crypto.EncryptionKeyInfo, error) {
	return s.PublicKey(name, meta)
}

func (s sealer) Encrypt(_ []string, _ crypto.KeyReader, metadata crypto.MessageMetadataSupplier, payload []byte) ([]byte, error) {
	metadata.UpsertEncryptionKey(*crypto.NewEncryptionKeyInfo("k", []byte("k"), nil))
	return s.Decrypt(metadata, payload, nil)
}

func (sealer) Decrypt(_ crypto.MessageMetadataSupplier, payload []byte, _ crypto.KeyReader) (flipped []byte, _ error) {
	for _, b := range payload {
		flipped = append(flipped, ^b)
	}
	return flipped, nil
}
