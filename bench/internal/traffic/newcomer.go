package traffic

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/system"
)

// SendFromNewClient connects a client to url, and has it open a producer on each of some
// topics at once. Each gap runs from since to that topic's first receipt; the worst is first.
func (tr *Traffic) SendFromNewClient(url string, names []string, since time.Time) ([]Gap, error) {
	client, err := tr.connect(url, "new")
	if err != nil {
		return nil, err
	}
	defer system.CloseSoon(client)
	ctx, cancel := context.WithTimeout(tr.running, Patience)
	defer cancel()

	topics := slices.DeleteFunc(slices.Clone(tr.topics), func(t *topic) bool { return !slices.Contains(names, t.name) })
	gaps := make([]Gap, len(topics))
	err = tr.onEach(topics, func(t *topic) error {
		err := t.sendUntilConfirmed(ctx, client)
		gaps[slices.Index(topics, t)] = Gap{Topic: t.name, Start: since, Length: time.Since(since)}
		return err
	})
	if err != nil {
		return nil, err
	}
	return worstFirst(gaps), nil
}

// sendUntilConfirmed tries again whenever the client gives up, as an application would.
func (t *topic) sendUntilConfirmed(ctx context.Context, client pulsar.Client) error {
	var producer pulsar.Producer
	err := retry(ctx, func() (err error) {
		producer, err = client.CreateProducer(pulsar.ProducerOptions{Topic: t.name})
		return err
	})
	if err != nil {
		return err
	}
	s := stamp{sender: newClient}
	return retry(ctx, func() error {
		_, err := producer.Send(ctx, &pulsar.ProducerMessage{Payload: s.payload()})
		t.mu.Lock()
		defer t.mu.Unlock()
		t.recordOutcome(s, err)
		s.sequence++
		return err
	})
}

func retry(ctx context.Context, attempt func() error) error {
	for ; ; time.Sleep(SendInterval) {
		err := attempt()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("a new client had no receipt within %v: %w", Patience, err)
		}
	}
}
