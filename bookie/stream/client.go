package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/metadata"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/bookiepb"
)

const (
	defaultSilence      = 5 * time.Second
	defaultPendingBytes = 256 << 20
	// silenceChecks splits the wait for an answer. Counting checks, not time, keeps a
	// pause of this process from being blamed on the bookie.
	silenceChecks = 4
)

var errClientClosed = errors.New("the connection to the bookie is closed")

// ClientConfig says how to reach a bookie.
type ClientConfig struct {
	ID   ledger.BookieID
	Addr string
	// Credentials are nil for no TLS.
	Credentials credentials.TransportCredentials
	// Silence is how long calls may wait with no answer to any; zero means 5 s.
	Silence time.Duration
	// MaxPendingBytes bounds unanswered calls; further ones fail at once. Zero means 256 MiB.
	MaxPendingBytes int
}

// Client is a ledger.Bookie in another process. When its stream breaks, the calls
// on it fail, and the next call opens a new one.
type Client struct {
	config  ClientConfig
	conn    *grpc.ClientConn
	workers sync.WaitGroup

	mu      sync.Mutex
	session *session
	closed  bool
}

var _ ledger.Bookie = (*Client)(nil)

// session is one stream and the calls on it. Its fields are under the Client's mutex.
type session struct {
	stop  context.CancelCauseFunc
	calls *sendQueue[*bookiepb.Call]

	lastID       uint64
	pending      map[uint64]pendingCall
	pendingBytes int
	lanes        [2]lane
	watching     bool
}

// lane follows the calls that wait for an fsync, or those that do not. A bookie whose
// fsync hangs still serves reads, and that must not pass for progress.
type lane struct {
	pending, silentChecks int
}

func (s *session) laneOf(call *bookiepb.Call) *lane {
	if read := call.GetRead(); read != nil && !read.GetFence() {
		return &s.lanes[0]
	}
	return &s.lanes[1]
}

type pendingCall struct {
	bytes int
	lane  *lane
	done  func(*bookiepb.Result, error)
}

// Dial does not wait for a connection.
func Dial(config ClientConfig) (*Client, error) {
	config.Silence = cmp.Or(config.Silence, defaultSilence)
	config.MaxPendingBytes = cmp.Or(config.MaxPendingBytes, defaultPendingBytes)
	if config.Credentials == nil {
		config.Credentials = insecure.NewCredentials()
	}
	conn, err := grpc.NewClient("passthrough:///"+config.Addr,
		grpc.WithTransportCredentials(config.Credentials),
		grpc.WithNoProxy(),
		grpc.WithIdleTimeout(0), // See Reconnect.
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithReadBufferSize(grpcwire.BufferBytes), grpc.WithWriteBufferSize(grpcwire.BufferBytes), experimental.WithBufferPool(grpcwire.Buffers),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		// gRPC's own backoff reaches two minutes, in which a restarted bookie looks dead.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: config.Silence,
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("bookie address %q: %w", config.Addr, err)
	}
	return &Client{config: config, conn: conn}, nil
}

// Add implements ledger.Bookie.
func (c *Client) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	wire, bytes := entriesToWire(entries)
	if groupBytes+bytes > maxMessageBytes {
		// It would break the stream for every other call.
		done(fmt.Errorf("an add has at most %d bytes", ledger.MaxEntryBytes))
		return
	}
	call := &bookiepb.Call{Operation: &bookiepb.Call_Add{Add: &bookiepb.Add{Entries: wire, Purpose: bookiepb.Purpose(purpose)}}}
	c.start(call, bytes, func(_ *bookiepb.Result, err error) { done(err) })
}

// Probe implements ledger.Bookie.
func (c *Client) Probe(id entry.LedgerID, done func(error)) {
	call := &bookiepb.Call{Operation: &bookiepb.Call_Probe{Probe: &bookiepb.Probe{Ledger: int64(id)}}}
	c.start(call, 0, func(_ *bookiepb.Result, err error) { done(err) })
}

// Fence implements ledger.Bookie.
func (c *Client) Fence(id entry.LedgerID, done func(int64, error)) {
	call := &bookiepb.Call{Operation: &bookiepb.Call_Fence{Fence: &bookiepb.Fence{Ledger: int64(id)}}}
	c.start(call, 0, func(result *bookiepb.Result, err error) { done(result.GetLastConfirmed(), err) })
}

// Read implements ledger.Bookie.
func (c *Client) Read(r ledger.ReadRequest, done func([]ledger.Entry, error)) {
	call := &bookiepb.Call{Operation: &bookiepb.Call_Read{Read: &bookiepb.Read{
		Ledger: int64(r.Ledger), First: r.First, Last: r.Last, MaxBytes: int64(r.MaxBytes), Fence: r.Fence,
	}}}
	c.start(call, 0, func(result *bookiepb.Result, err error) {
		entries, _ := entriesFromWire(result.GetEntries())
		done(entries, err)
	})
}

func (c *Client) start(call *bookiepb.Call, bytes int, done func(*bookiepb.Result, error)) {
	if err := c.enqueue(call, pendingCall{bytes: callOverheadBytes + bytes, done: done}); err != nil {
		done(nil, err)
	}
}

func (c *Client) enqueue(call *bookiepb.Call, pending pendingCall) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClientClosed
	}
	if c.session == nil {
		ctx, stop := context.WithCancelCause(context.Background())
		s := &session{stop: stop, calls: newSendQueue[*bookiepb.Call](), pending: map[uint64]pendingCall{}}
		c.session = s
		c.workers.Go(func() { c.run(ctx, s) })
	}
	s := c.session
	if s.pendingBytes >= c.config.MaxPendingBytes {
		return fmt.Errorf("%d bytes are already waiting for the bookie at %s", s.pendingBytes, c.config.Addr)
	}
	s.lastID++
	call.Id = s.lastID
	pending.lane = s.laneOf(call)
	pending.lane.pending++
	s.pending[call.Id] = pending
	s.pendingBytes += pending.bytes
	s.calls.put(call, pending.bytes)
	if !s.watching {
		c.watch(s)
	}
	return nil
}

// watch is called with the mutex held. It runs only while calls are pending.
func (c *Client) watch(s *session) {
	s.watching = true
	time.AfterFunc(c.config.Silence/silenceChecks, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		s.watching = false
		if len(s.pending) == 0 {
			return
		}
		for i := range s.lanes {
			l := &s.lanes[i]
			if l.silentChecks += min(l.pending, 1); l.silentChecks > silenceChecks {
				s.stop(fmt.Errorf("no answer for %v", c.config.Silence))
				return
			}
		}
		c.watch(s)
	})
}

func (c *Client) addressed(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, identityHeader, c.config.ID)
}

func (c *Client) run(ctx context.Context, s *session) {
	stream, err := bookiepb.NewBookieServiceClient(c.conn).Exchange(c.addressed(ctx))
	if err == nil {
		c.workers.Go(func() { send(ctx, stream, s.calls) })
		err = c.receive(stream, s)
	}
	s.stop(err)

	c.mu.Lock()
	orphans := s.pending
	c.session, s.pending = nil, nil
	c.mu.Unlock()
	err = fmt.Errorf("the stream to %s ended: %w", c.config.Addr, context.Cause(ctx))
	for _, call := range orphans {
		call.done(nil, err)
	}
}

func send(ctx context.Context, stream bookiepb.BookieService_ExchangeClient, queue *sendQueue[*bookiepb.Call]) {
	for {
		calls, _ := queue.take(ctx)
		// Recv reports why a stream broke.
		if calls == nil || stream.Send(&bookiepb.ExchangeRequest{Calls: calls}) != nil {
			return
		}
	}
}

func (c *Client) receive(stream bookiepb.BookieService_ExchangeClient, s *session) error {
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, result := range response.GetResults() {
			c.mu.Lock()
			call, known := s.pending[result.GetId()]
			if known {
				delete(s.pending, result.GetId())
				s.pendingBytes -= call.bytes
				*call.lane = lane{pending: call.lane.pending - 1}
			}
			c.mu.Unlock()
			if !known {
				return fmt.Errorf("the bookie answered call %d, which is not pending", result.GetId())
			}
			call.done(result, errorOf(result))
		}
	}
}

// Reconnect cuts short the wait before the next attempt to connect.
func (c *Client) Reconnect() {
	// gRPC walks its subchannels here without its lock, so the process could die if one were being made.
	// The only one is made before the first failure, and stays, since the channel never idles.
	if c.conn.GetState() == connectivity.TransientFailure {
		c.conn.ResetConnectBackoff()
	}
}

// Drop fails the pending calls. The next one opens a new stream.
func (c *Client) Drop(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		c.session.stop(cause)
	}
}

// Close fails the pending calls and waits for their callbacks.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.Drop(errClientClosed)
	c.workers.Wait()
	return c.conn.Close()
}
