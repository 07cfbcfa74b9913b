package pulsar

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	// maxInFlightBytes bounds one connection's commands from reading to answering, so
	// that a single client cannot fill the budget or a topic's queue.
	maxInFlightBytes = 16 << 20
	// What a command counts for beyond its bytes: more if it gets a goroutine.
	commandOverheadBytes = 512
	requestOverheadBytes = 16 << 10
	listOverheadBytes    = pulsarwire.MaxFrameBytes
	// lingerFor is how long a closing connection has to take what is queued for it.
	lingerFor = 500 * time.Millisecond
)

// misconduct is a reason for hanging up that an operator should hear of.
type misconduct struct{ error }

func misconductf(format string, args ...any) error { return misconduct{fmt.Errorf(format, args...)} }

// conn is one client connection. One goroutine reads it; the outbox writes it.
type conn struct {
	server *Server
	socket net.Conn
	logger *slog.Logger
	out    *outbox
	health health

	ctx      context.Context // Ends, with the reason, when the connection should.
	cancel   context.CancelCauseFunc
	inFlight *budget.Pool
	requests sync.WaitGroup
	// detached is closed once nothing of this connection is attached to any topic.
	detached chan struct{}
	// lastEnded is the last transaction that it has ended.
	lastEnded atomic.Uint64

	// Set by the handshake.
	who                         service.Principal
	tls                         *tls.ConnectionState // Nil on a plain connection.
	version                     string
	refreshes                   bool
	entryMetadata, java, golang bool
	// sourcePositions means that its replicators give those, and link that it is from another Varve cluster.
	sourcePositions, link bool

	// Owned by the reading goroutine.
	heldBytes            int      // Read since the last rest.
	counted              []func() // Each gives up a place under a cap.
	watchers             map[uint64]context.CancelFunc
	reader               *pulsarwire.Reader
	producers, consumers slots
}

func newConn(ctx context.Context, server *Server, socket net.Conn) *conn {
	address := socket.RemoteAddr().String()
	c := &conn{
		server: server, socket: socket, logger: server.config.Logger.With("client", address),
		who: service.Principal{Address: address}, inFlight: budget.NewPool(maxInFlightBytes), detached: make(chan struct{}),
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.out = newOutbox(socket, server.config.Memory.Deliveries, c.cancel)
	c.reader = pulsarwire.NewReader(socket)
	return c
}

func (c *conn) about(metadata []*pulsarpb.Property) service.About {
	return service.About{Version: c.version, Metadata: propertiesOf(metadata)}
}

func propertiesOf(listed []*pulsarpb.Property) map[string]string {
	if len(listed) == 0 {
		return nil
	}
	properties := make(map[string]string, len(listed))
	for _, p := range listed {
		properties[p.GetKey()] = p.GetValue()
	}
	return properties
}

// drop hangs up from any goroutine.
func (c *conn) drop(format string, args ...any) { c.cancel(misconductf(format, args...)) }

func (c *conn) serve() {
	interrupted := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		_ = c.socket.SetReadDeadline(time.Now())
		close(interrupted)
	})
	c.cancel(c.readCommands())
	<-interrupted

	cause := context.Cause(c.ctx)
	if _, misbehaved := errors.AsType[misconduct](cause); misbehaved || errors.Is(cause, pulsarwire.ErrMalformed) {
		c.server.dropped.Inc()
		c.logger.Warn("closing a connection", "reason", cause.Error())
	} else {
		c.logger.Debug("a connection ended", "reason", cause.Error())
	}
	for _, leave := range c.counted {
		leave()
	}
	c.producers.closeAll(c)
	c.consumers.closeAll(c)
	c.requests.Go(c.hangUp)
	c.producers.wait()
	c.consumers.wait()
	close(c.detached)
	c.requests.Wait()
}

// hangUp lets the last replies arrive. Closing with unread input would reset the
// connection, and the client would lose them.
func (c *conn) hangUp() {
	_ = c.socket.SetDeadline(time.Now().Add(lingerFor))
	c.out.close()
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.socket)
	}
	_ = c.socket.Close()
}

// readCommands returns why it stopped, which is never nil.
func (c *conn) readCommands() error {
	if err := c.handshake(); err != nil {
		return err
	}
	for c.ctx.Err() == nil {
		if backlog := c.out.replyBacklog(); backlog != nil {
			// This wait is the client's own doing, so it goes on counting as its silence.
			select {
			case <-backlog:
			case <-c.ctx.Done():
			}
			continue
		}
		sizes, err := c.reader.Next(pulsarwire.MaxFrameBytes)
		if err != nil {
			return err
		}
		command, err := c.readCommand(sizes)
		if err != nil {
			return err
		}
		if err := c.handle(command, sizes); err != nil {
			return err
		}
	}
	return c.ctx.Err()
}

func (c *conn) readCommand(sizes pulsarwire.Sizes) (*pulsarpb.Command, error) {
	if sizes.Command > pulsarwire.BufferBytes {
		writes := c.server.config.Memory.Writes
		if err := c.acquire(writes, int64(sizes.Command)); err != nil {
			return nil, err
		}
		c.health.holding.Store(true)
		defer c.health.holding.Store(false)
		defer writes.Release(int64(sizes.Command))
	}
	return c.reader.Command(sizes)
}

// acquire is where a client that is too fast is held back: nothing more is read from it meanwhile.
func (c *conn) acquire(pool *budget.Pool, bytes int64) (err error) {
	if !pool.TryAcquire(bytes) {
		c.pause(func() { err = pool.Acquire(c.ctx, bytes) })
	}
	return err
}

func (c *conn) pause(wait func()) {
	c.server.pauses.Inc()
	c.health.paused.Store(true)
	wait()
	c.health.paused.Store(false)
}

// admit counts a command as in flight until release is called, once.
func (c *conn) admit(bytes int) (release func(), err error) {
	if err := c.acquire(c.inFlight, int64(bytes)); err != nil {
		return nil, err
	}
	return func() { c.inFlight.Release(int64(bytes)) }, nil
}
