package traffic

import (
	"fmt"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/system"
)

// Tally counts what went amiss without losing anything.
type Tally struct {
	FailedSends int
	// StoredAgain counts extra copies in the topics, and DeliveredAgain extra arrivals at the consumers.
	StoredAgain, DeliveredAgain int
}

// Finish stops sending and reads every topic back from url. It fails unless each
// confirmed message is there in order, and has reached the consumer.
func (tr *Traffic) Finish(url string) (tally Tally, err error) {
	close(tr.stopSending)
	tr.senders.Wait()
	client, err := tr.connect(url, "reading back")
	if err != nil {
		return Tally{}, err
	}
	defer system.CloseSoon(client)

	tallies := make(chan Tally, len(tr.topics))
	err = tr.onEach(tr.topics, func(t *topic) error {
		one, err := tr.finishTopic(t, client)
		tallies <- one
		return err
	})
	if err != nil {
		return Tally{}, err
	}
	for range tr.topics {
		one := <-tallies
		tally.FailedSends += one.FailedSends
		tally.StoredAgain += one.StoredAgain
		tally.DeliveredAgain += one.DeliveredAgain
	}
	return tally, nil
}

func (tr *Traffic) finishTopic(t *topic, reading pulsar.Client) (tally Tally, err error) {
	if err := t.await(tr.running, "the last sends", func() bool { return t.unanswered == 0 }); err != nil {
		return Tally{}, err
	}
	t.producer.Close()
	stored, err := t.readBack(tr.running, reading)
	if err != nil {
		return Tally{}, fmt.Errorf("reading back: %w", err)
	}
	if tally.StoredAgain, err = audit(t.confirmed, stored); err != nil {
		return Tally{}, err
	}
	if err := t.awaitDeliveries(tr.running); err != nil {
		return Tally{}, err
	}
	t.consumer.Close()

	t.mu.Lock()
	defer t.mu.Unlock()
	tally.FailedSends = t.failed
	for _, count := range t.deliveries {
		tally.DeliveredAgain += count - 1
	}
	return tally, nil
}
