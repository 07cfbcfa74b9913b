package swarm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// handshakeID stands for the request id that CONNECT lacks.
const handshakeID = 0

var errUnreachable = errors.New("no connection to the broker")

// conn has one goroutine that reads and one that writes, so that neither waits for the other.
type conn struct {
	client *Client
	socket net.Conn
	ctx    context.Context
	end    context.CancelCauseFunc

	// parties is owned by the reading goroutine.
	parties map[uint64]party

	requestsMu sync.Mutex
	requests   map[uint64]request

	// queued is bounded by the window of requests and the producers' messages in flight.
	queuedMu sync.Mutex
	queued   []byte
	wake     chan struct{}
}

type request struct {
	reply chan *pulsarpb.Command
	// onSuccess runs on the reading goroutine, and so before whatever the broker sends next.
	onSuccess func()
}

// refusal is a broker's answer.
type refusal struct {
	code   pulsarpb.Code
	reason string
}

func (r refusal) Error() string { return fmt.Sprintf("%v: %s", r.code, r.reason) }

// dial calls forget once the connection is of no more use.
func (c *Client) dial(address string, forget func()) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(c.ctx, "tcp", address)
	if err != nil {
		forget()
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	n := &conn{client: c, socket: socket, parties: map[uint64]party{}, requests: map[uint64]request{}, wake: make(chan struct{}, 1)}
	n.ctx, n.end = context.WithCancelCause(c.ctx)
	context.AfterFunc(n.ctx, func() { _ = socket.Close() })
	c.workers.Go(func() { n.lose(n.write()) })
	c.workers.Go(func() {
		err := n.read()
		forget()
		n.lose(err)
		for _, p := range n.parties {
			c.reattach(p, context.Cause(n.ctx))
		}
	})
	_, err = n.call(handshakeID, nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{
		ClientVersion: new("varve-bench"), ProtocolVersion: new(int32(pulsarwire.ProtocolVersion)),
	}})
	if err != nil {
		n.end(err)
	}
	return n, err
}

func (n *conn) lose(cause error) {
	cause = fmt.Errorf("%w at %s: %w", errUnreachable, n.socket.RemoteAddr(), cause)
	if n.end(cause); !n.client.config.Reattaches {
		n.client.fail(cause)
	}
}

func (n *conn) write() error {
	for sending := []byte(nil); ; {
		select {
		case <-n.wake:
		case <-n.ctx.Done():
			return context.Cause(n.ctx)
		}
		n.queuedMu.Lock()
		sending, n.queued = n.queued, sending[:0]
		n.queuedMu.Unlock()
		if len(sending) == 0 {
			continue
		}
		if _, err := n.socket.Write(sending); err != nil {
			return err
		}
	}
}

// enqueue lets a frame be built in place.
func (n *conn) enqueue(appendFrame func(dst []byte) []byte) {
	n.queuedMu.Lock()
	wasEmpty := len(n.queued) == 0
	n.queued = appendFrame(n.queued)
	n.queuedMu.Unlock()
	if wasEmpty {
		signal(n.wake)
	}
}

func (n *conn) send(command *pulsarpb.Command) {
	n.enqueue(func(dst []byte) []byte { return pulsarwire.AppendCommand(dst, command, 0) })
}

// call sends a command that has the given request id, and waits for its answer. onSuccess may be nil.
func (n *conn) call(id uint64, onSuccess func(), command *pulsarpb.Command) (*pulsarpb.Command, error) {
	r := request{reply: make(chan *pulsarpb.Command, 1), onSuccess: onSuccess}
	n.requestsMu.Lock()
	n.requests[id] = r
	n.requestsMu.Unlock()
	n.send(command)

	patience := time.NewTimer(n.client.config.Patience)
	defer patience.Stop()
	select {
	case reply := <-r.reply:
		return reply, refusalIn(reply)
	case <-patience.C:
		return nil, fmt.Errorf("%v had no answer for %v", command.GetKind(), n.client.config.Patience)
	case <-n.ctx.Done():
	}
	// An answer that came before the end counts, or a party would be attached twice.
	n.requestsMu.Lock()
	_, unanswered := n.requests[id]
	delete(n.requests, id)
	n.requestsMu.Unlock()
	if unanswered {
		return nil, context.Cause(n.ctx)
	}
	reply := <-r.reply
	return reply, refusalIn(reply)
}

func (n *conn) answer(id uint64, reply *pulsarpb.Command) {
	n.requestsMu.Lock()
	r, found := n.requests[id]
	delete(n.requests, id)
	n.requestsMu.Unlock()
	if !found {
		return
	}
	if r.onSuccess != nil && refusalIn(reply) == nil {
		r.onSuccess()
	}
	r.reply <- reply
}

func refusalIn(reply *pulsarpb.Command) error {
	switch {
	case reply.Failure != nil:
		return refusal{reply.Failure.GetCode(), reply.Failure.GetReason()}
	case reply.LookupReply.GetOutcome() == pulsarpb.LookupReply_FAILED:
		return refusal{reply.LookupReply.GetCode(), reply.LookupReply.GetReason()}
	case reply.AckReply != nil && reply.AckReply.Code != nil:
		return refusal{reply.AckReply.GetCode(), reply.AckReply.GetReason()}
	}
	return nil
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
