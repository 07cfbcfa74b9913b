package geo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	// maxQueuedBytes is what may wait for one socket, with the entry that goes past it. A link holds no more, but for an entry that waits for its schema.
	maxQueuedBytes = 2 << 20
	// writeBytes is the most that is written at once, so that a slow socket is seen to move.
	writeBytes = 256 << 10

	// Waits are counted in ticks of a running process.
	tick = time.Second
	// A connection is given up when nothing has moved for deadTicks with an answer owed, or when it has had no use for unusedTicks.
	deadTicks, unusedTicks = 10, 60
)

// conn is a connection to one broker of another cluster, which all the topics there share.
type conn struct {
	remote *remote
	route  route
	socket net.Conn
	reader *pulsarwire.Reader
	// These are from its handshake.
	isVarve, byPosition bool
	maxFrameBytes       int

	ctx    context.Context
	cancel context.CancelCauseFunc
	moved  atomic.Bool
	queued chan struct{}

	mu         sync.Mutex
	queue      [][]byte
	queueBytes int
	// answerBytes is how much of the queue the broker has asked for.
	answerBytes int
	// frames counts all that have been queued. The broker is known to have read so many, and will be once it has answered a ping.
	frames, read, pinged uint64
	lastID               uint64
	asked                map[uint64]func(*pulsarpb.Command, error)
	wires                map[uint64]*wire
	// blocked are waiting for room in the queue, in order.
	blocked []*wire
	used    bool
}

func connect(r *remote, to route) (*conn, error) {
	socket, err := r.dial(r.ctx, to.dial)
	if err != nil {
		return nil, fmt.Errorf("cannot reach cluster %s at %s: %w", r.name, to.dial, inWords(err))
	}
	c := newConn(r, to, socket)
	if err := c.handshake(); err != nil {
		c.cancel(err)
		return nil, err
	}
	return c, nil
}

func newConn(r *remote, to route, socket net.Conn) *conn {
	c := &conn{
		remote: r, route: to, socket: socket, reader: pulsarwire.NewReader(socket), queued: make(chan struct{}, 1),
		asked: map[uint64]func(*pulsarpb.Command, error){}, wires: map[uint64]*wire{},
	}
	c.ctx, c.cancel = context.WithCancelCause(r.ctx)
	context.AfterFunc(c.ctx, func() { _ = socket.Close() })
	return c
}

func (c *conn) handshake() error {
	r := c.remote
	secret, err := r.currentSecret()
	if err != nil {
		return err
	}
	hello := &pulsarpb.Connect{
		ClientVersion: new("Varve " + r.config.Version), ProtocolVersion: new(int32(pulsarwire.ProtocolVersion)),
		Features: &pulsarpb.Features{AuthRefresh: new(true), SourcePositions: new(true), Link: new(true)},
	}
	if r.method != "" {
		hello.AuthMethod, hello.AuthData = &r.method, []byte(secret)
	}
	if c.route.proxyTo != "" {
		hello.ProxyTo = &c.route.proxyTo
	}
	_ = c.socket.SetDeadline(time.Now().Add(dialWithin))
	defer func() { _ = c.socket.SetDeadline(time.Time{}) }()
	_, err = c.socket.Write(pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: hello}, 0))
	var answer *pulsarpb.Command
	if err == nil {
		answer, err = c.next()
	}
	switch connected := answer.GetConnected(); {
	case answer.GetFailure() != nil:
		return r.refused(answer.GetFailure().GetReason())
	case err != nil:
		return fmt.Errorf("cluster %s does not answer in Pulsar's protocol at %s, which may be another port or want TLS: %w", r.name, c.route.dial, inWords(err))
	case connected == nil:
		return fmt.Errorf("cluster %s answers a connection with %v", r.name, answer.GetKind())
	case connected.Cluster != nil && connected.GetCluster() != r.name:
		return fmt.Errorf("the cluster at %s is named %s, not %s", c.route.dial, printable(connected.GetCluster()), r.name)
	default:
		c.isVarve, c.byPosition, c.maxFrameBytes = connected.Cluster != nil, connected.GetFeatures().GetSourcePositions(), pulsarwire.MaxFrameBytes
		if announced := int(connected.GetMaxMessageBytes()); announced > 0 {
			c.maxFrameBytes += announced - pulsarwire.MaxMessageBytes
		}
		return nil
	}
}

func (c *conn) next() (*pulsarpb.Command, error) {
	sizes, err := c.reader.Next(pulsarwire.MaxFrameBytes)
	if err != nil {
		return nil, err
	}
	command, err := c.reader.Command(sizes)
	if err == nil {
		err = c.reader.Skip(sizes.Payload)
	}
	return command, err
}

// run returns once the connection has ended, and everybody who used it has been told.
func (c *conn) run() {
	var running sync.WaitGroup
	running.Go(func() { c.lose(c.write()) })
	running.Go(c.watch)
	for c.ctx.Err() == nil {
		command, err := c.next()
		if c.moved.Store(true); err == nil {
			err = c.handle(command)
		}
		if err != nil {
			c.lose(err)
		}
	}
	running.Wait()
	c.mu.Lock()
	asked, wires := c.asked, c.wires
	c.asked, c.wires, c.queue, c.blocked = nil, nil, nil, nil
	c.mu.Unlock()
	for _, w := range wires {
		w.events.Broken(context.Cause(c.ctx))
	}
	for _, done := range asked {
		done(nil, context.Cause(c.ctx))
	}
}

func (c *conn) lose(err error) {
	if errors.Is(err, io.EOF) {
		err = errors.New("it has hung up")
	}
	c.cancel(fmt.Errorf("lost the connection to cluster %s at %s: %w", c.remote.name, c.route.dial, inWords(err)))
}

func (c *conn) handle(command *pulsarpb.Command) error {
	// The reader uses the command again.
	answer := func(request uint64, err error) {
		c.mu.Lock()
		done := c.asked[request]
		delete(c.asked, request)
		c.mu.Unlock()
		if done != nil {
			done(&pulsarpb.Command{
				LookupReply: command.LookupReply, ProducerOpened: command.ProducerOpened, SchemaRegistered: command.SchemaRegistered, GetSchemaReply: command.GetSchemaReply,
			}, err)
		}
	}
	switch command.GetKind() {
	case pulsarpb.Kind_KIND_SEND_RECEIPT:
		c.onReceipt(command.SendReceipt)
	case pulsarpb.Kind_KIND_SEND_ERROR:
		c.breakWire(command.SendError.GetProducer(), c.remote.refused(command.SendError.GetReason()))
	case pulsarpb.Kind_KIND_CLOSE_PRODUCER:
		c.breakWire(command.CloseProducer.GetProducer(), fmt.Errorf("cluster %s has closed the link, as it does when a topic moves or takes no more", c.remote.name))
	case pulsarpb.Kind_KIND_LOOKUP_REPLY:
		answer(command.LookupReply.GetRequest(), nil)
	case pulsarpb.Kind_KIND_PRODUCER_OPENED:
		answer(command.ProducerOpened.GetRequest(), nil)
	case pulsarpb.Kind_KIND_SCHEMA_REGISTERED:
		answer(command.SchemaRegistered.GetRequest(), nil)
	case pulsarpb.Kind_KIND_GET_SCHEMA_REPLY:
		answer(command.GetSchemaReply.GetRequest(), nil)
	case pulsarpb.Kind_KIND_SUCCESS:
		answer(command.Success.GetRequest(), nil)
	case pulsarpb.Kind_KIND_FAILURE:
		refused := c.remote.refused(command.Failure.GetReason())
		if answer(command.Failure.GetRequest(), refused); command.Failure.GetCode() == pulsarpb.Code_CODE_AUTHENTICATION {
			c.cancel(refused)
		}
	case pulsarpb.Kind_KIND_PING:
		c.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PONG.Enum(), Pong: &pulsarpb.Empty{}})
	case pulsarpb.Kind_KIND_PONG:
		c.mu.Lock()
		c.read = c.pinged
		c.mu.Unlock()
	case pulsarpb.Kind_KIND_AUTH_CHALLENGE:
		secret, err := c.remote.currentSecret()
		if err != nil {
			return err
		}
		c.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_AUTH_RESPONSE.Enum(), AuthResponse: &pulsarpb.AuthExchange{
			Data: &pulsarpb.AuthExchange_Data{Method: &c.remote.method, Data: []byte(secret)},
		}})
	}
	return nil
}

// send answers the broker. One that asks without reading is dropped, which bounds the queue.
func (c *conn) send(command *pulsarpb.Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := pulsarwire.AppendCommand(nil, command, 0)
	if c.answerBytes += len(answer); c.answerBytes > maxQueuedBytes {
		c.lose(errors.New("it asks, and does not read the answers"))
	}
	c.enqueue(answer)
}

// enqueue needs the lock, and takes the parts of one frame.
func (c *conn) enqueue(parts ...[]byte) {
	if c.ctx.Err() != nil {
		return
	}
	for _, part := range parts {
		c.queue, c.queueBytes = append(c.queue, part), c.queueBytes+len(part)
	}
	c.frames++
	select {
	case c.queued <- struct{}{}:
	default:
	}
}

// request calls done once, on any goroutine. An error is a refusal, or the connection's end.
func (c *conn) request(build func(request *uint64) *pulsarpb.Command, done func(*pulsarpb.Command, error)) (id uint64) {
	c.mu.Lock()
	if c.asked == nil {
		c.mu.Unlock()
		done(nil, context.Cause(c.ctx))
		return 0
	}
	defer c.mu.Unlock()
	c.lastID++
	id, c.used = c.lastID, true
	c.asked[id] = done
	c.enqueue(pulsarwire.AppendCommand(nil, build(&id), 0))
	return id
}

func (c *conn) ask(ctx context.Context, build func(request *uint64) *pulsarpb.Command) (answer *pulsarpb.Command, err error) {
	answered := make(chan struct{})
	var command *pulsarpb.Command
	var refused error
	id := c.request(build, func(answer *pulsarpb.Command, err error) {
		command, refused = answer, err
		close(answered)
	})
	select {
	case <-answered:
		return command, refused
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.asked, id)
		return nil, context.Cause(ctx)
	}
}

func (c *conn) write() error {
	out := bufio.NewWriterSize(c.socket, 64<<10)
	var parts [][]byte
	for {
		select {
		case <-c.queued:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
		c.mu.Lock()
		parts, c.queue, c.answerBytes = c.queue, parts[:0], 0
		c.mu.Unlock()
		written := 0
		for _, part := range parts {
			for piece := range slices.Chunk(part, writeBytes) {
				if _, err := out.Write(piece); err != nil {
					return err
				}
				// A ping goes into the kernel's buffer whether or not anybody is there.
				if written += len(piece); written >= writeBytes {
					c.moved.Store(true)
					c.makeRoom(written)
					written = 0
				}
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
		clear(parts)
		c.makeRoom(written)
	}
}

func (c *conn) makeRoom(written int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queueBytes -= written; c.queueBytes >= maxQueuedBytes/2 {
		return
	}
	for _, w := range c.blocked {
		w.isBlocked = false
		w.events.Resume()
	}
	c.blocked = nil
}

// watch pings for as long as the connection has a wire, both to find it dead and to learn what has been read.
func (c *conn) watch() {
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for still, unused := 0, 0; ; {
		select {
		case <-ticks.C:
		case <-c.ctx.Done():
			return
		}
		c.mu.Lock()
		if unused++; c.used || len(c.wires)+len(c.asked) > 0 {
			unused, c.used = 0, false
		}
		if still++; c.moved.Swap(false) || c.read == c.pinged {
			still = 0
		}
		if c.read == c.pinged && unused == 0 {
			c.enqueue(pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PING.Enum(), Ping: &pulsarpb.Empty{}}, 0))
			c.pinged = c.frames
		}
		held := slices.DeleteFunc(slices.Collect(maps.Values(c.wires)), func(w *wire) bool { return !w.isHeld() })
		c.mu.Unlock()
		for _, w := range held {
			c.breakWire(w.id, fmt.Errorf("cluster %s has read messages and confirmed none for %v: it is holding producers back, or cannot write", c.remote.name, heldTicks*tick))
		}
		if still >= deadTicks {
			c.lose(fmt.Errorf("it has been silent for %v", deadTicks*tick))
		} else if unused >= unusedTicks {
			c.lose(errors.New("it was not in use"))
		}
	}
}
