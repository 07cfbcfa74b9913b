package swarm

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	// Prefetch is how many messages a consumer asks for ahead.
	Prefetch = 10_000
	// A consumer acknowledges as often as the stock client does, though cumulatively.
	ackEvery, ackWithin = 1000, 100 * time.Millisecond
)

// Subscription is Exclusive, and starts at the first message. Without a name it is a reader's, and is not saved.
type Subscription struct{ Topic, Name string }

// OnEach is the same subscription of several topics.
func OnEach(topics []string, name string) []Subscription {
	all := make([]Subscription, len(topics))
	for i, topic := range topics {
		all[i] = Subscription{topic, name}
	}
	return all
}

// Consumers each expect their topic's messages from number zero on, in order. Their methods are for one goroutine.
type Consumers struct {
	client   *Client
	shape    Shape
	all      []consumer
	received *counter
	repeats  atomic.Int64
}

type consumer struct {
	at           seat
	group        *Consumers
	subscription string

	started bool
	last    entry.ID
	// All count messages.
	received, unacked, permitsUsed int64
	ackIsScheduled                 bool
}

// Subscribe attaches a consumer to each, which takes nothing until Start.
func (c *Client) Subscribe(subscriptions []Subscription, shape Shape) (*Consumers, error) {
	g := &Consumers{client: c, shape: shape, all: make([]consumer, len(subscriptions)), received: newCounter()}
	return g, c.each(len(subscriptions), Window, func(i int) error {
		r := &g.all[i]
		r.group, r.subscription = g, subscriptions[i].Name
		r.at.take(c, i, subscriptions[i].Topic)
		return c.attach(r)
	})
}

// Start asks for messages.
func (g *Consumers) Start() {
	for i := range g.all {
		r := &g.all[i]
		r.at.mu.Lock()
		if r.started = true; r.at.conn != nil {
			r.resume()
		}
		r.at.mu.Unlock()
	}
}

// AwaitTotal returns nil once they have had at least so many messages between them.
func (g *Consumers) AwaitTotal(messages int64) error {
	return g.client.await(g.received, messages, "arrived")
}

// Await returns nil once each has had exactly what is expected of it, by its place in the list of subscriptions.
func (g *Consumers) Await(expected func(index int) int64) error {
	var total int64
	for i := range g.all {
		total += expected(i)
	}
	if err := g.AwaitTotal(total); err != nil {
		return err
	}
	for i := range g.all {
		r := &g.all[i]
		r.at.mu.Lock()
		received := r.received
		r.at.mu.Unlock()
		if wanted := expected(i); received != wanted {
			g.client.fail(fmt.Errorf("%s: %d messages arrived instead of %d", r.at.name, received, wanted))
		}
	}
	return g.client.Err()
}

// Received counts the messages of all, without repeats. Any goroutine may call it.
func (g *Consumers) Received() int64 { return g.received.value.Load() }

// Repeats counts the messages that came again, which only a client that reattaches accepts.
func (g *Consumers) Repeats() int64 { return g.repeats.Load() }

// SaveAcks returns once it is durable that each has had what it has. Each must have had something.
func (g *Consumers) SaveAcks() error {
	return g.client.each(len(g.all), Window, func(i int) error {
		r := &g.all[i]
		return g.client.ask(&r.at, func(request uint64) *pulsarpb.Command { return r.ack(&request) }, nil)
	})
}

// Close returns once the broker has let each go. Their subscriptions stay.
func (g *Consumers) Close() error {
	return g.client.each(len(g.all), Window, func(i int) error { return g.client.detach(&g.all[i]) })
}

func (r *consumer) seat() *seat { return &r.at }

func (r *consumer) opening(request uint64) *pulsarpb.Command {
	name, durable := r.subscription, r.subscription != ""
	if !durable {
		name = fmt.Sprint("reader-", time.Now().UnixNano(), "-", request)
	}
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SUBSCRIBE.Enum(), Subscribe: &pulsarpb.Subscribe{
		Topic: &r.at.topic, Subscription: &name, Durable: &durable, Consumer: &r.at.id, Request: &request,
		Type: pulsarpb.Subscribe_EXCLUSIVE.Enum(), Start: pulsarpb.Subscribe_EARLIEST.Enum(),
	}}
}

func (r *consumer) closing(request uint64) *pulsarpb.Command {
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_CONSUMER.Enum(), CloseConsumer: &pulsarpb.CloseConsumer{Consumer: &r.at.id, Request: &request}}
}

func (r *consumer) resume() {
	if r.started {
		r.flow(Prefetch)
	}
}

func (r *consumer) flow(permits int64) {
	r.permitsUsed = 0
	r.at.conn.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_FLOW.Enum(), Flow: &pulsarpb.Flow{Consumer: &r.at.id, Permits: new(uint32(permits))}})
}

// ack takes nil to ask for no receipt.
func (r *consumer) ack(request *uint64) *pulsarpb.Command {
	ack := &pulsarpb.Ack{Consumer: &r.at.id, Scope: pulsarpb.Ack_CUMULATIVE.Enum(), Request: request}
	pulsarwire.AddID(ack, r.last)
	r.unacked = 0
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_ACK.Enum(), Ack: ack}
}

func (r *consumer) ackTheRest() {
	r.at.mu.Lock()
	defer r.at.mu.Unlock()
	if r.ackIsScheduled = false; r.unacked > 0 && r.at.conn != nil {
		r.at.conn.send(r.ack(nil))
	}
}

func (r *consumer) onDelivery(id entry.ID, payload []byte) error {
	g, messages := r.group, r.group.shape.Messages
	first, err := g.shape.check(payload, r.at.tag)
	if err != nil {
		return fmt.Errorf("%s, entry %v: %w", r.at.name, id, err)
	}
	r.at.mu.Lock()
	defer r.at.mu.Unlock()
	switch {
	case first == r.received:
		r.received += messages
		g.received.add(messages)
	case first < r.received && g.client.config.Reattaches:
		g.repeats.Add(messages)
	default:
		return fmt.Errorf("%s: message %d arrived when %d was due", r.at.name, first, r.received)
	}
	r.last, r.unacked, r.permitsUsed = id, r.unacked+messages, r.permitsUsed+messages
	if r.permitsUsed >= Prefetch/4 {
		r.flow(r.permitsUsed)
	}
	if r.unacked >= ackEvery {
		r.at.conn.send(r.ack(nil))
	} else if !r.ackIsScheduled {
		r.ackIsScheduled = true
		time.AfterFunc(ackWithin, r.ackTheRest)
	}
	return nil
}
