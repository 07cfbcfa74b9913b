package swarm

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

const (
	namespace = "persistent://public/default/"
	// The stock clients also start at 100 ms, and double.
	firstBackoff, longestBackoff = 100 * time.Millisecond, time.Second
	maxRedirects                 = 20
)

// party is a producer or a consumer.
type party interface {
	seat() *seat
	opening(request uint64) *pulsarpb.Command
	closing(request uint64) *pulsarpb.Command
	// resume takes up its work on a new connection. The seat is locked.
	resume()
}

// seat is a party's place on a connection. Its mutex also guards the party's own counts.
type seat struct {
	name, topic string
	tag, id     uint64
	slot        int

	mu sync.Mutex
	// conn is nil while it is not attached.
	conn *conn
}

func (s *seat) take(c *Client, index int, name string) {
	s.name, s.topic, s.tag, s.id, s.slot = name, namespace+name, tagOf(name), c.lastID.Add(1), index%c.config.Connections
}

func (s *seat) moveTo(n *conn, then func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = n
	then()
}

// Owner is the URL of a topic's broker.
func (c *Client) Owner(topic string) (url string, err error) {
	address, err := c.lookUp(namespace+topic, 0)
	return "pulsar://" + address, err
}

func (c *Client) lookUp(topic string, slot int) (address string, err error) {
	address, authoritative := c.serviceAddress(), false
	for range maxRedirects {
		n, err := c.connAt(place{address, slot})
		if err != nil {
			return "", err
		}
		id := c.lastID.Add(1)
		reply, err := n.call(id, nil, &pulsarpb.Command{
			Kind: pulsarpb.Kind_KIND_LOOKUP.Enum(), Lookup: &pulsarpb.TopicQuery{Topic: &topic, Request: &id, Authoritative: &authoritative},
		})
		if err != nil {
			return "", err
		}
		found := reply.LookupReply
		if authoritative = found.GetAuthoritative(); !found.GetThroughServiceUrl() {
			address = addressOf(found.GetUrl())
		}
		if found.GetOutcome() == pulsarpb.LookupReply_CONNECT {
			return address, nil
		}
	}
	return "", fmt.Errorf("the lookup was redirected %d times", maxRedirects)
}

func (c *Client) attach(p party) error {
	for backoff, since := firstBackoff, time.Now(); ; backoff = min(2*backoff, longestBackoff) {
		err := c.attachOnce(p)
		if err == nil {
			return nil
		}
		if !c.isPassing(err) || time.Since(since) > c.config.Patience {
			return fmt.Errorf("cannot attach to %s: %w", p.seat().name, err)
		}
		c.retries.Add(1)
		select {
		case <-time.After(backoff):
		case <-c.ctx.Done():
			return c.Err()
		}
	}
}

func (c *Client) isPassing(err error) bool {
	if refused, is := errors.AsType[refusal](err); is {
		return refused.code == pulsarpb.Code_CODE_NOT_READY || refused.code == pulsarpb.Code_CODE_TOO_MANY_REQUESTS
	}
	return c.config.Reattaches && errors.Is(err, errUnreachable)
}

func (c *Client) attachOnce(p party) error {
	c.window <- struct{}{} // Its holders all return once the client fails.
	defer func() { <-c.window }()
	s := p.seat()
	address, err := c.lookUp(s.topic, s.slot)
	if err != nil {
		return err
	}
	n, err := c.connAt(place{address, s.slot})
	if err != nil {
		return err
	}
	id := c.lastID.Add(1)
	_, err = n.call(id, func() {
		n.parties[s.id] = p
		s.moveTo(n, p.resume)
	}, p.opening(id))
	return err
}

func (c *Client) reattach(p party, cause error) {
	if p.seat().moveTo(nil, func() {}); !c.config.Reattaches {
		c.fail(fmt.Errorf("a client of %s: %w", p.seat().name, cause))
	}
	if c.Err() != nil {
		return
	}
	c.reattachments.Add(1)
	c.workers.Go(func() {
		if err := c.attach(p); err != nil {
			c.fail(err)
		}
	})
}

// ask makes a request on a party's connection. onSuccess may be nil.
func (c *Client) ask(s *seat, command func(request uint64) *pulsarpb.Command, onSuccess func(*conn)) error {
	id := c.lastID.Add(1)
	s.mu.Lock()
	n, built := s.conn, command(id)
	s.mu.Unlock()
	if n == nil {
		return fmt.Errorf("a client of %s is not attached", s.name)
	}
	_, err := n.call(id, func() {
		if onSuccess != nil {
			onSuccess(n)
		}
	}, built)
	return err
}

func (c *Client) detach(p party) error {
	s := p.seat()
	return c.ask(s, p.closing, func(n *conn) {
		delete(n.parties, s.id)
		s.moveTo(nil, func() {})
	})
}
