package swarm

import (
	"fmt"
	"time"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

// Producers take turns to send. Their methods are for one goroutine.
type Producers struct {
	client    *Client
	shape     Shape
	inFlight  int64
	all       []producer
	turn      int
	sent      int64
	confirmed *counter
}

type producer struct {
	at    seat
	group *Producers
	// Both count messages.
	sent, confirmed int64
	lastReceipt     time.Time
}

// OpenProducers opens one on each topic. Together they have at most inFlight messages unconfirmed.
func (c *Client) OpenProducers(topics []string, shape Shape, inFlight int64) (*Producers, error) {
	g := &Producers{client: c, shape: shape, inFlight: max(inFlight, shape.Messages), all: make([]producer, len(topics)), confirmed: newCounter()}
	return g, c.each(len(topics), Window, func(i int) error {
		p := &g.all[i]
		p.group = g
		p.at.take(c, i, topics[i])
		return c.attach(p)
	})
}

// Send gives entries to the topics in turn. It waits only while too much is unconfirmed.
func (g *Producers) Send(entries int64) error {
	for range entries {
		if needed := g.sent + g.shape.Messages - g.inFlight; needed > g.confirmed.value.Load() {
			// Waiting for a little more room makes for fewer, larger writes.
			if err := g.client.await(g.confirmed, min(needed+g.inFlight/16, g.sent), "were confirmed"); err != nil {
				return err
			}
		}
		g.all[g.turn].sendNext()
		g.turn, g.sent = (g.turn+1)%len(g.all), g.sent+g.shape.Messages
	}
	return g.client.Err()
}

// Flush returns nil once all that was sent is confirmed.
func (g *Producers) Flush() error { return g.client.await(g.confirmed, g.sent, "were confirmed") }

// Publish is Send and then Flush.
func (g *Producers) Publish(entries int64) error {
	if err := g.Send(entries); err != nil {
		return err
	}
	return g.Flush()
}

// Sent counts the messages of all.
func (g *Producers) Sent() int64 { return g.sent }

// Confirmed counts the messages of one, by its place in the list of topics.
func (g *Producers) Confirmed(index int) int64 {
	p := &g.all[index]
	p.at.mu.Lock()
	defer p.at.mu.Unlock()
	return p.confirmed
}

// LastReceipt is when one of them had its latest.
func (g *Producers) LastReceipt(index int) time.Time {
	p := &g.all[index]
	p.at.mu.Lock()
	defer p.at.mu.Unlock()
	return p.lastReceipt
}

// Close returns once the broker has let each go.
func (g *Producers) Close() error {
	return g.client.each(len(g.all), Window, func(i int) error { return g.client.detach(&g.all[i]) })
}

func (p *producer) seat() *seat { return &p.at }

func (p *producer) opening(request uint64) *pulsarpb.Command {
	// Request ids rise, as epochs must.
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{
		Topic: &p.at.topic, Producer: &p.at.id, Request: &request, Epoch: &request,
	}}
}

func (p *producer) closing(request uint64) *pulsarpb.Command {
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_PRODUCER.Enum(), CloseProducer: &pulsarpb.CloseProducer{Producer: &p.at.id, Request: &request}}
}

func (p *producer) resume() {
	for first := p.confirmed; first < p.sent; first += p.group.shape.Messages {
		p.transmit(first)
	}
}

func (p *producer) sendNext() {
	p.at.mu.Lock()
	defer p.at.mu.Unlock()
	if p.at.conn != nil {
		p.transmit(p.sent)
	}
	p.sent += p.group.shape.Messages
}

func (p *producer) transmit(first int64) {
	p.at.conn.enqueue(func(dst []byte) []byte { return p.group.shape.appendSend(dst, p.at.id, p.at.tag, first) })
}

func (p *producer) onReceipt(first int64) error {
	p.at.mu.Lock()
	defer p.at.mu.Unlock()
	if first != p.confirmed || first >= p.sent {
		return fmt.Errorf("%s: message %d was confirmed when %d was due, of %d sent", p.at.name, first, p.confirmed, p.sent)
	}
	p.confirmed, p.lastReceipt = first+p.group.shape.Messages, time.Now()
	p.group.confirmed.add(p.group.shape.Messages)
	return nil
}
