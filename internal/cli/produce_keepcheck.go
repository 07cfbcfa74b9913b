package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// How long after its start a check may still hold up the exit: if the admin address has not
// answered yet, and if it has.
const (
	firstAnswerWithin = 50 * time.Millisecond
	verdictWithin     = 2 * time.Second
)

// keepCheck runs beside a producer, and warns if nothing will keep its messages. Where it cannot tell, it is silent.
type keepCheck struct {
	// producer takes the producer's name, once that is attached.
	producer       chan string
	cancel         context.CancelFunc
	started        time.Time
	answered, done chan struct{}
}

func startKeepCheck(ctx context.Context, adminURL endpoint, access *access, topic names.Topic, warnings io.Writer) *keepCheck {
	k := &keepCheck{producer: make(chan string, 1), started: time.Now(), answered: make(chan struct{}), done: make(chan struct{})}
	ctx, k.cancel = context.WithCancel(ctx)
	server := access.admin(ctx, adminURL)
	server.client = access.directClient()
	go func() {
		defer close(k.done)
		if warning := k.judge(server, topic); warning != "" {
			_, _ = fmt.Fprintln(warnings, "varve: warning:", warning)
		}
	}()
	return k
}

func (k *keepCheck) judge(server admin, topic names.Topic) (warning string) {
	var shape struct{ Partitions int }
	if server.get(topicPath(topic)+"/partitions?checkAllowAutoCreation=true", &shape) != nil {
		return ""
	}
	close(k.answered)
	var producer string
	select {
	case producer = <-k.producer:
	case <-server.ctx.Done():
		return ""
	}
	if !topic.Volatile {
		settings, err := server.policies(policy.Target(topic))
		if err != nil || !slices.ContainsFunc(settings, func(s policySetting) bool { return s.Name == policy.NameRetention && s.Value == "none" }) {
			return ""
		}
	}
	var stats topicStats
	// A generated name is unique to one broker's run, so finding it shows that this is the same server.
	if server.get(statsPath(topic, shape.Partitions)+"?perPartition=false&relay=true", &stats) != nil ||
		!slices.ContainsFunc(stats.Publishers, func(p publisherStats) bool { return p.ProducerName == producer }) {
		return ""
	}
	for _, subscription := range stats.Subscriptions {
		if !topic.Volatile || len(subscription.Consumers) > 0 {
			return ""
		}
	}
	if topic.Volatile {
		return fmt.Sprintf("%v stores nothing and has no consumer, so these messages will be dropped", topic)
	}
	return fmt.Sprintf("%v has no subscription and no retention, so these messages will not be kept; see `varve subscription create` and `varve policy set`", topic)
}

// finish must come before the producer closes.
func (k *keepCheck) finish() {
	select {
	case <-k.answered:
	case <-k.done:
	case <-time.After(time.Until(k.started.Add(firstAnswerWithin))):
	}
	select {
	case <-k.answered:
		select {
		case <-k.done:
		case <-time.After(time.Until(k.started.Add(verdictWithin))):
		}
	default:
	}
}
