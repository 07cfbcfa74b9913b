package workload

import (
	"context"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/test/chaos/history"
)

// stay is a time, and not a count of acks, so that a roamer also leaves a cluster that is down.
const stay = 1500 * time.Millisecond

// Roamer is a consumer of a replicated subscription to a plain topic, which keeps moving between
// two clusters. It is an Actor for each, and the two take turns.
func Roamer(topic string) [2]Actor {
	c := Consumer{Name: topic + "-roamer", Topic: Topic{Name: topic}, Subscription: "roaming", Type: pulsar.Exclusive, roams: true}
	first, second := make(chan struct{}, 1), make(chan struct{}, 1)
	first <- struct{}{}
	return [2]Actor{visitor{c, first, second}, visitor{c, second, first}}
}

type visitor struct {
	Consumer
	arrive <-chan struct{}
	leave  chan<- struct{}
}

// Run implements Actor.
func (v visitor) Run(ctx context.Context, client pulsar.Client, record *history.Recorder) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-v.arrive:
		}
		if err := v.visit(ctx, client, record); err != nil {
			return err
		}
		v.leave <- struct{}{}
	}
}

func (v visitor) visit(ctx context.Context, client pulsar.Client, record *history.Recorder) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v.leaving = time.AfterFunc(stay, cancel)
	defer v.leaving.Stop()
	if err := v.Consumer.Run(ctx, client, record); ctx.Err() == nil {
		return err
	}
	return nil
}
