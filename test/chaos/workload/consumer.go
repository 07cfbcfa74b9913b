package workload

import (
	"bytes"
	"context"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/test/chaos/history"
)

const (
	// holeEvery leaves some messages unacknowledged for good, so that cursors have holes and batches are partly acknowledged.
	holeEvery = 25
	maxAckIDs = 200
	// ackEvery bounds the fsyncs that one consumer causes.
	ackEvery = 10 * time.Millisecond
)

// Consumer is an Actor that acknowledges what it gets, and asks for receipts.
type Consumer struct {
	Name, Subscription string
	Topic              Topic
	Type               pulsar.SubscriptionType
	// ResubscribeAfter is a number of acks, or zero for never. It is not a time, so that a stuck consumer is not rescued.
	ResubscribeAfter int

	roams bool
	// leaving ends a roamer's visit.
	leaving *time.Timer
}

// Describe implements Actor.
func (c Consumer) Describe() history.Client {
	return history.Client{
		Name: c.Name, Role: history.Consumer, Topics: c.Topic.Parts(), Subscription: c.Subscription, KeyShared: c.Type == pulsar.KeyShared, Roams: c.roams,
	}
}

// Run implements Actor.
func (c Consumer) Run(ctx context.Context, client pulsar.Client, record *history.Recorder) error {
	for ctx.Err() == nil {
		a, err := c.attach(ctx, client, record, false)
		if err != nil {
			return err
		}
		for acks := 0; err == nil && (c.ResubscribeAfter == 0 || acks < c.ResubscribeAfter); {
			var messages []pulsar.Message
			messages, err = a.receiveSome(ctx)
			if acks += a.acknowledge(messages); acks == 0 && err == nil && c.leaving != nil {
				// Each visit begins with every hole so far, and reading those from the store can take longer than a stay.
				c.leaving.Reset(stay)
			}
		}
		if a.consumer.Close(); err != nil {
			return err
		}
	}
	return nil
}

// attachment is one call of Subscribe, through all its reconnections.
type attachment struct {
	config   Consumer
	consumer pulsar.Consumer
	record   *history.Recorder
}

func (c Consumer) attach(ctx context.Context, client pulsar.Client, record *history.Recorder, final bool) (*attachment, error) {
	consumer, err := open(ctx, func() (pulsar.Consumer, error) {
		seen := &deliveries{config: c, record: record, final: final}
		seen.noteSubscribing()
		return client.Subscribe(pulsar.ConsumerOptions{
			Topic: c.Topic.Name, SubscriptionName: c.Subscription, Name: c.Name, Type: c.Type,
			SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest, ReplicateSubscriptionState: c.roams,
			Interceptors: pulsar.ConsumerInterceptors{seen}, BackOffPolicyFunc: seen.onReconnecting,
			ReceiverQueueSize: maxAckIDs, MessageChannel: make(chan pulsar.ConsumerMessage, maxAckIDs),
			// Without batch indexes the client reports success for an ack of part of a batch, and sends nothing.
			AckWithResponse: true, EnableBatchIndexAcknowledgment: true,
			// Grouping would have the client hide a message that comes again.
			AckGroupingOptions: &pulsar.AckGroupingOptions{MaxSize: 1}, NackRedeliveryDelay: retryEvery,
		})
	})
	return &attachment{config: c, consumer: consumer, record: record}, err
}

// receiveSome waits for one message, and takes those that follow it closely.
func (a *attachment) receiveSome(ctx context.Context) ([]pulsar.Message, error) {
	first, err := a.consumer.Receive(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ackEvery)
	defer cancel()
	messages := []pulsar.Message{first}
	for len(messages) < maxAckIDs {
		next, err := a.consumer.Receive(ctx)
		if err != nil {
			break
		}
		messages = append(messages, next)
	}
	return messages, nil
}

func leavesUnacked(body []byte, keyShared bool) bool {
	if keyShared {
		// A hole would rightly keep its key from every other consumer, for good.
		return bytes.HasPrefix(body, []byte(sealerPrefix))
	}
	return numberOf(body)%holeEvery == 0
}

// acknowledge uses AckIDList because Ack, on a consumer that is closing, can report success with nothing sent.
func (a *attachment) acknowledge(messages []pulsar.Message) (count int) {
	byTopic := map[string][]pulsar.MessageID{}
	for _, m := range messages {
		if topic := messageOf(m).ID.Topic; !leavesUnacked(m.Payload(), a.config.Type == pulsar.KeyShared) {
			byTopic[topic] = append(byTopic[topic], m.ID())
		}
	}
	for topic, ids := range byTopic {
		for _, list := range splitAtRedeliveries(ids) {
			a.acknowledgeList(topic, list)
		}
		count += len(ids)
	}
	return count
}

// splitAtRedeliveries is needed because, of a batch that came twice, AckIDList sends only the acks of the later delivery.
func splitAtRedeliveries(ids []pulsar.MessageID) (lists [][]pulsar.MessageID) {
	first, lastInBatch := 0, map[[2]int64]int32{}
	for i, id := range ids {
		batch := [2]int64{id.LedgerID(), id.EntryID()}
		if last, seen := lastInBatch[batch]; seen && id.BatchIdx() <= last {
			lists, first = append(lists, ids[first:i]), i
			clear(lastInBatch)
		}
		lastInBatch[batch] = id.BatchIdx()
	}
	return append(lists, ids[first:])
}

func (a *attachment) acknowledgeList(topic string, ids []pulsar.MessageID) {
	ack := history.Ack{Subscription: a.config.Subscription, Consumer: a.config.Name, Began: a.record.Now(), Outcome: history.Confirmed}
	// No error is certain: the next ack in the same batch carries this one too.
	if a.consumer.AckIDList(ids) != nil {
		ack.Outcome = history.Unknown
	}
	ack.Ended = a.record.Now()
	a.record.Record(func(h *history.History) {
		for _, id := range ids {
			ack.ID = idOf(topic, id)
			h.Acks = append(h.Acks, ack)
		}
	})
}
